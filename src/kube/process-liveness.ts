import type { Liveness, LivenessCheck } from "../controller/ports.js";
import type { SchedulerProcess } from "../api/scheduled-job.js";
import { BLOCKED_MESSAGE } from "../rules/crashes.js";
import { ignoring } from "./client/api-error.js";
import type { Api } from "./client/api.js";
import { conditionOf, describeExit, hasFinished, isPastDeletionGrace, type Pod } from "./objects.js";
import { parseTime } from "../lib/parse-time.js";

export function clusterLiveness(api: Api, self: SchedulerProcess): LivenessCheck {
  return async (runner) => {
    const nearby = runner.host === self.host ? pidLiveness(runner, self) : undefined;
    if (!runner.podUid) return nearby ?? { state: "unknown" };
    const pod = await api.send<Pod>("GET", api.path("pods", runner.name)).catch(ignoring(404));
    const liveness = podLiveness(runner, pod, api.serverTime());
    // If the Pod shows that the process has gone, it also has the cause and the time, which a check of the PID does
    // not.
    return liveness.state === "gone" ? liveness : (nearby ?? liveness);
  };
}

function pidLiveness(runner: SchedulerProcess, self: SchedulerProcess): Liveness {
  const gone: Liveness = { state: "gone", cause: "died", crashed: true };
  if (runner.pid === self.pid) return runner.startedAt === self.startedAt ? { state: "alive" } : gone;
  try {
    process.kill(runner.pid, 0);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ESRCH") return gone;
  }
  return { state: "alive" };
}

export function podLiveness(runner: SchedulerProcess, pod: Pod | undefined, now: number): Liveness {
  if (!pod || pod.metadata.uid !== runner.podUid) return { state: "gone", cause: "was deleted", crashed: false };
  const askedToGo = pod.metadata.deletionTimestamp !== undefined || conditionOf(pod, "DisruptionTarget") !== undefined;
  const container = pod.status?.containerStatuses?.find(({ name }) => name === runner.container);
  // Status can lag behind a restart, so an exit counts only if it came after the runner began. Both are the node's times.
  const exit = [container?.state?.terminated, container?.lastState?.terminated].findLast((each) => {
    const finishedAt = parseTime(each?.finishedAt);
    return finishedAt !== undefined && finishedAt > Date.parse(runner.startedAt);
  });
  if (exit) {
    // The chart has the kubelet keep the last lines of a container that fails.
    const culprit = new RegExp(`"runId":"([^"]+)","msg":"${BLOCKED_MESSAGE}"`).exec(exit.message ?? "")?.[1];
    return {
      state: "gone",
      cause: describeExit(exit),
      crashed: !askedToGo,
      culprit,
      at: parseTime(exit.finishedAt),
    };
  }
  if (hasFinished(pod))
    return { state: "gone", cause: `was stopped (${pod.status?.reason ?? pod.status?.phase})`, crashed: false };
  if (isPastDeletionGrace(pod, now)) return { state: "gone", cause: "passed its deletion grace", crashed: false };
  // A node that stops reporting leaves its containers "running", but its Pods are marked not ready.
  return { state: container?.state?.running && conditionOf(pod, "Ready") ? "alive" : "unknown" };
}
