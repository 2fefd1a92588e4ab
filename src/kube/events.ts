import { randomBytes } from "node:crypto";
import type { Listener, Recorded } from "../controller/ports.js";
import type { Clock } from "../lib/clock.js";
import type { FailureLog } from "../lib/failure-log.js";
import { API_VERSION, KIND } from "../api/names.js";
import { formatInstant } from "../schedule/instant.js";
import type { Api } from "./client/api.js";

const WINDOW_MS = 60_000;
/** In each window, one Event for each job and reason, and no more than this in a namespace. */
const MAX_PER_WINDOW = 60;

/** Turns failures into Events, for `kubectl describe`. Status and the log are the record; these may be dropped. */
export function eventListener(api: Api, clock: Clock, logFailure: FailureLog): Listener {
  const sentIn = new Map<string, Set<string>>();
  let windowStart = -Infinity;
  return async (recorded) => {
    const { name, namespace, uid } = recorded.job.metadata;
    for (const { reason, message } of warnings(recorded)) {
      if (clock.monotonic() - windowStart >= WINDOW_MS) {
        sentIn.clear();
        windowStart = clock.monotonic();
      }
      const sent = sentIn.get(namespace) ?? new Set<string>();
      sentIn.set(namespace, sent);
      if (sent.has(uid + reason) || sent.size >= MAX_PER_WINDOW) continue;
      sent.add(uid + reason);
      const now = formatInstant(clock.now());
      const body = {
        metadata: { name: `${name.slice(0, 200).replace(/[-.]+$/, "")}.${randomBytes(8).toString("hex")}` },
        involvedObject: { apiVersion: API_VERSION, kind: KIND, name, namespace, uid },
        type: "Warning",
        reason,
        message,
        count: 1,
        firstTimestamp: now,
        lastTimestamp: now,
        source: { component: "scheduledjobs" },
      };
      await api
        .send("POST", api.inNamespace(namespace).path("events"), { body })
        .catch((error: unknown) => logFailure("could not post an Event", error));
    }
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
