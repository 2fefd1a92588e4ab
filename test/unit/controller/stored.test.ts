import { describe, expect, it } from "vitest";
import { healthOf } from "../../../src/api/health.js";
import { hasEnded, runsOf } from "../../../src/api/scheduled-job.js";
import { currentStatus } from "../../../src/api/stored-forms.js";
import { STORED } from "../../support/stored.js";
import { createWorld } from "../../support/world.js";

const storedBy = (commit) => STORED.find(({ file }) => file.startsWith(commit));

describe("the jobs that 0.1.0 stored", () => {
  const { listedAt, items } = storedBy("82e9e0d");
  const named = (name) => items.find(({ metadata }) => metadata.name === name);

  /** The process that wrote them is gone. Histories may grow, so that nothing leaves them for lack of room. */
  async function takeOver() {
    const historyLimit = { succeeded: 100, failed: 100 };
    const world = createWorld(
      listedAt,
      items.map((job) => ({ ...job, spec: { ...job.spec, historyLimit } })),
    );
    for (const name of ["report", "hold", "fail"]) world.handlers[`./handlers.js#${name}`] = () => {};
    world.startSolo({ livenessOf: async () => ({ state: "gone", cause: "was deleted", crashed: false }) });
    await world.pass("3m");
    return world;
  }

  it("keep every run that had ended, and repeat none", async () => {
    const world = await takeOver();
    const ended = items.flatMap(({ metadata, status }) =>
      runsOf(status)
        .filter(hasEnded)
        .map((run) => ({ name: metadata.name, run })),
    );
    expect(ended.length).toBeGreaterThanOrEqual(10);
    for (const { name, run } of ended) {
      // A stretch of occurrences that never started may grow.
      const kept = run.through ? { id: run.id, status: run.status, reason: run.reason } : run;
      expect(world.runs(name)).toContainEqual(expect.objectContaining(kept));
      expect(world.calls.map(({ context }) => context.runId)).not.toContain(run.id);
    }
  });

  it("finish every run that was open, and every request", async () => {
    const world = await takeOver();
    for (const name of ["overlapping", "behind", "retrying", "in-pod", "queued", "backfilling"]) {
      const { id } = named(name).status.lastRun;
      expect(
        world.runs(name).find((run) => run.id === id),
        name,
      ).toSatisfy(hasEnded);
    }
    expect(world.status("backfilling").requests).toMatchObject([{ status: "Done", succeeded: 3 }]);
  });

  it("go on from the next occurrence", async () => {
    const world = await takeOver();
    for (const name of ["ticks", "behind"]) {
      const last = Date.parse(named(name).status.cursor.lastOccurrence);
      const times = world.callsOf(name).flatMap((call) => (Date.parse(call.for) > last ? Date.parse(call.for) : []));
      expect(times.length).toBeGreaterThan(30);
      expect(times).toEqual(times.map((_, index) => last + (index + 1) * 5000));
    }
    expect(world.status("daily")).toEqual(named("daily").status);
  });

  it("have a health", () => {
    const stateOf = (name) => healthOf(named(name), Date.parse(listedAt)).state;
    expect(["ticks", "failing", "daily", "suspended", "invalid", "retrying"].map(stateOf)).toEqual([
      ...["healthy", "failing", "new", "suspended", "not-ready", "retrying"],
    ]);
  });
});

describe("the jobs that 0.2.0 left when it was killed in a burst", () => {
  const { listedAt, items, pages } = storedBy("dd6eaf0");
  const markOf = ({ status }) => {
    const { page, slot } = status.attempt?.reservation ?? {};
    return pages[page]?.marks[slot];
  };
  const current = items.map((job) => ({ ...job, status: currentStatus(job) }));

  it("show the run before a reservation as their last, and keep all else", () => {
    expect(new Set(items.map(markOf).filter(Boolean))).toEqual(new Set([".", "a", "s"]));
    for (const [index, { status }] of current.entries()) {
      const stored = items[index].status;
      expect(runsOf(status)).toEqual(runsOf(stored).filter((run) => run.status !== "Queued"));
      expect([status.outbox, status.lastSuccess]).toEqual([stored.outbox, stored.lastSuccess]);
      if (markOf(items[index])) expect(status.reservation.scheduledAt).toBe(stored.lastRun.scheduledAt);
    }
  });

  it("run what had not started, retry what had, and record what had succeeded", async () => {
    const world = createWorld(listedAt, current);
    world.journal.stored = { pages, version: "0" };
    world.handlers["./jobs.mjs#nap"] = () => {};
    const heard = [];
    world.startSolo({
      hasJournal: true,
      durableListeners: [{ name: "onRun", deliver: async ({ run }) => void heard.push(run.id) }],
      livenessOf: async () => ({ state: "gone", cause: "died", crashed: true }),
    });
    await world.pass(25);
    for (const job of items.filter(markOf)) {
      const { name } = job.metadata;
      const { lastRun, outbox } = job.status;
      const attempts = world.calls.filter((call) => call.job === name).map(({ attempt }) => attempt);
      expect(attempts, name).toEqual({ ".": [1], a: [2], s: [] }[markOf(job)]);
      expect(world.status(name).lastRun).toMatchObject({ id: lastRun.id, status: "Succeeded" });
      expect(heard).toEqual(expect.arrayContaining([outbox[0].run.id, lastRun.id]));
    }
  });
});
