// When the team is told, on the virtual clock.
import { describe, expect, it } from "vitest";
import { StatusRefused } from "../../../src/controller/ports.js";
import { parseDuration } from "../../../src/schedule/duration.js";
import { createWorld, fail, takes } from "../../support/world.js";

const ONCE = { retry: { maxAttempts: 1 } };

/** `answer` stands between a destination and its taking a message. */
function toldWorld(options = {}) {
  const world = createWorld();
  const began = world.clock.now();
  function destination(name, gathers) {
    const self = { name, gathers, wants: () => true, answer: async () => {}, calls: 0, heard: [], messages: [] };
    return Object.assign(self, {
      async send(tellings) {
        self.calls++;
        await self.answer();
        self.messages.push(tellings);
        for (const { id, kind, job, notice } of tellings) {
          const what = kind === "problem" ? notice.problem : "recovered";
          self.heard.push({
            id,
            what,
            job: job.metadata.name,
            error: notice.error,
            afterMs: world.clock.now() - began,
          });
        }
      },
      words: () => self.heard.map(({ what }) => what),
    });
  }
  const [chat, hook] = [destination("chat", true), destination("hook", false)];
  const start = (more = {}) => world.startReplica({ destinations: [chat, hook], ...options, ...more });
  return { ...world, chat, hook, start, scheduler: start() };
}

function expectWithin({ afterMs }, from, to) {
  expect(afterMs).toBeGreaterThanOrEqual(parseDuration(from));
  expect(afterMs).toBeLessThanOrEqual(parseDuration(to));
}

describe("one notice within a minute, and one once it has been well for five", () => {
  it.each([
    ["failing", { interval: "1m", ...ONCE }, fail, "1m"],
    ["not_ready", { interval: "1m", handler: "./mistyped.js" }, undefined, "2m"],
    ["not_ready", { cron: "@yearly", handler: "./mistyped.js" }, undefined, "15m"],
    ["not_ready", { cron: "61 * * * *" }, undefined, "15m"],
    ["overdue", { interval: "1m", timeout: "1m", ...ONCE }, (_, sleep) => sleep("18m"), "4m"],
    ["missed", { interval: "1m", catchUp: "All", startingDeadline: 10 }, takes("80s"), "2m20s"],
  ])("%s: %j", async (problem, spec, handler, since) => {
    const world = toldWorld();
    let isMended = false;
    world.add(spec, (...args) => !isMended && handler(...args));
    await world.pass("18m30s");
    expect([world.chat.words(), world.status().notice]).toMatchObject([[problem], { problem, told: ["hook", "chat"] }]);
    expectWithin(world.chat.heard[0], since, `${parseDuration(since) / 1000 + 60}s`);

    isMended = true;
    world.edit({ handler: "./job.js", cron: undefined, interval: "1m" });
    await world.pass("1h");
    for (const { words } of [world.chat, world.hook]) expect(words()).toEqual([problem, "recovered"]);
    expectWithin(world.chat.heard[1], "23m", "27m");
    expect(world.status().notice).toBeUndefined();
  });
});

it("a job that fails every 10 s, and then flaps, makes two in all through two deploys and a crash", async () => {
  const world = toldWorld();
  const failsUntil = world.clock.now() + parseDuration("20m");
  const fails = ({ scheduledAt }) =>
    scheduledAt < failsUntil && (scheduledAt.getUTCMinutes() < 10 || scheduledAt.getUTCSeconds() === 0);
  world.add({ interval: 10, ...ONCE }, (context) => fails(context) && fail());
  let leader = world.scheduler;
  // The first deploy comes between the sending and its being stored.
  world.hook.answer = async () => void (leader === world.scheduler && deploy());
  function deploy() {
    const old = leader;
    leader = world.start();
    void old.engine.stop(25_000).then(old.kill);
  }
  await world.pass("5m");
  deploy();
  await world.pass("5m");
  leader.kill();
  world.start();
  await world.pass("30m");
  for (const { words } of [world.chat, world.hook]) expect(words()).toEqual(["failing", "recovered"]);
});

it("a crash between sending and storing repeats that one, with the same id", async () => {
  const world = toldWorld();
  world.add({ interval: 10, ...ONCE }, fail);
  world.hook.answer = async () => world.scheduler.kill();
  await world.pass("11s");
  world.start();
  await world.pass("2m");
  const [first, second] = world.hook.heard;
  expect([world.hook.words(), second.id]).toEqual([["failing", "failing"], first.id]);
  expect(world.chat.words()).toEqual(["failing"]);
});

it("writes nothing for each run, and nothing at all for a job that is well", async () => {
  const writesOf = async (destinations, handler) => {
    const world = toldWorld(destinations ? {} : { destinations: undefined });
    world.add({ interval: "1m", ...ONCE }, handler);
    await world.pass("30m");
    return world.scheduler.writes;
  };
  expect(await writesOf(true, () => {})).toBe(await writesOf(false, () => {}));
  // One for each destination that is told.
  expect(await writesOf(true, fail)).toBe((await writesOf(false, fail)) + 2);
});

it.each([
  ["a suspension", (world) => world.edit({ suspend: true })],
  ["a deletion", (world) => world.store.delete("job")],
])("%s ends the matter with no word", async (_, end) => {
  const world = toldWorld();
  world.add({ interval: "1m", ...ONCE }, fail);
  await world.pass("3m");
  end(world);
  await world.pass("20m");
  expect([world.chat.words(), world.store.get("job")?.status.notice]).toEqual([["failing"], undefined]);
});

it("says nothing of a retry that succeeds, a short rollout, a failover or a follower's skipped day", async () => {
  const world = toldWorld();
  world.add({ interval: "1m" }, ({ attempt }) => attempt === 1 && fail(), "flaky");
  world.add({ cron: "@daily", handler: "./new.js" }, undefined, "added");
  world.add({ cron: "12 15 * * *" }, undefined, "late");
  world.add({ after: "declines" }, undefined, "follower");
  world.add({ interval: "5m" }, ({ skip }) => skip("nothing to do"), "declines");
  await world.pass("5m");
  world.handlers["./new.js"] = () => {};
  await world.pass("6m30s");
  world.store.delete("flaky");
  world.scheduler.kill();
  await world.pass("2m");
  world.start();
  await world.pass("20m");
  expect([world.hook.heard, world.callsOf("late").length]).toEqual([[], 1]);
});

it("tells of a job whose status the API server refuses", async () => {
  const refuses = (method, call, _job, status) =>
    method === "store.writeStatus" && status.attempt ? Promise.reject(new StatusRefused("denied")) : call();
  const world = toldWorld({ intercept: refuses });
  world.add({ interval: "1m" });
  await world.pass("10m");
  expect(world.hook.heard).toMatchObject([{ what: "not_ready", error: expect.stringContaining("denied") }]);
});

it("tells a destination only of the jobs that it wants", async () => {
  const world = toldWorld();
  world.chat.wants = ({ metadata }) => metadata.name === "ours";
  for (const name of ["ours", "theirs"]) world.add({ interval: "1m", ...ONCE }, fail, name);
  await world.pass("3m");
  expect([world.chat, world.hook].map(({ heard }) => heard.map(({ job }) => job))).toEqual([
    ["ours"],
    ["ours", "theirs"],
  ]);
});

it.each([
  ["is down", () => Promise.reject(new Error("refused")), 20],
  ["hangs", (world) => new Promise((_, reject) => world.clock.after(15_000, () => reject(new Error("silent")))), 20],
  ["asks for a pause", () => Promise.reject(Object.assign(new Error("429"), { retryAfterMs: 240_000 })), 5],
])(
  "a receiver that %s for 10 minutes loses nothing through a crash, and delays no other",
  async (_, answer, mostCalls) => {
    const world = toldWorld();
    world.chat.answer = () => answer(world);
    world.add({ interval: "1m", ...ONCE }, ({ scheduledAt }) => scheduledAt.getUTCMinutes() === 1 && fail());
    await world.pass("8m");
    world.scheduler.kill();
    world.start();
    await world.pass("3m");
    expect(world.hook.heard).toMatchObject([{ what: "failing", afterMs: 60_000 }, { what: "recovered" }]);
    expect(world.chat.calls).toBeLessThanOrEqual(mostCalls);
    world.chat.answer = async () => {};
    await world.pass("5m");
    expect(world.chat.heard).toMatchObject([{ what: "failing", error: "Error: boom" }, { what: "recovered" }]);
    expect(world.status().notice).toBeUndefined();
  },
);

it("300 tenants that fail together on a slow API server give a few messages, and hold up no other job", async () => {
  const world = createWorld();
  const messages = [];
  const chat = { name: "chat", gathers: true, wants: () => true, send: async (all) => void messages.push(all.length) };
  world.addMany("digest", 300, { cron: "1 15 * * *", ...ONCE }, fail);
  world.add({ interval: 5 }, undefined, "tick");
  world.startSolo({ destinations: [chat], intercept: world.limitWrites(15) });
  await world.pass("4m");
  expect(messages.reduce((sum, count) => sum + count)).toBe(300);
  expect(messages.length).toBeLessThanOrEqual(3);
  const lateMs = world
    .callsOf("tick")
    .slice(5)
    .map((call) => Date.parse(call.at) - Date.parse(call.for));
  expect([lateMs.length > 35, Math.max(...lateMs) < 2000]).toEqual([true, true]);
});
