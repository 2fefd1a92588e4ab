import { describe, expect, it } from "vitest";
import { toKubeJob } from "../../../src/kube/jobs/job-report.js";
import { podLiveness } from "../../../src/kube/process-liveness.js";
import { BLOCKED_MESSAGE } from "../../../src/rules/crashes.js";

const now = Date.parse("2027-01-04T12:00:00Z");
const running = { running: { startedAt: "2027-01-04T10:00:00Z" } };
const exited = (finishedAt, more = {}) => ({ terminated: { exitCode: 137, finishedAt, ...more } });

function pod({ state = running, lastState = {}, ready = "True", metadata = {}, status = {} } = {}) {
  return {
    metadata: { name: "pod", uid: "pod-uid", ...metadata },
    spec: { containers: [] },
    status: {
      phase: "Running",
      conditions: [{ type: "Ready", status: ready }],
      containerStatuses: [
        { name: "sidecar", state: exited("2027-01-04T11:00:00Z") },
        { name: "handler", state, lastState },
      ],
      ...status,
    },
  };
}

describe("a runner", () => {
  const runner = { name: "pod", podUid: "pod-uid", container: "handler", startedAt: "2027-01-04T10:00:00.400Z" };

  it.each([
    ["that is running and ready", pod(), { state: "alive" }],
    [
      "whose container last restarted before it began",
      pod({ lastState: exited("2027-01-04T10:00:00Z") }),
      { state: "alive" },
    ],
    [
      "whose Pod's status still shows the exit before it",
      pod({ state: exited("2027-01-04T09:59:59Z") }),
      { state: "unknown" },
    ],
    ["on a node that has stopped reporting", pod({ ready: "False" }), { state: "unknown" }],
    ["within its deletion grace", pod({ metadata: { deletionTimestamp: "2027-01-04T12:00:00Z" } }), { state: "alive" }],
    [
      "past its deletion grace",
      pod({ metadata: { deletionTimestamp: "2027-01-04T11:59:00Z" } }),
      { state: "gone", crashed: false },
    ],
    ["whose Pod is gone", undefined, { state: "gone", crashed: false }],
    ["whose Pod's name has been taken by another", pod({ metadata: { uid: "other" } }), { state: "gone" }],
    [
      "whose Pod was evicted",
      pod({ status: { phase: "Failed", reason: "Evicted" } }),
      { state: "gone", cause: "was stopped (Evicted)" },
    ],
    [
      "that was OOM-killed",
      pod({ lastState: exited("2027-01-04T11:30:00Z", { reason: "OOMKilled" }) }),
      { state: "gone", crashed: true, cause: "ran out of memory (OOMKilled)", at: Date.parse("2027-01-04T11:30:00Z") },
    ],
  ])("%s", (_, seen, fate) => expect(podLiveness(runner, seen, now)).toMatchObject(fate));
});

describe("a Job", () => {
  const job = (...conditions) => ({
    metadata: { name: "job", uid: "job-uid", annotations: { "scheduledjobs.dev/released-at": "2027-01-04T09:59:00Z" } },
    status: { conditions: conditions.map((type) => ({ type, status: "True" })) },
  });
  const leaving = (result) =>
    pod({ state: exited("2027-01-04T11:00:00Z", { exitCode: 0, message: JSON.stringify(result) }) });
  const failed = (reason, error) => ({ state: "ended", outcome: { reason, error: expect.stringMatching(error) } });
  const terminating = pod({ metadata: { deletionTimestamp: "2027-01-04T12:00:20Z" } });
  const pressure = { phase: "Failed", reason: "Evicted", message: "The node was low on memory." };

  it.each([
    [
      "that reports failure while its Pod is terminating is still running",
      { job: job("Failed"), pod: terminating },
      { state: "running" },
    ],
    ["that was deleted while its Pod runs is still running", { pod: terminating }, { state: "running" }],
    [
      "that is Complete has succeeded, even with its Pod lost",
      { job: job("Complete"), lostPod: pod() },
      { outcome: { kind: "succeeded" } },
    ],
    [
      "of a command proves nothing by being Complete, since a script may exit with 0 when it is stopped",
      { job: { ...job("Complete"), metadata: { annotations: { "scheduledjobs.dev/command": "[]" } } } },
      failed("Interrupted", /evicted or deleted/),
    ],
    ["whose Pod vanished unseen was interrupted", { job: job("Failed") }, failed("Interrupted", /evicted or deleted/)],
    [
      "whose node evicted its Pod says why",
      { job: job(), pod: pod({ status: pressure }) },
      failed("Interrupted", /low on memory/),
    ],
    [
      "whose Pod is past its grace on a dead node was interrupted",
      { job: job(), pod: pod({ ready: "False", metadata: { deletionTimestamp: "2027-01-04T11:00:00Z" } }) },
      failed("Interrupted", /deleted/),
    ],
    [
      "has the outcome that its Pod left",
      { job: job(), pod: leaving({ outcome: { kind: "deferred", deferMs: 5000 }, startedAt: 1, endedAt: 2 }) },
      { outcome: { kind: "deferred", deferMs: 5000 }, endedAt: 2 },
    ],
    [
      "whose Pod left nonsense has failed",
      { job: job(), pod: leaving({ outcome: { kind: "deferred", deferMs: 1e300 }, startedAt: 1, endedAt: 2 }) },
      failed("PodFailed", /left no outcome/),
    ],
  ])("%s", (_, remains, report) => expect(toKubeJob(remains, now).report).toMatchObject(report));
});

describe("an attempt costs nothing", () => {
  const wasUnsuspended = { "scheduledjobs.dev/released-at": "2027-01-04T09:59:00Z" };
  const job = (conditions = []) => ({
    metadata: { name: "job", uid: "job-uid", annotations: wasUnsuspended },
    status: { conditions },
  });
  const stopped = (status = {}) => pod({ state: exited("2027-01-04T11:00:00Z"), status });
  const disruption = { conditions: [{ type: "DisruptionTarget", status: "True", message: "preempted" }] };
  const byPolicy = { type: "Failed", status: "True", reason: "PodFailurePolicy" };

  it.each([
    ["when its Pod is drained or preempted", { job: job(), pod: stopped(disruption) }, true],
    ["also when only its Job is left to say so", { job: job([byPolicy]) }, true],
    ["when someone else suspended its Job, which is now gone", { suspendedJob: job() }, true],
    ["but not when its Pod went over its own limit", { job: job(), pod: stopped({ reason: "Evicted" }) }, undefined],
    ["nor when its Job was deleted by hand", { pod: stopped() }, undefined],
  ])("%s", (_, remains, blameless) => {
    const { outcome } = toKubeJob(remains, now).report;
    expect([outcome.reason, outcome.blameless]).toEqual(["Interrupted", blameless]);
  });

  it("but is not over while a Job that someone suspended could be resumed", () => {
    expect(toKubeJob({ job: job(), suspendedJob: job(), lostPod: stopped() }, now).report.state).toBe("pending");
  });

  it("when the scheduler's last words name another run", () => {
    const message = `{"level":"fatal","time":"2027-01-04T11:30:00Z","runId":"spin-1","msg":"${BLOCKED_MESSAGE}"}\n`;
    const runner = { podUid: "pod-uid", container: "handler", startedAt: "2027-01-04T10:00:00Z" };
    expect(podLiveness(runner, pod({ lastState: exited("2027-01-04T11:30:00Z", { message }) }), now).culprit).toBe(
      "spin-1",
    );
  });
});
