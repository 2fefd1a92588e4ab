import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { exec } from "../../e2e/cluster/exec.js";
import { GROUP, KIND } from "../../src/api/names.js";
import { program } from "../support/programs.js";
import { createWorld, fail, takes } from "../support/world.js";

const { data } = parse(readFileSync("charts/scheduledjobs/argocd/argocd-cm.yaml", "utf8"));
const script = data[`resource.customizations.health.${GROUP}_${KIND}`];

function toLua(value) {
  if (typeof value === "string") return `[==[${value}]==]`;
  if (Array.isArray(value)) return `{${value.map(toLua)}}`;
  if (typeof value !== "object") return String(value);
  return `{${Object.entries(value).map(([key, each]) => `[ ${toLua(key)} ] = ${toLua(each)}`)}}`;
}

/** Runs the check in Lua 5.1 with no more than Argo CD's default sandbox has, at the world's time. */
async function healthOf(world, TZ = "UTC") {
  const sandbox = `
    local now = ${world.clock.now() / 1000}
    local safeOs = {
      time = function(fields) return fields and os.time(fields) or now end,
      -- Like Argo CD's, it ignores "!" when given a time.
      date = function(format, time) return os.date(time and string.gsub(format, "^!", "") or format, time or now) end,
    }
    local check = assert(loadstring(${toLua(script)}))
    setfenv(check, {
      obj = ${toLua(world.store.get("job"))},
      ipairs = ipairs, pairs = pairs, tostring = tostring, type = type, table = table,
      require = function(name) return assert(name == "os" and safeOs) end,
    })
    debug.setmetatable("", nil)
    local health = check()
    io.write(health.status, ": ", health.message)`;
  return exec(await program("lua5.1"), ["-"], { input: sandbox, env: { ...process.env, TZ } });
}

async function after(duration, spec, handler?) {
  const world = createWorld("2027-07-05T15:00:00Z");
  world.add({ cron: "@hourly", ...spec }, handler);
  const scheduler = world.startSolo();
  await world.pass(duration);
  return { ...world, scheduler };
}

test.for([
  ["has not run yet", {}, undefined, "1m", /^Healthy: The job is valid/],
  ["has succeeded", {}, undefined, "61m", /^Healthy: The job is valid/],
  ["is running", {}, takes("10m"), "61m", /^Healthy/],
  ["has failed", {}, fail, "61m", /^Degraded: Runs owed: 1. Error: boom$/],
  [
    "owes an earlier hour",
    { catchUp: "All" },
    ({ scheduledAt }) => scheduledAt.getUTCHours() === 16 && fail(),
    "121m",
    /^Degraded: Runs owed: 1. .* is unrepaired/,
  ],
  ["is suspended", { suspend: true }, undefined, "61m", /^Healthy: .*suspend/],
  [
    "will owe its suspension",
    { suspend: true, catchUp: "All" },
    undefined,
    "121m",
    /^Healthy: Runs owed: 2. .*suspend/,
  ],
  [
    "is a one-off that has run",
    { cron: undefined, at: "2027-07-05T15:10:00Z" },
    undefined,
    "1h",
    /^Healthy: .*no occurrence left/,
  ],
  ["runs only on request", { cron: undefined, manual: true }, undefined, "1h", /^Healthy/],
  ["can never fire", { cron: "0 0 30 2 *" }, undefined, "1s", /^Degraded: .*0 0 30 2 \*/],
  ["has no scheduler", { scheduler: "billing" }, undefined, "1h", /^Progressing: .*scheduler billing/],
])("Argo CD's health of a job that %s", async ([, spec, handler, duration, expected]) => {
  expect(await healthOf(await after(duration, spec, handler))).toMatch(expected);
});

test("a job that is behind is Degraded until it has caught up", async () => {
  const world = await after("121m", { suspend: true, catchUp: "All" });
  world.edit({ suspend: false });
  await world.pass(0);
  expect(await healthOf(world)).toMatch(/^Degraded: Runs owed: 2. .*Use catch-up/);
  await world.request({ action: "CatchUp" });
  expect(await healthOf(world)).toMatch(/^Healthy/);
});

test("an edit is Progressing until the scheduler has seen it, whatever it said before", async () => {
  const world = await after("1m", { cron: "0 0 30 2 *" });
  world.scheduler.kill();
  world.edit({ cron: "@daily" });
  expect(await healthOf(world)).toMatch(/^Progressing/);
  world.startSolo();
  await world.pass(0);
  expect(await healthOf(world)).toMatch(/^Healthy/);
});

test.for(["UTC", "America/New_York", "Asia/Tokyo"])(
  "a missing handler gets 15 minutes to arrive with a rollout, with Argo CD in %s",
  async (zone) => {
    const world = await after("14m", { handler: "./new.js" });
    expect(await healthOf(world, zone)).toBe("Progressing: There is no file ./new.js.");
    await world.pass("2m");
    expect(await healthOf(world, zone)).toBe("Degraded: There is no file ./new.js.");
  },
);
