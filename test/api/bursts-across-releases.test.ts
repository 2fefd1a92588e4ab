// A deploy between the previous release and this one, either way, in the middle of a burst.
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { api, eventually, useNamespace } from "../support/cluster.js";
import { previousRelease } from "../support/released.js";
import { CLI, ownScheduler, startWork } from "../support/scheduler.js";

const PREVIOUS = join(previousRelease(), "dist/cli/main.js");
const COUNT = 50;
const LIMIT = 8;
const PATIENT = { timeout: 200_000, interval: 1000 };

const jobsOf = (lines) => lines.map(({ job }) => job);

/** Sends the leader SIGTERM once a burst is under way, and waits until the standby leads. */
async function deployInBurst(namespace, from, to, finished) {
  const jobs = ownScheduler(namespace, finished);
  const start = (cli) => startWork(namespace, ["--scheduler", jobs.scheduler], finished, {}, cli);
  const leader = start(from);
  await leader.awaitLog("leading");
  const standby = start(to);
  await standby.awaitLog("started");
  // On a busy machine one renewal can take longer than the Lease lasts. The standby would then run the whole burst.
  standby.kill("SIGSTOP");
  const startAt = new Date(Date.now() + 25_000).toISOString().slice(0, 19) + "Z";
  const spec = {
    interval: 45,
    startAt,
    catchUp: "All",
    timeout: 10,
    args: { ms: 2500 },
    concurrency: { limit: LIMIT },
  };
  for (let index = 0; index < COUNT; index++) await jobs.create(`job-${index}`, "nap", spec);

  const list = () => api.list(namespace.path("scheduledjobs"));
  const dueAt = await eventually(async () => {
    const times = (await list()).map(({ status }) => status.reservation?.scheduledAt);
    expect(times).toEqual(Array(COUNT).fill(times[0]));
    expect(Date.parse(times[0])).toBeGreaterThan(Date.now());
    return Date.parse(times[0]);
  }, PATIENT);
  const lines = (replica, msg) => replica.logged(msg).filter(({ scheduledAt }) => Date.parse(scheduledAt) === dueAt);
  const troubles = () => leader.stderr + JSON.stringify(leader.lines.filter(({ level }) => level !== "info").slice(-5));
  await eventually(() => expect(lines(leader, "began").length, troubles()).toBeGreaterThan(LIMIT), {
    ...PATIENT,
    interval: 10,
  });
  standby.kill("SIGCONT");
  leader.kill("SIGTERM");
  await standby.awaitLog("leading");

  /** Gives the standby's starts of runs that the old leader had started too. */
  async function expectEachToHaveRun() {
    await eventually(async () => {
      for (const { status } of await list())
        expect(Date.parse(status.lastSuccess?.scheduledAt)).toBeGreaterThanOrEqual(dueAt);
    }, PATIENT);
    const returned = [leader, standby].flatMap((replica) => lines(replica, "returned"));
    expect(new Set(jobsOf(returned)).size).toBe(COUNT);
    const [before, after] = [leader, standby].map((replica) => lines(replica, "began"));
    for (const began of [before, after]) expect(new Set(jobsOf(began)).size).toBe(began.length);
    expect(after).not.toEqual([]);
    return after.filter(({ job }) => jobsOf(before).includes(job));
  }
  return { leader, expectEachToHaveRun };
}

const DIRECTIONS = [
  { name: "an upgrade", from: PREVIOUS, to: CLI },
  { name: "a rollback", from: CLI, to: PREVIOUS },
];

describe("when the old leader stops in good order", { timeout: 400_000 }, () => {
  for (const { name, from, to } of DIRECTIONS) {
    const namespace = useNamespace("deployed");
    it.concurrent(`${name} loses and repeats nothing`, async ({ onTestFinished }) => {
      const { leader, expectEachToHaveRun } = await deployInBurst(namespace, from, to, onTestFinished);
      expect(await leader.exited).toBe(0);
      expect(await expectEachToHaveRun()).toEqual([]);
    });
  }
});

describe("when the old leader crashes as it drains", { timeout: 400_000 }, () => {
  for (const { name, from, to } of DIRECTIONS) {
    const namespace = useNamespace("crashed");
    it.concurrent(
      `${name} loses and overlaps nothing, and repeats no more than the limit`,
      async ({ onTestFinished }) => {
        const { leader, expectEachToHaveRun } = await deployInBurst(namespace, from, to, onTestFinished);
        leader.kill();
        await leader.exited;
        const repeats = await expectEachToHaveRun();
        const lastSeenAlive = Date.parse(leader.lines.at(-1).time);
        expect(repeats.filter(({ time }) => Date.parse(time) < lastSeenAlive)).toEqual([]);
        expect(repeats.length).toBeLessThanOrEqual(LIMIT);
      },
    );
  }
});
