// The recipes of the docs, as people copy them, on the real engine.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, it, vi } from "vitest";
import { parse } from "yaml";
import { billCustomers } from "../../../docs/examples/production/jobs.mjs";
import { payments } from "../../../docs/examples/production/services.mjs";
import { defineSchedule } from "../../../src/index.js";
import { createTestScheduler } from "../../../src/testing/index.js";
import { example, folderWith } from "../../support/folder.js";
import { createWorld, soloWorld } from "../../support/world.js";

afterEach(() => vi.restoreAllMocks());

const load = (files, file) =>
  import(join(folderWith({ "package.json": '{ "type": "module" }', ...files }, ["scheduledjobs"]), file));

it.each([
  ["Asia/Tokyo", "0 2 * * *", "2027-01-05"],
  ["America/Los_Angeles", "0 23 * * *", "2027-01-04"],
])("the README's handler names the day in %s", async (timezone, cron, day) => {
  const { snapshotMetrics } = await load({ "jobs.js": example("README.md", "jobs.js") }, "jobs.js");
  const world = soloWorld({ cron, timezone }, snapshotMetrics);
  await world.pass("1d");
  expect(world.logged("stored the day's metrics")).toMatchObject([{ day }]);
  expect(world.calls[0].context.timezone).toBe(timezone);
});

/** A provider that charges once for each key, and whose first answer is lost. */
function provider() {
  const charges = new Map();
  return {
    charged: () => [...charges.values()],
    async charge(customer, key) {
      const isFirst = charges.size === 0;
      charges.set(key, customer);
      if (isFirst) throw new Error("socket hang up");
    },
  };
}

/** On the first of March: a retry, a trigger, a replay, an edit of the time, and a rename. */
async function billInEveryWay(spec, handler, laterCron) {
  const world = createWorld("2027-03-01T00:00:00Z");
  world.add(spec, handler);
  world.startSolo();
  await world.pass("10h");
  const { id, attempts } = world.status().lastRun;
  expect(attempts).toBe(2);
  await world.request();
  await world.request({ action: "Replay", runId: id });
  world.edit({ cron: laterCron(11) });
  await world.pass("2h");
  world.store.delete("job");
  world.add({ ...spec, cron: laterCron(13) }, handler, "renamed");
  await world.pass("2h");
  expect(world.calls).toHaveLength(6);
  return world;
}

it("the production recipe charges each customer once a month", async () => {
  const source = /^export async function billCustomers.*?^}/ms.exec(
    readFileSync("docs/examples/production/jobs.mjs", "utf8"),
  );
  expect(readFileSync("docs/production.md", "utf8")).toContain(source[0]);
  const { charge, charged } = provider();
  vi.spyOn(payments, "charge").mockImplementation((customer, { idempotencyKey }) => charge(customer, idempotencyKey));
  const { spec } = parse(readFileSync("docs/examples/production/billing.yaml", "utf8"));
  const world = await billInEveryWay({ ...spec, handler: "./job.js" }, billCustomers, (hour) => `0 ${hour} 1 * *`);
  expect(charged()).toEqual(["customer-1", "customer-2"]);
  await world.pass("31d");
  expect(charged()).toHaveLength(4);
});

it("the guide's recipe charges once a day", async () => {
  const files = Object.fromEntries(["jobs.js", "billing.js"].map((file) => [file, example("docs/handlers.md", file)]));
  const all = await load({ ...files, "all.js": 'export * from "./jobs.js"; export * from "./billing.js";' }, "all.js");
  const { charge, charged } = provider();
  all.billing.charge = charge;
  const world = await billInEveryWay({ cron: "0 9 * * *" }, all.chargeSubscriptions, (hour) => `0 ${hour} * * *`);
  expect(charged()).toHaveLength(1);
  await world.pass("1d");
  expect(charged()).toHaveLength(2);
});

it("the guide's long run invoices each customer once, through two interruptions", async () => {
  const files = Object.fromEntries(
    ["invoicing.js", "billing.js"].map((file) => [file, example("docs/handlers.md", file)]),
  );
  const all = await load(
    { ...files, "all.js": 'export * from "./invoicing.js"; export * from "./billing.js";' },
    "all.js",
  );
  const [ids, charged] = [[3, 5, 8, 13, 21], []];
  all.billing.dueOn = async () => ids.map((id) => ({ id }));
  all.billing.charge = async ({ id }) => charged.push(id);
  const scheduler = createTestScheduler(
    defineSchedule((schedule) => schedule.call(all.sendInvoices).name("a").manual()),
  );
  scheduler.interrupt("a", { afterCheckpoints: 2 });
  scheduler.interrupt("a");
  await scheduler.trigger("a");

  expect(charged).toEqual(ids);
  expect(scheduler.history("a")).toMatchObject([
    { status: "Succeeded", interruptions: 2, summary: "invoiced 5 customers" },
  ]);
});
