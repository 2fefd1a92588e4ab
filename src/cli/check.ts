import { Api } from "../kube/client/api.js";
import { connect, type ClusterOptions } from "../kube/client/connection.js";
import { validateCrd } from "../kube/crd-check.js";
import { describeAnswer } from "../notices/http.js";
import { secretsOf, sendTrial, type ReceiverSettings } from "../notices/receiver.js";
import { messageOf } from "../lib/error-text.js";
import { warningsOf } from "../api/judge.js";
import { DEFINED_IN_CODE_LABEL } from "../api/names.js";
import { clusterJobs } from "../client/cluster-jobs.js";
import { findCondition, schedulerOf, workOf, type ScheduledJob } from "../api/scheduled-job.js";
import { readSettings } from "../api/settings.js";
import { comingTimes } from "../api/timing.js";
import { SECOND } from "../schedule/duration.js";
import { formatInstant } from "../schedule/instant.js";
import { scheduleInWords } from "../schedule/words.js";
import { assertZone } from "../schedule/zone.js";
import { checkChains } from "../manifests/check-chains.js";
import { inspectApp, inspectSchedule, reportProblems, type InspectOptions } from "../manifests/inspect-app.js";
import { readNotices } from "../notices/settings-file.js";
import { counted, formatProblem, formatSource, type FileProblem } from "../manifests/problem.js";
import type { SourcedJob } from "../manifests/read-jobs.js";
import { toYaml } from "../manifests/yaml.js";
import { assertMeantForCluster } from "./dev-or-cluster.js";
import { note } from "./terminal.js";

export interface CheckOptions extends InspectOptions, ClusterOptions {
  crd?: boolean;
  notices?: string;
  send?: boolean;
  release?: string;
  timezone: string;
  output?: "json";
}

interface CheckedJob {
  name: string;
  file: string;
  line?: number;
  schedule: string;
  handler: string;
  mode: string;
  suspended: boolean;
  after?: string;
  next: string[];
}

export async function check(files: string[], options: CheckOptions): Promise<void> {
  assertZone(options.timezone);
  if (options.send && !options.notices) throw new Error("--send goes with --notices");
  if (options.notices) await checkNotices(options.notices, options);
  if (files.length === 0 && options.notices && !options.scheduler) return;
  if (files.length === 0 && !options.scheduler) throw new Error("name the files to check, such as: check jobs.yaml");
  if (options.crd || options.scheduler)
    assertMeantForCluster(options.crd ? "check --crd" : "check --scheduler", options);
  if (options.crd) await checkCrd(options);
  const staying = options.scheduler ? await stayingJobs(options) : undefined;
  const deployed = staying?.filter((job) => willRun(job) && schedulerOf(job) === options.scheduler);
  const { jobs, exit, ...found } = await inspectApp(files, { ...options, loadHandlers: true, deployed });
  const chains = checkChains(jobs, { deployed: staying, invalid: found.problems.map(({ job }) => job) });
  const problems = [...found.problems, ...chains.problems];
  const checked = jobs.map((job) => describe(job, options.timezone));
  const warnings = [...jobs.flatMap((job) => locatedWarnings(job, options.timezone)), ...chains.warnings];
  const ok = problems.length === 0;
  const output =
    options.output === "json"
      ? JSON.stringify({ ok, jobs: checked, problems, warnings }, null, 2) + "\n"
      : checked.map(toText).join("") + (ok ? `${counted(jobs.length, "job")} checked, no problems.\n` : "");
  const warned = warnings.map((warning) => `warning: ${formatProblem(warning)}\n`).join("");
  // Helm 4 prints a failed hook's whole log as one line, so there the cause has to come first.
  if (!ok && options.release && !options.output) return exit(1, "", reportProblems(problems) + warned);
  await exit(ok ? 0 : 1, output, warned + reportProblems(problems));
}

function locatedWarnings({ manifest, source, warnings }: SourcedJob, timezone: string): FileProblem[] {
  const job = manifest.metadata.name;
  return [...warningsOf(manifest, timezone, Date.now()).map((message) => ({ ...source, job, message })), ...warnings];
}

async function checkNotices(file: string, { send }: CheckOptions): Promise<void> {
  const receivers = await readNotices(file);
  async function tryOut(receiver: ReceiverSettings): Promise<void> {
    if (send) note(`notice ${receiver.name}: ${describeAnswer(await sendTrial(receiver))}`);
    else await secretsOf(receiver);
  }
  const results = await Promise.allSettled(receivers.map(tryOut));
  const failures = results.flatMap((result, index) =>
    result.status === "rejected" ? `notice ${receivers[index]!.name}: ${messageOf(result.reason)}` : [],
  );
  if (failures.length > 0) throw new Error(failures.join("\n"));
  note(`${counted(receivers.length, "notice")} ${send ? "sent" : "checked"}.`);
}

/** A hook's Pod may be kept from the API server, which is no reason to fail a deploy: the scheduler checks as well. */
async function checkCrd(options: ClusterOptions): Promise<void> {
  const crdProblem = await connect(options)
    .then((connection) => validateCrd(new Api(connection)))
    .catch((error: Error) => note(`warning: the CRD could not be checked. ${error.message}`));
  if (crdProblem) throw new Error(crdProblem);
}

/** The jobs that this deploy does not replace, such as those that the app's client made. */
async function stayingJobs(options: CheckOptions): Promise<ScheduledJob[]> {
  const all = await connect(options)
    .then((connection) => clusterJobs(new Api(connection)).list())
    .catch((error: Error) =>
      note(`warning: the handlers of the cluster's jobs could not be checked. ${error.message}`),
    );
  return (all ?? []).filter((job) => {
    const { labels = {}, annotations = {} } = job.metadata;
    const releases = [annotations["meta.helm.sh/release-name"], labels["app.kubernetes.io/instance"]];
    const isOfRelease = labels[DEFINED_IN_CODE_LABEL] ?? (options.release && releases.includes(options.release));
    return !isOfRelease;
  });
}

function willRun({ spec, status }: ScheduledJob): boolean {
  return findCondition(status, "Ready")?.status === "True" && !spec.suspend && !findCondition(status, "Completed");
}

function describe({ manifest, source }: SourcedJob, timezone: string): CheckedJob {
  const { timing, bounds, mode, suspend } = readSettings(manifest, timezone);
  const now = Math.floor(Date.now() / SECOND) * SECOND;
  return {
    name: manifest.metadata.name,
    ...source,
    schedule: scheduleInWords(manifest.spec, timezone),
    handler: workOf(manifest),
    mode,
    suspended: suspend,
    after: manifest.spec.after,
    next: comingTimes({ ...timing, ...bounds }, now, 3).map(formatInstant),
  };
}

function toText(job: CheckedJob): string {
  return `${job.name} (${formatSource(job)})
  schedule  ${job.schedule}${job.suspended ? ", suspended" : ""}
  handler   ${job.handler} (${job.mode})
  next      ${job.next.join("  ") || (job.after ? `when ${job.after} has succeeded` : "none")}

`;
}

export interface ManifestsOptions extends InspectOptions {
  output?: "json" | "yaml";
}

export async function manifests(file: string, options: ManifestsOptions): Promise<void> {
  const { jobs, exit } = await inspectSchedule(file, options);
  const items = jobs.map(({ manifest }) => manifest);
  const output =
    options.output === "json"
      ? JSON.stringify({ apiVersion: "v1", kind: "List", items }, null, 2) + "\n"
      : items.map(toYaml).join("---\n");
  await exit(0, output, "");
}
