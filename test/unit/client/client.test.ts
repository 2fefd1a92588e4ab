import { once } from "node:events";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { createApp } from "../../../docs/examples/tenants/app.mjs";
import { defineSchedule, InvalidJobError, toJobName } from "../../../src/index.js";
import { validateName } from "../../../src/api/metadata-rules.js";
import { createTestScheduler } from "../../../src/testing/index.js";
import { pino } from "pino";

const APP = "docs/examples/tenants";
const DIGEST = { cron: "0 8 * * *", handler: "./jobs.mjs#digest", args: { tenant: "t" } };
const kit = (jobs = [], options = {}) =>
  createTestScheduler(jobs, { app: APP, now: "2027-01-04T00:00:00Z", ...options });

it("the example app sends a digest once a day, moves and cancels a reminder, and shows a bad zone", async ({
  onTestFinished,
}) => {
  const mails = [];
  const write = (line) =>
    line.includes('"sent"') && mails.push(`${scheduler.now().toISOString().slice(5, 13)} ${JSON.parse(line).subject}`);
  const scheduler = kit([], { logger: pino({}, { write }) });
  const server = createApp(scheduler.client).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  const call = async (method, path, body) =>
    (await fetch(`http://127.0.0.1:${server.address().port}/${path}`, { method, body: JSON.stringify(body) })).json();

  expect(await call("PUT", "Acme%20Ltd/digest", { hour: 8, zone: "Europe/Pariss" })).toEqual({
    field: "timezone",
    error: 'timezone: "Europe/Pariss" is not an IANA time zone: did you mean Europe/Paris?',
  });
  await call("PUT", "Acme%20Ltd/digest", { hour: 8, zone: "Europe/Paris" });
  for (const tenant of ["moves", "buys"]) await call("PUT", `${tenant}/trial`, { endsAt: "2027-01-04T20:00:00Z" });
  await scheduler.advance("12h");
  await call("PUT", "Acme%20Ltd/digest", { hour: 18, zone: "Europe/Paris" });
  for (const tenant of ["moves", "buys"]) await call("PUT", `${tenant}/trial`, { endsAt: "2027-01-05T20:00:00Z" });
  await scheduler.advance("1d");
  await call("DELETE", "buys/trial");
  await scheduler.advance("36h");

  expect(mails).toEqual([
    "01-04T07 Your digest for 2027-01-04",
    "01-05T17 Your digest for 2027-01-05",
    "01-05T20 Your trial ends soon",
    "01-06T17 Your digest for 2027-01-06",
  ]);
  expect((await scheduler.client.list()).map(({ name }) => name)).toEqual([toJobName("digest", "Acme%20Ltd")]);
});

describe("a call is not affected by what its caller then does", () => {
  it("to the args of a trigger, valid or not", async () => {
    const customers = [];
    const bill = ({ args }) => void customers.push(args.customers[0].id);
    const scheduler = kit(defineSchedule((schedule) => schedule.call(bill).name("bill").manual()));
    const args = { customers: [{ id: 0 }] };
    const calls = [1, NaN, 3].map((id) => {
      args.customers[0].id = id;
      return scheduler.client.trigger("bill", { args, wait: true });
    });
    const [, refused] = await Promise.allSettled(calls);
    expect(refused.reason.message).toContain("args.customers.0.id is NaN");
    expect(customers).toEqual([1, 3]);
  });

  it("to the Dates of a backfill", async () => {
    const dates = [];
    const bill = ({ date }) => void dates.push(date);
    const scheduler = kit(defineSchedule((schedule) => schedule.call(bill).name("bill").daily()));
    const day = new Date("2026-12-01T00:00:00Z");
    const call = scheduler.client.backfill("bill", { from: day, to: day, wait: true });
    day.setUTCDate(2);
    await call;
    expect(dates).toEqual(["2026-12-01"]);
  });
});

describe("the copy that a call makes of its arguments", () => {
  const billing = (bill) => kit(defineSchedule((schedule) => schedule.call(bill).name("bill").daily()));

  it("loses no getter of a class", async () => {
    class OneDay {
      wait = true;
      get from() {
        return "2026-12-01";
      }
      get to() {
        return "2026-12-01";
      }
    }
    const dates = [];
    await billing(({ date }) => void dates.push(date)).client.backfill("bill", new OneDay());
    expect(dates).toEqual(["2026-12-01"]);
  });

  it("leaves args that refer to themselves, or are nested very deep, to be refused by name", async () => {
    const { client } = billing(() => {});
    const cycle = {};
    Object.assign(cycle, { left: cycle, right: cycle });
    const deep = JSON.parse(`${'{"a":'.repeat(20_000)}1${"}".repeat(20_000)}`);
    for (const args of [cycle, deep])
      await expect(client.trigger("bill", { args })).rejects.toThrow("refers to itself, or is nested over 100 deep");
  });
});

describe("upsert", () => {
  it("writes only a change, replaces the whole spec, and keeps a suspension", async () => {
    const { client } = kit();
    expect(await client.upsert("a", { ...DIGEST, jitter: "5m" })).toMatchObject({ name: "a", changed: true });
    expect(await client.upsert("a", { jitter: "5m", timeout: undefined, ...DIGEST })).toMatchObject({ changed: false });
    expect([await client.suspend("a"), await client.suspend("a")]).toEqual([true, false]);
    expect((await client.upsert("a", DIGEST)).spec).toEqual({
      ...DIGEST,
      suspend: true,
      mode: "InProcess",
      catchUp: "Latest",
      scheduler: "default",
    });
    expect([await client.remove("a"), await client.remove("a"), await client.get("a")]).toEqual([
      true,
      false,
      undefined,
    ]);
  });

  it.each([
    ["a", { cron: "0 25 * * *" }, "cron", /^cron "0 25 \* \* \*" has "25" as its hour/],
    ["a", { retry: { maxAttempts: 0 } }, "retry.maxAttempts", /^retry.maxAttempts is 0/],
    ["a", { cron: undefined, at: new Date("never") }, "at", /invalid Date/],
    ["a", { cron: undefined, at: null }, "", /^set exactly one of/],
    ["a", { timeZone: "UTC" }, "timeZone", /did you mean timezone/],
    ["Acme Ltd", {}, "name", /not a valid name/],
  ])("refuses %s with %j, naming the field", async (name, spec, field, message) => {
    const { client } = kit();
    const error = await client.upsert(name, { ...DIGEST, ...spec }).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(InvalidJobError);
    expect([error.field, error.message, await client.list()]).toEqual([field, expect.stringMatching(message), []]);
  });

  it("touches no job of a schedule, and neither do remove and list", async () => {
    const { client } = kit(
      defineSchedule((schedule) =>
        schedule
          .call(() => {})
          .name("own")
          .daily(),
      ),
    );
    await expect(client.upsert("own", DIGEST)).rejects.toThrow("comes from a manifest or a schedule");
    await expect(client.remove("own")).rejects.toThrow("touches only the set default");
    expect([await client.list(), (await client.get("own")).name]).toEqual([[], "own"]);
  });
});

it("waiting for a run in the kit lets virtual time pass for its retries, and no more", async () => {
  const handler = ({ attempt, args }) => attempt < args.succeedsAt && Promise.reject(new Error("not yet"));
  const scheduler = kit(defineSchedule((schedule) => schedule.call(handler).name("job").manual()));
  const run = await scheduler.client.trigger("job", { args: { succeedsAt: 3 }, wait: true });
  expect(run).toMatchObject({ jobName: "job", status: "Succeeded", attempts: 3, args: { succeedsAt: 3 } });
  expect(scheduler.now().toISOString()).toBe("2027-01-04T00:00:30.000Z");
  expect(await scheduler.client.replay("job", run.id)).toMatchObject({ status: "Retrying", retryOf: run.id });
  expect(await scheduler.client.retry("job")).toMatchObject({ status: "Done" });
  await scheduler.client.cancel("job");
  expect((await scheduler.client.history("job")).map(({ status, attempts }) => `${status} ${attempts}`)).toEqual([
    "Cancelled 2",
    "Succeeded 3",
  ]);
});

it("a handler can make and trigger jobs in the kit", async () => {
  const fanOut = async () => (
    await scheduler.client.upsert("child", DIGEST),
    scheduler.client.trigger("child", { wait: true })
  );
  const scheduler = kit(defineSchedule((schedule) => schedule.call(fanOut).name("parent").manual()));
  await scheduler.trigger("parent");
  expect(scheduler.history().map(({ jobName, status }) => `${jobName} ${status}`)).toEqual([
    "child Succeeded",
    "parent Succeeded",
  ]);
});

it("toJobName is valid, distinct and stable for any text", () => {
  const text = fc.oneof(fc.string({ unit: "binary", maxLength: 300 }), fc.stringMatching(/^[aA-]{0,3}$/));
  const seen = new Map();
  const property = fc.property(text, text, (prefix, id) => {
    const name = toJobName(prefix, id);
    expect([validateName(name), name.length <= 63, seen.get(name) ?? [prefix, id]]).toEqual([
      undefined,
      true,
      [prefix, id],
    ]);
    seen.set(name, [prefix, id]);
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
  expect(toJobName("digest", "Acme Ltd")).toBe("digest-acme-ltd-e8fccbf628433b589e0a");
  expect(() => toJobName("digest", undefined)).toThrow("was given undefined");
});
