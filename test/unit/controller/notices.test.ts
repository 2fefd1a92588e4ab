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
    const self = { name, gathers, wants: () => true, answer: async () => {}, calls: 0, heard: [] };
    return Object.assign(self, {
      async send(messages) {
        self.calls++;
        await self.answer(messages);
        for (const message of messages)
          self.heard.push({
            ...message,
            what: message.type.replace("job.", ""),
            job: message.name,
            afterMs: world.clock.now() - began,
          });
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
    // The handler that was overdue has timed out, which is a problem of its own.
    const told = problem === "overdue" ? [problem, "failing"] : [problem];
    for (const { words } of [world.chat, world.hook]) expect(words()).toEqual([...told, "recovered"]);
    expectWithin(world.chat.heard.at(-1), "23m", "27m");
    expect(world.status().notice).toBeUndefined();
  });

  it("missed, where under catchUp: All the job is well only once it has caught up", async () => {
    const world = toldWorld();
    let isMended = false;
    const spec = { interval: "1m", catchUp: "All", startingDeadline: 10 };
    world.add(spec, (...args) => !isMended && takes("80s")(...args));
    await world.pass("18m30s");
    expectWithin(world.chat.heard[0], "2m20s", "3m20s");
    isMended = true;
    await world.pass("1h");
    expect(world.chat.words()).toEqual(["missed"]);

    await world.request({ action: "CatchUp" });
    await world.pass("10m");
    for (const { words } of [world.chat, world.hook]) expect(words()).toEqual(["missed", "recovered"]);
    expectWithin(world.chat.heard[1], "83m", "87m");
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

describe("an old failure hides nothing", () => {
  const NIGHTLY = { cron: "0 2 * * *", catchUp: "All", ...ONCE };

  it("a later outage is told with its own cause, and in between the old one is recalled each day", async () => {
    const world = toldWorld({ elected: false });
    const errors = { "2027-01-05": "first", "2027-01-08": "second", "2027-01-09": "second" };
    world.add(NIGHTLY, ({ date }) => errors[date] && Promise.reject(new Error(errors[date])));
    await world.pass("4d12h");
    expect(
      world.hook.heard.map(({ timestamp, isReminder }) => `${timestamp.slice(8, 13)} ${isReminder ?? "new"}`),
    ).toEqual(["05T02 new", "06T02 true", "07T02 true", "08T02 new", "09T02 true"]);
    expect(world.hook.heard[3]).toMatchObject({ error: expect.stringContaining("second"), owed: 2 });
  });

  it("nor does it hide a handler that no longer loads", async () => {
    const world = toldWorld({ elected: false });
    world.add({ ...NIGHTLY, cron: "1 15 * * *" }, fail);
    await world.pass("1h");
    world.edit({ handler: "./mistyped.js" });
    await world.pass("16m");
    expect(world.chat.words()).toEqual(["failing", "not_ready"]);
  });

  it("nor a later failure, although another problem came in between", async () => {
    const world = toldWorld({ elected: false });
    const runs = { "2027-01-05": fail, "2027-01-07": (_, sleep) => sleep("10m") };
    world.add({ ...NIGHTLY, timeout: "1m" }, (context, sleep) => runs[context.date]?.(context, sleep));
    await world.pass("2d12h");
    const news = world.hook.heard.filter(({ isReminder }) => !isReminder);
    expect(news.map(({ what }) => what)).toEqual(["failing", "overdue", "failing"]);
  });

  it("nor one that appears together with it, and then the command is not a catch-up", async () => {
    const world = toldWorld({ elected: false });
    world.add({ ...NIGHTLY, cron: "1 15 * * *" }, (_, sleep) => sleep("1m").then(fail));
    await world.pass("90s");
    world.edit({ suspend: true, handler: "./mistyped.js" });
    await world.pass("1h");
    world.edit({ suspend: false });
    await world.pass("1h");
    expect(world.hook.heard).toMatchObject([
      { what: "failing", error: expect.stringContaining("mistyped"), next: expect.stringContaining("--unhealthy") },
    ]);
  });

  it("and a miss does not hide the failures after it", async () => {
    const world = toldWorld({ elected: false });
    world.add({ cron: "*/10 * * * *", catchUp: "None", ...ONCE }, fail);
    await world.pass("1m");
    world.scheduler.kill();
    await world.pass("14m");
    world.start();
    await world.pass("30m");
    expect(world.chat.words()).toEqual(["missed", "failing"]);
  });
});

it.each([
  ["*/5", 2],
  ["*/10", 3],
])("%s failing one run in %i makes no more than 10 messages a day, and sums up the rest", async (minutes, oneIn) => {
  const world = toldWorld({ elected: false });
  let calls = 0;
  world.add({ cron: `${minutes} * * * *`, ...ONCE }, () => ++calls % oneIn === 0 && fail());
  await world.pass("1d");
  expect(world.hook.heard.length).toBeLessThanOrEqual(10);
  expect(world.hook.heard.at(-1)).toMatchObject({ what: "failing", heldBack: expect.any(Number) });
});

it("a recovery comes 5 minutes after the repair, although the leader changes every 2", async () => {
  const world = toldWorld({ elected: false });
  world.add({ cron: "1,2 15 * * *", ...ONCE }, ({ scheduledAt }) => scheduledAt.getUTCMinutes() === 1 && fail());
  for (let leader = world.scheduler, round = 0; round < 5; round++, leader = world.start()) {
    await world.pass("2m");
    leader.kill();
  }
  expect(world.hook.heard).toMatchObject([
    { what: "failing" },
    { recoveredBy: "success", timestamp: "2027-01-04T15:07:00Z" },
  ]);
});

describe("a job that fails, and is suspended", () => {
  async function suspendedWorld(spec = {}) {
    const world = toldWorld({ elected: false });
    const handler = { fails: true };
    world.add({ cron: "1 * * * *", catchUp: "All", ...ONCE, ...spec }, () => handler.fails && fail());
    await world.pass("3m");
    world.edit({ suspend: true });
    await world.pass("25h");
    expect(world.hook.words()).toEqual(["failing"]);
    handler.fails = false;
    return world;
  }

  it("pages no second time when it is resumed, and recovers once it has caught up", async () => {
    const world = await suspendedWorld();
    world.edit({ suspend: false });
    await world.pass("30m");
    expect(world.hook.words()).toEqual(["failing"]);
    await world.request({ action: "CatchUp" });
    await world.pass("6m");
    expect(world.hook.heard).toMatchObject([
      { next: "scheduledjobs catch-up job -n default" },
      { recoveredBy: "success" },
    ]);
  });

  it.each([
    ["ReplayFailed", "success"],
    ["Dismiss", "dismissal"],
  ])("recovers in the suspension after %s, by %s", async (action, recoveredBy) => {
    const world = await suspendedWorld({ catchUp: "Latest" });
    await world.request({ action });
    await world.pass("6m");
    expect(world.hook.heard).toMatchObject([{ what: "failing" }, { what: "recovered", recoveredBy }]);
  });

  it("has its notice closed by its deletion", async () => {
    const world = await suspendedWorld();
    world.store.delete("job");
    await world.pass("5m");
    for (const { words } of [world.chat, world.hook]) expect(words()).toEqual(["failing", "deleted"]);
  });
});

it("a deletion is sent once, also if the leader dies or is replaced just then", async () => {
  for (const end of [(old) => old.kill(), (old) => old.engine.stop(25_000).then(old.kill), () => {}]) {
    const world = toldWorld();
    world.add({ interval: "1m", ...ONCE }, fail);
    await world.pass("1m");
    world.start();
    await world.pass("2m");
    world.store.delete("job");
    await world.pass(1);
    const hasLeft = end(world.scheduler) !== undefined;
    await world.pass("5m");
    expect(new Set(world.chat.heard.slice(1).map(({ what, id }) => `${what} ${id}`)).size).toBe(1);
    if (!hasLeft) expect(world.chat.words()).toEqual(["failing", "deleted"]);
  }
});

it("a suspension does not close the notice of a job that was overdue", async () => {
  const world = toldWorld({ elected: false });
  world.add({ cron: "1 15 * * *", timeout: "1m", ...ONCE }, (_, sleep) => sleep("5m"));
  await world.pass("5m");
  world.edit({ suspend: true });
  await world.request({ action: "Cancel" });
  await world.pass("1h");
  expect(world.hook.heard).toMatchObject([{ what: "overdue", next: "scheduledjobs logs job -n default" }]);
});

it("a job that is resumed is told to be behind, unless it catches up", async () => {
  const world = toldWorld({ elected: false });
  for (const name of ["left", "caught-up"])
    world.add({ interval: "1h", catchUp: "All", suspend: true }, takes("5m"), name);
  await world.pass("3h30m");
  for (const name of ["left", "caught-up"]) world.edit({ suspend: false }, name);
  await world.pass(2);
  await world.request({ action: "CatchUpSuspension" }, "caught-up");
  await world.pass("25m");
  expect(world.hook.heard).toMatchObject([
    { job: "left", what: "behind", owed: 3, next: "scheduledjobs catch-up left -n default" },
  ]);
});

it("a leader that can write nothing says so after a minute, and again once it can", async () => {
  let isRefused = false;
  const refuses = (method, call) =>
    isRefused && method === "store.writeStatus" ? Promise.reject(new Error("403")) : call();
  const world = toldWorld({ intercept: refuses });
  world.add({ interval: "1m", catchUp: "All" });
  await world.pass("90s");
  isRefused = true;
  await world.pass("5m");
  isRefused = false;
  await world.pass("1m");
  const ofScheduler = world.chat.heard.filter(({ type }) => type.startsWith("scheduler."));
  expect(ofScheduler).toMatchObject([
    { type: "scheduler.stalled", error: "Error: 403" },
    { type: "scheduler.recovered" },
  ]);
  expectWithin(ofScheduler[0], "3m", "3m15s");
});

it("one job that cannot be written, beside one that seldom writes, is no stall", async () => {
  const refuses = (method, call, job) =>
    method === "store.writeStatus" && job.metadata.name === "barred" ? Promise.reject(new Error("403")) : call();
  const world = toldWorld({ intercept: refuses });
  world.add({ interval: "5m" });
  world.add({ interval: "5m" }, undefined, "barred");
  await world.pass("2h");
  expect(world.hook.words()).toEqual([]);
});

it("an error whose text a chat refuses keeps out no job that shares its message", async () => {
  const world = toldWorld({ elected: false });
  const refusal = Object.assign(new Error("403"), { isRefusal: true, mayBlameContent: true });
  world.chat.answer = async (messages) =>
    messages.some(({ error }) => error?.includes("DROP")) && Promise.reject(refusal);
  world.add({ cron: "1 15 * * *", ...ONCE }, fail);
  world.add({ cron: "1 15 * * *", ...ONCE }, () => Promise.reject(new Error("DROP TABLE failed")), "sql");
  await world.pass("2m");
  expect(world.chat.heard.map(({ job }) => job).sort()).toEqual(["job", "sql"]);
});

it("a later problem that a receiver refuses does not keep the recovery from it", async () => {
  const world = toldWorld({ elected: false });
  const refusal = Object.assign(new Error("400"), { isRefusal: true });
  world.hook.answer = async ([{ type }]) => type === "job.failing" && Promise.reject(refusal);
  let isMended = false;
  world.add({ interval: "10m", timeout: "1m", ...ONCE }, (_, sleep) => !isMended && sleep("5m"));
  await world.pass("16m");
  isMended = true;
  await world.pass("20m");
  expect([world.hook.words(), world.status().notice]).toEqual([["overdue", "recovered"], undefined]);
});

it("events that a receiver refuses hold up no other", async () => {
  const world = toldWorld({ elected: false });
  const refusal = Object.assign(new Error("400"), { isRefusal: true });
  for (const each of [world.chat, world.hook])
    each.answer = async (messages) => messages.some(({ name }) => name !== "job") && Promise.reject(refusal);
  world.addMany("refused", 30, { cron: "1 15 * * *", ...ONCE }, fail);
  world.add({ cron: "20 15 * * *", ...ONCE }, fail);
  await world.pass("20m7s");
  for (const { heard } of [world.chat, world.hook]) expect(heard).toMatchObject([{ job: "job" }]);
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
