import { Api } from "../../adapters/kube/client/api.js";
import { connect, type ClusterOptions } from "../../adapters/kube/client/connection.js";
import { crdFault } from "../../adapters/kube/crd-check.js";
import { cadenceOf, readSettings } from "../../resource/settings.js";
import { upcoming } from "../../time/cadence.js";
import { quartzWarning } from "../../time/cron-dialects.js";
import { SECOND } from "../../time/duration.js";
import { formatInstant } from "../../time/instant.js";
import { scheduleInWords } from "../../time/words.js";
import { assertZone, zoneWarning } from "../../time/zone.js";
import { inspectApp, inspectSchedule, reportProblems, type InspectOptions } from "../manifests/inspect-app.js";
import { counted, formatProblem, formatSource, type FileProblem } from "../manifests/problem.js";
import type { SourcedJob } from "../manifests/read-jobs.js";
import { toYaml } from "../manifests/yaml.js";
import { note } from "./terminal.js";

export interface CheckOptions extends InspectOptions, ClusterOptions {
  crd?: boolean;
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
  next: string[];
}

export async function check(files: string[], options: CheckOptions): Promise<void> {
  assertZone(options.timezone);
  if (options.crd) await checkCrd(options);
  const { jobs, problems, exit } = await inspectApp(files, { ...options, loadHandlers: true });
  const checked = jobs.map((job) => describe(job, options.timezone));
  const warnings = jobs.flatMap((job) => warningsOf(job, options.timezone));
  const ok = problems.length === 0;
  const output =
    options.output === "json"
      ? JSON.stringify({ ok, jobs: checked, problems, warnings }, null, 2) + "\n"
      : checked.map(toText).join("") + (ok ? `${counted(jobs.length, "job")} checked, no problems.\n` : "");
  const warned = warnings.map((warning) => `warning: ${formatProblem(warning)}\n`).join("");
  await exit(ok ? 0 : 1, output, warned + reportProblems(problems));
}

function warningsOf({ manifest, source }: SourcedJob, defaultTimezone: string): FileProblem[] {
  const { cron, timezone } = readSettings(manifest, defaultTimezone).timing;
  const messages = [cron && quartzWarning(cron), timezone && zoneWarning(timezone)];
  return messages.flatMap((message) => (message ? { ...source, job: manifest.metadata.name, message } : []));
}

/** A hook's Pod may be kept from the API server, which is no reason to fail a deploy: the scheduler checks as well. */
async function checkCrd(options: ClusterOptions): Promise<void> {
  const fault = await connect(options)
    .then((connection) => crdFault(new Api(connection)))
    .catch((error: Error) => note(`warning: the CRD could not be checked. ${error.message}`));
  if (fault) throw new Error(fault);
}

function describe({ manifest, source }: SourcedJob, timezone: string): CheckedJob {
  const { timing, mode, suspend } = readSettings(manifest, timezone);
  const now = Math.floor(Date.now() / SECOND) * SECOND;
  const cadence = cadenceOf(timing, now);
  return {
    name: manifest.metadata.name,
    ...source,
    schedule: scheduleInWords(manifest.spec, timezone),
    handler: manifest.spec.handler,
    mode,
    suspended: suspend,
    next: cadence ? upcoming(cadence, now, 3).map(formatInstant) : [],
  };
}

function toText(job: CheckedJob): string {
  return `${job.name} (${formatSource(job)})
  schedule  ${job.schedule}${job.suspended ? ", suspended" : ""}
  handler   ${job.handler} (${job.mode})
  next      ${job.next.join("  ")}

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
