// Pollers that hang on a real query at every run, beside a long run and a frequent job. The full form lasts ten minutes.
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { eventually } from "../../test/support/cluster.js";
import { ARCHIVE_VALUES, useArchive } from "../support/archive.js";
import { useRelease } from "../support/release.js";

const FULL = process.env.SCHEDULEDJOBS_CHAOS === "full";
const SECONDS = FULL ? { all: 600, longRun: 300 } : { all: 110, longRun: 95 };
const TICK_MS = 2000;
const CASES = [
  { name: "two hung jobs", replicas: 2, pollers: 2 },
  { name: "one hung job", replicas: 2, pollers: 1 },
  { name: "one replica", replicas: 1, pollers: 1 },
];

const archive = useArchive();

for (const { name, ...setup } of FULL ? CASES : CASES.slice(0, 1)) describe.concurrent(name, () => scenario(setup));

function scenario({ replicas, pollers }) {
  const { jobs, witness, schedulers } = useRelease("hangs", { replicas, ...ARCHIVE_VALUES }, archive.prepare);

  test("a handler that hangs costs only its own job", { timeout: (SECONDS.all + 420) * 1000 }, async () => {
    await schedulers.leader();
    const endAt = Date.now() + SECONDS.all * 1000;
    await jobs.create("tick", "take", { interval: TICK_MS / 1000, catchUp: "All", args: { seconds: 0 } });
    await jobs.start("long", "take", { args: { seconds: SECONDS.longRun } });
    await witness.sees("long", "start");
    const names = Array.from({ length: pollers }, (_, index) => `poller-${index}`);
    for (const name of names) {
      await jobs.create(name, "hangOnQuery", { interval: 10, timeout: 8 });
      // So that the second one begins on the other replica, which then has no standby.
      if (name !== names.at(-1)) await sleep(40_000);
    }
    await sleep(endAt - Date.now());
    for (const name of names) await jobs.edit(name, { suspend: true });

    expect(await jobs.outcome("long")).toMatchObject({ status: "Succeeded", attempts: 1 });
    expect(await witness.events("long")).toMatchObject([{ event: "start" }, { event: "end" }]);

    // With one replica, the kubelet may keep it waiting for minutes.
    const ticks = await eventually(
      async () => {
        const ended = await witness.events("tick", "end");
        expect(Date.parse(ended.at(-1).scheduledAt)).toBeGreaterThan(endAt);
        return ended.map(({ scheduledAt, at }) => ({ dueAt: Date.parse(scheduledAt), at }));
      },
      { timeout: 400_000, interval: 2000 },
    );
    expect(new Set(ticks.slice(1).map(({ dueAt }, index) => dueAt - ticks[index].dueAt))).toEqual(new Set([TICK_MS]));
    const worstDelayMs = Math.max(...ticks.map(({ dueAt, at }) => at - dueAt));
    if (replicas > 1) expect(worstDelayMs).toBeLessThan(10_000);

    const hangs = [];
    for (const name of names) {
      await eventually(async () =>
        expect(JSON.stringify(await jobs.status(name))).toMatch(/ignored its signal.*Pass context\.signal/),
      );
      const events = await witness.events(name);
      const starts = events.filter(({ event }) => event === "start");
      const latestCallAt = (index) => events.slice(0, index + 1).findLast(({ event }) => event === "start").call;
      expect(
        events.filter(({ call }, index) => call !== latestCallAt(index)),
        "signs of an overlap",
      ).toEqual([]);
      hangs.push(starts.length);
    }
    const restarts = (await schedulers.pods()).map(({ status }) => status.containerStatuses[0].restartCount);
    console.log(JSON.stringify({ replicas, hangs, restarts, ticks: ticks.length, worstDelayMs }));
  });
}
