import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, it } from "vitest";
import { linkToCluster } from "../support/access.js";
import { eventually, useNamespace } from "../support/cluster.js";
import { gate, ownScheduler } from "../support/scheduler.js";

const namespace = useNamespace("failover");
const began = (job, ...replicas) =>
  replicas.flatMap((replica) => replica.logged("began")).filter((line) => line.job === job);

describe.concurrent("when the leader", () => {
  it("is killed in mid-run, the run is Interrupted and retried, and every occurrence of All runs", async ({
    onTestFinished,
  }) => {
    const jobs = ownScheduler(namespace, onTestFinished);
    const [leader, follower] = await jobs.startWithFrozenFollower();
    await jobs.create("ledger", "ok", { interval: 2, catchUp: "All", retry: { backoff: 0 } });
    await jobs.run("killed", "firstAttemptHangs", { retry: { backoff: 0 } });
    await eventually(() =>
      expect([began("killed", leader), began("ledger", leader).slice(0, 1)].flat()).toHaveLength(2),
    );
    leader.kill();
    // So that an occurrence is missed before the follower leads.
    await sleep(2500);
    follower.kill("SIGCONT");
    await jobs.reaches("killed", { lastRun: { status: "Succeeded", attempts: 2 } });
    expect(follower.logged("run retrying").find(({ job }) => job === "killed").run.reason).toBe("Interrupted");

    await eventually(() => expect(began("ledger", follower).length).toBeGreaterThan(3));
    const starts = began("ledger", leader, follower);
    const times = [...new Set(starts.map(({ scheduledAt }) => Date.parse(scheduledAt)))];
    expect(times).toEqual(times.map((_, index) => times[0] + index * 2000));
    expect(new Set(starts.map(({ runId, attempt }) => runId + attempt)).size).toBe(starts.length);
    expect(began("ledger", follower)[0].catchUp).toBe(true);
  });

  it("gets SIGTERM, the other leads while it finishes its handler and records it", async ({ onTestFinished }) => {
    const jobs = ownScheduler(namespace, onTestFinished);
    const { args, open } = gate(onTestFinished);
    const [leader, follower] = await jobs.startWithFrozenFollower("--grace", "2m");
    await jobs.run("finishing", "untilFile", { args });
    await leader.awaitLog("began");
    follower.kill("SIGCONT");
    leader.kill("SIGTERM");
    await follower.awaitLog("leading");
    expect((await fetch(`http://127.0.0.1:${leader.logged("started")[0].port}/readyz`)).status).toBe(503);
    open();
    expect(await leader.exited).toBe(0);
    expect((await jobs.status("finishing")).lastRun).toMatchObject({ status: "Succeeded", attempts: 1 });
    expect(began("finishing", follower)).toEqual([]);
  });

  it("is blocked by a handler for longer than the Lease, other jobs move and its run is recorded", async ({
    onTestFinished,
  }) => {
    const jobs = ownScheduler(namespace, onTestFinished);
    const { args, open } = gate(onTestFinished);
    const [leader, follower] = await jobs.startWithFrozenFollower();
    await jobs.run("blocking", "blockUntilFile", { args });
    await leader.awaitLog("began");
    follower.kill("SIGCONT");
    await jobs.run("moved", "ok");
    await eventually(() => expect(began("moved", follower)).toHaveLength(1));
    expect((await fetch(`http://127.0.0.1:${leader.logged("started")[0].port}/healthz`)).status).toBe(200);
    open();
    await jobs.reaches("blocking", { lastRun: { status: "Succeeded", attempts: 1 } });
    expect([...began("blocking", follower), ...began("moved", leader)]).toEqual([]);
  });

  it("is cut off from the API server, its handler goes on and is recorded afterwards", async ({ onTestFinished }) => {
    const jobs = ownScheduler(namespace, onTestFinished);
    const { args, open } = gate(onTestFinished);
    const link = await linkToCluster(onTestFinished);
    const [leader, follower] = await jobs.startWithFrozenFollower("--kubeconfig", link.kubeconfig);
    await jobs.run("stranded", "untilFile", { args });
    await leader.awaitLog("began");
    follower.kill("SIGCONT");
    link.partition();
    await follower.awaitLog("leading");
    open();
    await leader.awaitLog("returned");
    expect((await jobs.status("stranded")).lastRun.status).toBe("Running");
    link.heal();
    await jobs.reaches("stranded", { lastRun: { status: "Succeeded", attempts: 1 } });
    expect(began("stranded", follower)).toEqual([]);
  });

  it("has a watch that goes silent, edits still take effect", async ({ onTestFinished }) => {
    const jobs = ownScheduler(namespace, onTestFinished);
    const link = await linkToCluster(onTestFinished);
    const work = jobs.start("--kubeconfig", link.kubeconfig);
    await jobs.run("edited", "ok");
    // With no write under way: one that timed out would have the job read again, and the watch would not be needed.
    await work.awaitLog("run ended");
    link.silence();
    await jobs.edit("edited", { interval: "100d" });
    await jobs.reaches("edited", { observedGeneration: 2, schedule: "every 100d" });
    expect(work.logged("could not watch ScheduledJobs; will try again")).toHaveLength(1);
  });
});
