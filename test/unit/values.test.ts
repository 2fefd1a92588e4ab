// Every way in for a user's value: it reaches the handler as it was given, or is refused with the cause.
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { defineSchedule } from "../../src/index.js";
import { validateDigits } from "../../src/lib/exact-json.js";
import { parseArgs } from "../../src/api/request.js";
import { toManifest } from "../../src/api/scheduled-job.js";
import { createTestScheduler } from "../../src/testing/index.js";
import { ACTIONS } from "../../src/dashboard/actions.js";
import { soloWorld } from "../support/world.js";

class Hidden {
  #id = 7;
  get id() {
    return this.#id;
  }
}
const circular = {};
circular.self = circular;

const NOT_JSON = [
  [new Set([1]), "of the class Set"],
  [new Map(), "of the class Map"],
  [NaN, "is NaN"],
  [-Infinity, "is -Infinity"],
  [[1, undefined], "1 is undefined"],
  [7n, "is the BigInt 7"],
  [() => {}, "is a function"],
  [new Date(NaN), "is an invalid Date"],
  [Buffer.from("x"), "of the class Buffer"],
  [new Error("x"), "of the class Error"],
  [new Hidden(), "of the class Hidden"],
  ["😀".slice(0, 1), "half of a character"],
  [circular, "refers to itself"],
];

function kit(handler = () => {}) {
  const schedule = defineSchedule((each) => each.call(handler).name("job").manual());
  return createTestScheduler(schedule, { now: "2027-01-04T15:00:00Z" });
}

it.each([...NOT_JSON, [2 ** 60, "put it in quotes"]])(
  "args with %o are refused by the client, the builder and the kit",
  async (id, cause) => {
    const [{ client }, args] = [kit(), { id }];
    const spec = { manual: true, handler: "./schedule", args };
    await expect(client.upsert("new", spec)).rejects.toMatchObject({
      field: "args",
      message: expect.stringContaining(cause),
    });
    await expect(client.trigger("job", { args })).rejects.toThrow(cause);
    expect(() =>
      defineSchedule((each) =>
        each
          .call(() => {})
          .name("a")
          .manual()
          .args(args),
      ),
    ).toThrow(cause);
    expect(() => createTestScheduler([toManifest("job", spec)])).toThrow(cause);
  },
);

it("a field of a spec that JSON would drop is refused too", async () => {
  await expect(kit().client.upsert("new", { manual: true, handler: "./a", timeout: NaN })).rejects.toThrow(
    "timeout is NaN",
  );
});

it.each(NOT_JSON)("a checkpoint with %o fails its run for good", async (at, cause) => {
  const world = soloWorld({ manual: true }, ({ checkpoint }) => checkpoint({ at }));
  await world.request();
  expect(world.status().lastRun).toMatchObject({
    status: "Failed",
    attempts: 1,
    error: expect.stringContaining(cause),
  });
});

it("a Date arrives as its text, and a field that is undefined still is", async () => {
  let got;
  await kit(({ args }) => void (got = args)).client.trigger("job", {
    args: { at: new Date(0), no: undefined },
    wait: true,
  });
  expect(got).toStrictEqual({ at: "1970-01-01T00:00:00.000Z" });
});

describe.each(["1234567890123456789", "-9007199254740993", "1e999", "1e-999", "0.12345678901234567890123"])(
  "the number %s",
  (number) => {
    const json = `{"text": "1e999", "id": ${number}}`;
    const advice = `the number ${number} cannot be exact in JavaScript: put it in quotes`;

    it("is refused from the command and the page", async () => {
      expect(() => parseArgs(json)).toThrow(advice);
      await expect(ACTIONS.trigger(kit().client, "job", { args: json })).rejects.toThrow(advice);
    });

    it("is refused in a request that was written by hand", async () => {
      const world = soloWorld({ manual: true });
      await world.pass(0);
      world.store.patch("job", {
        annotations: { "scheduledjobs.dev/request": `{"action":"TriggerWith","args":${json}}` },
      });
      await world.pass(1);
      expect([world.calls, world.status().requests]).toMatchObject([
        [],
        [{ status: "Refused", message: expect.stringContaining(advice) }],
      ]);
    });
  },
);

it("a number is accepted in each form in which programs print it", () => {
  const exact = fc.double({ min: -Number.MAX_SAFE_INTEGER, max: Number.MAX_SAFE_INTEGER, noNaN: true });
  const forms = (number) => [String(number), number.toExponential(), number.toPrecision(17)];
  fc.assert(
    fc.property(exact, (number) => forms(number).every((form) => validateDigits(form) === undefined)),
    { seed: 1, numRuns: 2000 },
  );
  expect(["1.10", "100", "0", "-0.0", "1E3"].map(validateDigits)).toEqual(Array(5).fill(undefined));
});

it("a checkpoint that is accepted comes back unchanged", async () => {
  const outcomes = new Set();
  const value = fc.anything({
    withSet: true,
    withMap: true,
    withBigInt: true,
    withSparseArray: true,
    withTypedArray: true,
    maxDepth: 2,
  });
  const survives = fc.asyncProperty(value, async (given) => {
    const world = soloWorld({ manual: true, retry: { backoff: 0 } }, ({ attempt, checkpoint }) =>
      attempt > 1 ? undefined : checkpoint(given).then(() => Promise.reject(new Error("again"))),
    );
    await world.request();
    await world.pass(1);
    const { status, error } = world.status().lastRun;
    outcomes.add(status);
    if (status === "Failed") expect(error).toMatch(/checkpoint/);
    // JSON has one zero.
    else expect({ value: world.calls[1].context.resumeFrom }).toEqual({ value: withOneZero(given) });
  });
  await fc.assert(survives, { seed: 1, numRuns: 150 });
  expect(outcomes).toEqual(new Set(["Succeeded", "Failed"]));
});

function withOneZero(value) {
  if (Array.isArray(value)) return value.map(withOneZero);
  if (value?.constructor !== Object) return value === 0 ? 0 : value;
  return Object.fromEntries(Object.entries(value).map(([key, each]) => [key, withOneZero(each)]));
}
