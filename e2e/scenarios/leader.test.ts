import { afterEach, expect, test } from "vitest";
import { api, cluster } from "../../test/support/cluster.js";
import { useRelease } from "../support/release.js";
import { until } from "../support/wait.js";

const { namespace, jobs, witness, schedulers } = useRelease("leader", {
  grace: "2m",
  resources: { limits: { memory: "384Mi" } },
});

afterEach(() => api.delete(namespace.path("scheduledjobs")));

/** Starts a job that is due every second, and gives the event of its first run. */
async function startTicking(name: string) {
  await jobs.create(name, "report", { interval: "1s", catchUp: "All" });
  return witness.sees(name, "start");
}

/**
 * Waits until the job has moved from the process of its first run to another, and expects no occurrence to be lost or
 * repeated. The new process can be in the same Pod: a container that restarts may take the Lease before the standby.
 */
async function expectTicksToMoveOn(firstTick, name: string) {
  await until(async () =>
    expect((await witness.events(name)).at(-1).processStartedAt).not.toBe(firstTick.processStartedAt),
  );
  // An attempt that died with its process is delivered again, as a later attempt.
  const ticks = (await witness.events(name)).map(({ scheduledAt, attempt }) => ({
    time: Date.parse(scheduledAt),
    attempt,
  }));
  for (const [index, tick] of ticks.slice(1).entries()) {
    const before = ticks[index];
    if (tick.time === before.time) expect(tick.attempt).toBeGreaterThan(before.attempt);
    else expect(tick.time - before.time).toBe(1000);
  }
}

test("after SIGTERM the other replica leads while the old leader finishes its handler", async () => {
  const leader = await schedulers.leader();
  await jobs.start("finishing", "hold");
  const [firstTick] = await Promise.all([startTicking("handover"), witness.sees("finishing", "start")]);

  await api.delete(namespace.path("pods", leader));
  await expectTicksToMoveOn(firstTick, "handover");
  expect((await witness.events("handover")).at(-1).pod).not.toBe(leader);
  await witness.release("finishing");

  expect(await jobs.outcome("finishing")).toMatchObject({ status: "Succeeded", attempts: 1 });
  expect(await witness.events("finishing", "start")).toHaveLength(1);
  expect(await witness.events("finishing", "end")).toMatchObject([{ pod: leader }]);
});

test("a handler that blocks the event loop for longer than the Lease finishes, and other jobs move", async () => {
  const leader = await schedulers.leader();
  await jobs.start("blocking", "spinOnce", { args: { seconds: 25 } });
  await witness.sees("blocking", "start");
  await jobs.start("bystander", "report");

  expect(await jobs.outcome("blocking")).toMatchObject({ status: "Succeeded", attempts: 1 });
  expect(await witness.events("blocking")).toMatchObject([{ pod: leader }, { event: "end", pod: leader }]);
  expect((await witness.sees("bystander", "start")).pod).not.toBe(leader);
  expect(await schedulers.container(leader)).toMatchObject({ restartCount: 0 });
});

test("after SIGKILL no occurrence is lost, and a Job outlives its leader and is recorded once", async () => {
  const leader = await schedulers.leader();
  await jobs.start("survivor", "hold", { mode: "Job" });
  const [firstTick] = await Promise.all([startTicking("failover"), witness.sees("survivor", "start")]);
  expect(firstTick.pod).toBe(leader);

  await cluster.killContainer((await schedulers.container(leader)).containerID);
  await expectTicksToMoveOn(firstTick, "failover");
  await witness.release("survivor");

  expect(await jobs.outcome("survivor")).toMatchObject({ status: "Succeeded", attempts: 1 });
  expect((await jobs.status("survivor")).history ?? []).toEqual([]);
  expect((await witness.events("survivor")).map(({ event }) => event)).toEqual(["start", "release", "end"]);
  expect(await jobs.kubeJobs("survivor")).toHaveLength(1);
});

test("a run whose leader is OOM-killed is Interrupted, then retried", async () => {
  await schedulers.leader();
  await jobs.start("greedy", "exhaustMemoryOnce", { retry: { backoff: 0 } });

  expect(await jobs.outcome("greedy")).toMatchObject({ status: "Succeeded", attempts: 2 });
  // From the log: status shows Retrying only for what is left of the backoff when the kubelet reports the kill.
  const retrying = await until(() => schedulers.logged("run retrying"));
  expect(retrying.filter(({ job }) => job === "greedy")).toMatchObject([
    { run: { status: "Retrying", attempts: 1, reason: "Interrupted", error: expect.stringContaining("mode: Job") } },
  ]);
  const starts = await witness.events("greedy");
  expect(starts).toMatchObject([{ attempt: 1 }, { attempt: 2 }]);
  await until(async () =>
    expect((await schedulers.container(starts[0].pod)).lastState.terminated.reason).toBe("OOMKilled"),
  );
});

test("a handler that spins past its timeout ends its container, although it is PID 1, and no other run is blamed", async () => {
  await schedulers.leader();
  await jobs.create("spinning", "spinOnce", { args: { seconds: 600 }, timeout: "2s", retry: { backoff: 0 } });
  await jobs.start("innocent", "hold", { timeout: "30s", retry: { maxAttempts: 2, backoff: "1h" } });
  await witness.sees("innocent", "start");
  await jobs.request("spinning");
  const { pod } = await witness.sees("spinning", "start");
  const { restartCount } = await schedulers.container(pod);

  await until(async () => expect(await witness.events("innocent", "start")).toHaveLength(2));
  await witness.release("innocent");
  await until(async () => expect((await schedulers.container(pod)).restartCount).toBe(restartCount + 1));
  expect(await jobs.outcome("innocent")).toMatchObject({ status: "Succeeded", attempts: 1, interruptions: 1 });
  expect(await jobs.outcome("spinning")).toMatchObject({ status: "Succeeded", attempts: 2 });
  expect(await witness.events("spinning")).toMatchObject([
    { attempt: 1 },
    { attempt: 2 },
    { event: "end", attempt: 2 },
  ]);
});
