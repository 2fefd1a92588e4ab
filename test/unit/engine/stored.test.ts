import { describe, expect, it } from "vitest";
import { healthOf } from "../../../src/resource/health.js";
import { hasEnded, runsOf } from "../../../src/resource/scheduled-job.js";
import { STORED } from "../../support/stored.js";
import { createWorld } from "../../support/world.js";

describe.each(STORED)("the jobs in $file", ({ listedAt, items }) => {
  const named = (name) => items.find(({ metadata }) => metadata.name === name);

  /** The process that wrote them is gone. Histories may grow, so that nothing leaves them for lack of room. */
  async function takeOver() {
    const historyLimit = { succeeded: 100, failed: 100 };
    const world = createWorld(
      listedAt,
      items.map((job) => ({ ...job, spec: { ...job.spec, historyLimit } })),
    );
    for (const name of ["report", "hold", "fail"]) world.handlers[`./handlers.js#${name}`] = () => {};
    world.startSolo({ witness: async () => ({ state: "gone", cause: "was deleted", crashed: false }) });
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
