// What each release really stored opens whole, and its jobs go on rightly.
import { describe, expect, it } from "vitest";
import { healthOf } from "../../../src/api/health.js";
import { formatInstant } from "../../../src/schedule/instant.js";
import { hasEnded, runsOf } from "../../../src/api/scheduled-job.js";
import { currentStatus } from "../../../src/api/stored-forms.js";
import { STORED } from "../../support/stored.js";
import { createWorld } from "../../support/world.js";

const storedBy = (release) => STORED.find(({ version }) => version === release);

describe("the jobs that 0.1.0 stored", () => {
  const { listedAt, items } = storedBy("0.1.0");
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
      "healthy",
      "failing",
      "new",
      "suspended",
      "not-ready",
      "retrying",
    ]);
  });
});

describe("the jobs that 0.2.0 left when it was killed in a burst", () => {
  const { listedAt, items, pages } = storedBy("0.2.0");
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

describe("the jobs that 0.3.0 left when it was killed in a burst", () => {
  const { listedAt, items, pages } = storedBy("0.3.0");
  const stored = (name) => items.find(({ metadata }) => metadata.name === name).status;
  const timesOf = (world, name) => world.calls.filter(({ job }) => job === name).map((call) => call.for);
  const everyFrom = (first, seconds, length) =>
    Array.from({ length }, (_, index) => formatInstant(Date.parse(first) + index * seconds * 1000));

  /** The process that wrote them is gone, and every handler, listener and destination now works. */
  async function takeOver(duration = "10s") {
    const historyLimit = { succeeded: 100, failed: 100 };
    const world = createWorld(
      listedAt,
      items.map((job) => ({ ...job, spec: { ...job.spec, historyLimit } })),
    );
    world.journal.stored = { pages, version: "0" };
    for (const { spec } of items) world.handlers[spec.handler] = () => {};
    const delivered = { onRun: [], archive: [] };
    const sent = { ops: [], pager: [] };
    world.startSolo({
      hasJournal: true,
      durableListeners: Object.keys(delivered).map((name) => ({
        name,
        deliver: async ({ run }) => void delivered[name].push(run.id),
      })),
      destinations: Object.keys(sent).map((name) => ({
        name,
        wants: () => true,
        send: async (messages) =>
          void sent[name].push(
            ...messages.map(({ type, name }) => `${type === "job.recovered" ? "recovery" : "problem"} ${name}`),
          ),
      })),
      livenessOf: async () => ({ state: "gone", cause: "died", crashed: true }),
    });
    await world.pass(duration);
    return { ...world, delivered, sent };
  }

  it("keep every run that had ended, and repeat none", async () => {
    const world = await takeOver();
    const ended = items.flatMap(({ metadata, status }) =>
      runsOf(status)
        .filter((run) => hasEnded(run) && !run.through)
        .map((run) => ({ name: metadata.name, run })),
    );
    expect(ended.length).toBeGreaterThanOrEqual(20);
    for (const { name, run } of ended) {
      expect(world.runs(name)).toContainEqual(run);
      expect(world.calls.map(({ context }) => context.runId)).not.toContain(run.id);
    }
  });

  it("run what had not started, retry what had, and record what had succeeded with its times", async () => {
    const world = await takeOver();
    const marks = new Set();
    for (const { metadata, status } of items.filter(({ status }) => status.reservation)) {
      const { page, slot, scheduledAt } = status.reservation;
      const slots = pages[page].spans.flatMap(([count, ...entry]) => Array(count).fill(entry));
      const [mark = "waiting", startedMs, endedMs] = slots[slot] ?? [];
      marks.add(mark);
      const calls = world.calls.filter((call) => call.job === metadata.name && call.for === scheduledAt);
      expect(calls.map(({ attempt }) => attempt)).toEqual({ waiting: [1], admitted: [2], succeeded: [] }[mark]);
      const run = world.runs(metadata.name).find((each) => each.scheduledAt === scheduledAt);
      expect(run.status).toBe("Succeeded");
      if (mark !== "succeeded") continue;
      const afterDueMs = (time) => Date.parse(time) - Date.parse(scheduledAt);
      expect([afterDueMs(run.startedAt), afterDueMs(run.finishedAt)]).toEqual([startedMs, endedMs]);
    }
    expect(marks).toEqual(new Set(["waiting", "admitted", "succeeded"]));
  });

  it.each([
    { name: "invoices", seconds: 2, count: 6 },
    { name: "flaky", seconds: 4, count: 3 },
  ])("owe the $count failures of $name until they are replayed", async ({ name, seconds, count }) => {
    const world = await takeOver();
    const stateOf = () => healthOf(world.store.get(name), world.clock.now()).state;
    expect([stateOf(), timesOf(world, name)]).toEqual(["failing", []]);
    await world.request({ action: "ReplayFailed" }, name);
    await world.pass(5);
    expect(timesOf(world, name)).toEqual(everyFrom(stored(name).unrepaired[0].scheduledAt, seconds, count));
    expect(stateOf()).not.toBe("failing");
  });

  it("run a follower once for each outcome in its inbox and in the feed", async () => {
    const world = await takeOver("1m");
    expect([stored("load").inbox.length, stored("extract").feed.outcomes.length]).not.toContain(0);
    const times = timesOf(world, "load");
    expect(times).toEqual(everyFrom(stored("load").lastRun.scheduledAt, 7, times.length));
    expect(times.at(-1)).toBe(timesOf(world, "extract").at(-1));
  });

  it("send each notice to the destination that had not taken it, and its recovery to both", async () => {
    const world = await takeOver("1m");
    const failing = ["exhausted", "flaky", "invoices"];
    for (const name of failing) expect(stored(name).notice.told).toEqual(["ops"]);
    const sentTo = (destination) =>
      world.sent[destination].filter((message) => failing.includes(message.split(" ")[1]));
    expect([sentTo("ops"), sentTo("pager").sort()]).toEqual([[], failing.map((name) => `problem ${name}`)]);
    await world.request({ action: "ReplayFailed" }, "invoices");
    await world.pass("6m");
    expect([sentTo("ops"), sentTo("pager").slice(3)]).toEqual([["recovery invoices"], ["recovery invoices"]]);
  });

  it("deliver the outbox in order, to the listener that was down and to no other", async () => {
    const world = await takeOver("1m");
    const ids = stored("audited").outbox.map(({ run }) => run.id);
    const deliveredTo = (listener) => world.delivered[listener].filter((id) => id.startsWith("audited"));
    expect(ids).toHaveLength(6);
    expect([deliveredTo("onRun"), deliveredTo("archive")]).toEqual([ids, []]);
    expect(world.status("audited").outbox).toBeUndefined();
  });

  it("finish every request, and take none again", async () => {
    const world = await takeOver("3m");
    expect(world.status("backfilling").requests).toMatchObject([
      { action: "Backfill", status: "Done", succeeded: 3 },
      { action: "Trigger", status: "Done", succeeded: 1 },
    ]);
    expect(timesOf(world, "backfilling")).toHaveLength(4);
    expect(world.callsOf("resuming").map(({ context }) => context)).toMatchObject([
      { attempt: 2, args: { region: "eu" }, resumeFrom: { customer: 10 } },
    ]);
    for (const name of ["repaired", "exhausted", "paused"]) expect(timesOf(world, name), name).toEqual([]);
  });
});
