import { expect, it } from "vitest";
import { stackTop } from "../../../src/lib/stack-top.js";
import { decodeResult, encodeResult } from "../../../src/rules/jobs/termination-message.js";
import { createWorld, soloWorld } from "../../support/world.js";

function chargeCustomer() {
  throw new Error("no connection to postgres://app:hunter2secret@db/shop");
}

it("a failed run keeps the top of its masked stack, for status and for the listeners", async () => {
  const heard = [];
  const world = createWorld();
  world.add({ interval: "1m", retry: { maxAttempts: 1 } }, chargeCustomer);
  world.startSolo({ durableListeners: [{ name: "archive", deliver: async ({ run }) => heard.push(run) }] });
  await world.pass(61);
  const { stack } = world.status().lastRun;
  expect(stack).toMatch(
    /^Error: no connection to postgres:\/\/app:\*\*\*@db\/shop\n {2}at chargeCustomer .*stack\.test/,
  );
  expect(heard).toMatchObject([{ status: "Failed", stack }]);
});

it("after a rollback the history still has the newest stack, and no older one", async () => {
  let isBroken = true;
  const world = soloWorld({ interval: "1m", retry: { maxAttempts: 1 } }, () => isBroken && chargeCustomer());
  await world.pass("181s");
  isBroken = false;
  await world.pass("2m");
  expect(world.runs().map(({ status, stack }) => [status, stack !== undefined])).toEqual([
    ["Succeeded", false],
    ["Succeeded", false],
    ["Failed", true],
    ["Failed", false],
    ["Failed", false],
  ]);
});

it("a run that succeeds at its second attempt has no stack", async () => {
  const world = soloWorld({ interval: "1h" }, ({ attempt }) => attempt === 1 && chargeCustomer());
  await world.pass("3601s");
  expect(world.status().lastRun).toMatchObject({
    status: "Retrying",
    stack: expect.stringContaining("chargeCustomer"),
  });
  await world.pass("10m");
  expect(world.status().lastRun.status).toBe("Succeeded");
  expect(world.status().lastRun).not.toHaveProperty("stack");
});

it("a long message leaves room for the frames, and for those of the cause", () => {
  const cause = (function readRates() {
    return new TypeError("rates is undefined");
  })();
  const stack = stackTop(new Error(`${"long ".repeat(5000)}\nsecond line`, { cause }));
  expect(Buffer.byteLength(stack)).toBeLessThanOrEqual(1024);
  expect(stack).toMatch(/\nCaused by: TypeError: rates is undefined\n {2}at readRates /);
});

it.each([[{ account: "kim", inner: new Error("x") }], ["plain text"], [undefined]])(
  "nothing of a thrown %j is shown but frames",
  (thrown) => expect(stackTop(thrown) ?? "").not.toMatch(/kim|plain|undefined/),
);

it("a Pod's termination message carries the stack, but never at the cost of its outcome", () => {
  const stack = stackTop(new Error("boom"));
  const result = (error, checkpoint) => ({
    outcome: { kind: "failed", reason: "HandlerError", error, stack },
    startedAt: 1,
    endedAt: 2,
    notes: { checkpoint },
  });
  expect(decodeResult(encodeResult(result("boom"))).ended.outcome.stack).toBe(stack);

  const full = encodeResult(result("e".repeat(500), JSON.stringify("c".repeat(1000))));
  expect(Buffer.byteLength(full)).toBeLessThanOrEqual(2048);
  expect(stack.startsWith(decodeResult(full).ended.outcome.stack)).toBe(true);
});
