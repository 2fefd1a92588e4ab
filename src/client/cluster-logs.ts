import { CLAIM_ANNOTATION, COMMAND_ANNOTATION, OWNER_LABEL, RUN_ANNOTATION } from "../kube/jobs/job-manifest.js";
import { ApiError, hasCode, ignoring } from "../kube/client/api-error.js";
import type { Api } from "../kube/client/api.js";
import { listAll } from "../kube/client/watch.js";
import type { Pod } from "../kube/objects.js";
import { validateName } from "../api/metadata-rules.js";
import { ATTEMPT_VARIABLE, HANDLER_CONTAINER } from "../api/names.js";
import type { Run, ScheduledJob } from "../api/scheduled-job.js";
import type { Invocation } from "../rules/invocation.js";
import { parseRecord } from "./log-line.js";
import { scanPodLog } from "./pod-log.js";
import {
  attemptOf,
  LogTail,
  neverStarted,
  ONLY_CONTEXT_LOG,
  toLine,
  type ReadLog,
  type LogPart,
  type RunLog,
} from "./run-log.js";
import { parseTime } from "../lib/parse-time.js";

/** A handler's uncaught error, or the record of its end, can be logged well after the run has ended. */
const AFTERMATH_MS = 120_000;

const NAMES_THE_APP = /^app(\.kubernetes\.io\/(name|instance))?$/;
/** Kubernetes and deploy tools add these, for a Pod's zone, its place in a set, or its version. */
const DIFFERS_BY_POD = /(kubernetes|k8s)\.io\/|hash$|version$/;

export function clusterLogs(api: Api): ReadLog {
  return async (job, run, part = {}) => {
    try {
      return (
        neverStarted(run) ?? (await (run.batchJob ? fromJobs(api, job, run, part) : fromSchedulers(api, run, part)))
      );
    } catch (cause) {
      if (!hasCode(cause, 403)) throw cause;
      const needs = `To read logs takes get and list on pods, and get on pods/log, in the namespace ${api.namespace}.`;
      throw new ApiError(cause.code, `${needs} ${cause.message}`, { cause });
    }
  };
}

/** Each attempt had a Pod to itself, so all of that Pod's output is the run's. */
async function fromJobs(api: Api, job: ScheduledJob, run: Run, { positions, attempt }: LogPart): Promise<RunLog> {
  const claim = ({ metadata }: Pod): number => Number(metadata.annotations?.[CLAIM_ANNOTATION]);
  const pods = (await podsWith(api, { [OWNER_LABEL]: job.metadata.uid }))
    .filter(({ metadata }) => metadata.annotations?.[RUN_ANNOTATION] === run.id)
    .filter((pod) => attempt === undefined || attemptOfPod(pod) === attempt)
    .sort((a, b) => claim(a) - claim(b));
  const tail = new LogTail(positions !== undefined);
  const notes: string[] = [];
  for (const pod of pods) {
    const { name } = pod.metadata;
    const containers = containersOf(pod);
    for (const container of containers) {
      const source = containers.length > 1 ? `${name}/${container}` : name;
      const trouble = await scanPodLog(api, { pod: name, container, positions }, (time, text) => {
        const record = container === HANDLER_CONTAINER ? parseRecord(text) : undefined;
        tail.add({ ...(record ? toLine(record, time) : { time, text }), source });
      });
      if (trouble) notes.push(trouble);
    }
  }
  const isStarting =
    (run.status === "Claimed" || run.status === "Queued") && (attempt ?? run.attempts) === run.attempts;
  const gone = (attempt ? 1 : (run.attempts ?? 1)) - pods.length - (isStarting ? 1 : 0);
  if (isStarting) notes.push("The attempt's Pod has not started yet.");
  if (gone > 0) {
    const whose =
      pods.length === 0 ? `The ${attempt ? "attempt" : "run"}'s Pods are` : `The Pods of ${gone} of its attempts are`;
    notes.push(`${whose} gone, and the logs with them. A job keeps only its latest few.`);
  }
  return tail.toLog(notes);
}

/** A scheduler's log is shared by all its jobs, so only the lines that carry the run's id are kept. */
async function fromSchedulers(api: Api, run: Run, { positions, attempt }: LogPart): Promise<RunLog> {
  const { runner = "" } = run;
  if (validateName(runner)) {
    return { lines: [], notes: [`It ran outside a Pod, in the process ${runner}. Its log is that process's output.`] };
  }
  const latest = await api.send<Pod>("GET", api.path("pods", runner)).catch(ignoring(404));
  if (!latest) return { lines: [], notes: [`The scheduler Pod that ran it, ${runner}, is gone, and its log with it.`] };

  const since = Date.parse(run.startedAt ?? run.scheduledAt) - 1000;
  const until = run.finishedAt ? Date.parse(run.finishedAt) + AFTERMATH_MS : undefined;
  const tail = new LogTail(positions !== undefined);
  const notes: string[] = [];
  let firstSeen = Infinity;
  // Status names only the latest attempt's runner. An earlier one may have been another replica.
  for (const pod of [
    ...((run.attempts ?? 1) > 1 || run.interruptions ? await replicasBeside(api, latest) : []),
    latest,
  ]) {
    const source = pod.metadata.name;
    const container = schedulerContainer(pod);
    const { lastState } = pod.status?.containerStatuses?.find(({ name }) => name === container) ?? {};
    const lastExitAt = parseTime(lastState?.terminated?.finishedAt);
    const hasRestarted = lastExitAt !== undefined && lastExitAt >= since - 1000;
    for (const previous of hasRestarted ? [true, false] : [false]) {
      const trouble = await scanPodLog(
        api,
        { pod: source, container, previous, since, until, positions },
        (time, text) => {
          const record = text.includes(run.id) ? parseRecord(text) : undefined;
          if (record?.runId !== run.id) return;
          firstSeen = Math.min(firstSeen, attemptOf(record));
          if (attempt === undefined || attemptOf(record) === attempt) tail.add({ ...toLine(record, time), source });
        },
      );
      if (trouble && pod === latest) notes.push(trouble);
    }
  }

  if (positions?.size) firstSeen = 1;
  if (firstSeen === Infinity) {
    const gone = `The log of Pod ${runner} has no line of this run. It may have been rotated, or lost in a restart.`;
    return { lines: [], notes: notes.length > 0 ? notes : [gone] };
  }
  if (firstSeen > (attempt ?? 1)) notes.push(`The log of the attempts before attempt ${firstSeen} is gone.`);
  return tail.toLog([...notes, `${ONLY_CONTEXT_LOG}: see \`kubectl logs -n ${api.namespace} ${runner}\`.`]);
}

/** A command's variable holds the number, and a handler's the whole invocation. */
function attemptOfPod({ spec }: Pod): number {
  const variables = spec.containers.flatMap(({ env = [] }) => env);
  const given = JSON.parse(variables.find(({ name }) => name === ATTEMPT_VARIABLE)?.value ?? "1") as
    number | Invocation;
  return typeof given === "number" ? given : given.attempt;
}

/** For a command: every container that has started, init containers too. */
function containersOf({ metadata, status }: Pod): string[] {
  if (!metadata.annotations?.[COMMAND_ANNOTATION]) return [HANDLER_CONTAINER];
  const all = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
  return all.filter(({ state }) => state?.running ?? state?.terminated).map(({ name }) => name);
}

function schedulerContainer({ spec: { containers } }: Pod): string {
  const named = containers.find(({ env }) => env?.some(({ name }) => name === "SCHEDULEDJOBS_CONTAINER"));
  return (named ?? containers[0])?.name ?? "";
}

async function replicasBeside(api: Api, { metadata }: Pod): Promise<Pod[]> {
  const all = Object.entries(metadata.labels ?? {});
  const naming = all.filter(([key]) => NAMES_THE_APP.test(key));
  const labels = naming.length > 0 ? naming : all.filter(([key]) => !DIFFERS_BY_POD.test(key));
  if (labels.length === 0) return [];
  return (await podsWith(api, Object.fromEntries(labels))).filter((pod) => pod.metadata.uid !== metadata.uid);
}

async function podsWith(api: Api, labels: Record<string, string>): Promise<Pod[]> {
  const labelSelector = Object.entries(labels)
    .map((pair) => pair.join("="))
    .join(",");
  return (await listAll<Pod>(api, { resource: "pods", labelSelector })).items;
}
