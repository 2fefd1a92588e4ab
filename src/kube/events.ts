import { randomBytes } from "node:crypto";
import type { Listener, Recorded } from "../controller/ports.js";
import type { Clock } from "../lib/clock.js";
import type { FailureLog } from "../lib/failure-log.js";
import { API_VERSION, KIND } from "../api/names.js";
import { cronJobNameOf, findCondition, type ScheduledJob } from "../api/scheduled-job.js";
import { formatInstant } from "../schedule/instant.js";
import type { Api } from "./client/api.js";

const WINDOW_MS = 60_000;
/** In each window, one Event for each job and reason, and no more than this in a namespace. */
const MAX_PER_WINDOW = 60;

interface EventFields {
  involvedObject: { apiVersion: string; kind: string; name: string; namespace: string; uid: string | undefined };
  type: "Normal" | "Warning";
  reason: string;
  message: string;
}

/**
 * Posts Events, for `kubectl describe`: a job gets its failures, and an adopted CronJob the name of its job. Status and the log are
 * the record, so these may be dropped.
 */
export function eventListener(api: Api, clock: Clock, logFailure: FailureLog): Listener {
  const sentIn = new Map<string, Set<string>>();
  let windowStart = -Infinity;

  async function post(fields: EventFields): Promise<void> {
    const { name, namespace } = fields.involvedObject;
    const now = formatInstant(clock.now());
    // `kubectl describe` lists the Events of one second by their names, so a name begins with its milliseconds.
    const suffix = Math.floor(clock.now()).toString(16) + randomBytes(4).toString("hex");
    const body = {
      metadata: { name: `${name.slice(0, 200).replace(/[-.]+$/, "")}.${suffix}` },
      ...fields,
      count: 1,
      firstTimestamp: now,
      lastTimestamp: now,
      source: { component: "scheduledjobs" },
    };
    await api
      .send("POST", api.inNamespace(namespace).path("events"), { body })
      .catch((error: unknown) => logFailure("could not post an Event", error));
  }

  return async (recorded) => {
    const { name, namespace, uid } = recorded.job.metadata;
    const forCronJob = cronJobEvent(recorded);
    if (forCronJob) await post(forCronJob);
    for (const { reason, message } of warnings(recorded)) {
      if (clock.monotonic() - windowStart >= WINDOW_MS) {
        sentIn.clear();
        windowStart = clock.monotonic();
      }
      const sent = sentIn.get(namespace) ?? new Set<string>();
      sentIn.set(namespace, sent);
      if (sent.has(uid + reason) || sent.size >= MAX_PER_WINDOW) continue;
      sent.add(uid + reason);
      const involvedObject = { apiVersion: API_VERSION, kind: KIND, name, namespace, uid };
      await post({ involvedObject, type: "Warning", reason, message });
    }
  };
}

/** Tells a CronJob's owner who runs it: at the handover, and each time that they stop or start it. */
function cronJobEvent({ job, before }: Recorded): EventFields | undefined {
  const name = cronJobNameOf(job);
  const isReady = ({ status }: ScheduledJob): boolean => findCondition(status, "Ready")?.status === "True";
  const isStopped = job.status.cronJob?.suspended;
  if (!name || !before || !isReady(job)) return undefined;
  if (isReady(before) && isStopped === before.status.cronJob?.suspended) return undefined;
  const { namespace, name: jobName } = job.metadata;
  const what = isStopped ? "starts no occurrence while this CronJob is suspended" : "runs this CronJob";
  return {
    involvedObject: { apiVersion: "batch/v1", kind: "CronJob", name, namespace, uid: job.status.followed?.uid },
    type: "Normal",
    reason: isStopped ? "Stopped" : "Adopted",
    message: `The ScheduledJob ${jobName} ${what}. See: kubectl get scheduledjob ${jobName}`,
  };
}

function warnings({ runs, problem }: Recorded): { reason: string; message: string }[] {
  const failures = runs.flatMap(({ id, status, error, attempts, count, reason }) => {
    if (status === "Failed") return { reason: "RunFailed", message: `Run ${id} failed: ${error}` };
    if (status === "Retrying")
      return { reason: "AttemptFailed", message: `Attempt ${attempts} of ${id} failed: ${error}` };
    return status === "Missed" && reason !== "Expired"
      ? { reason: "Missed", message: `Missed ${count} from ${id}: ${error}` }
      : [];
  });
  return problem ? [problem, ...failures] : failures;
}
