// The team's dashboard shows and does only what a person's access reviews allow.
import { afterAll, beforeAll, beforeEach, describe, expect, it } from "vitest";
import { ArchiveReader } from "../../src/archive/reader.js";
import { ArchiveWriter } from "../../src/archive/writer.js";
import { SET_LABEL } from "../../src/api/names.js";
import { requestOf } from "../../src/client/jobs.js";
import { AccessReviews } from "../../src/dashboard/access.js";
import { PageApi, ROUTES } from "../../src/dashboard/api.js";
import { servedJobs } from "../../src/dashboard/served-jobs.js";
import { startPostgres } from "../support/postgres.js";
import { memoryEngine } from "../unit/client/engine.js";

const DAY = "2026-10-01";
let postgres, archive, engine, api, reviews, grants, asked;

beforeAll(async () => {
  postgres = await startPostgres();
  const run = { trigger: "Manual", status: "Failed", scheduledAt: `${DAY}T02:00:00Z`, finishedAt: `${DAY}T02:00:01Z` };
  for (const [scheduler, namespace, name] of [
    ["default", "shop", "report"],
    ["default", "shop", "gone"],
    ["default", "bank", "secret-payroll"],
    ["default", "bank", "secret-gone"],
    ["other", "shop", "secret-of-another"],
  ]) {
    const writer = new ArchiveWriter(postgres.url, { namespace, scheduler, retentionMs: 1e13 }, console);
    await writer.deliver({
      job: { metadata: { namespace, name, uid: name } },
      run: { ...run, id: `${name}-1`, args: { n: 1 } },
    });
    await writer.close();
  }
  archive = new ArchiveReader(postgres.url, "default");
});
afterAll(() => archive.close().then(postgres.close));

beforeEach(async () => {
  engine = memoryEngine({ fail: ({ log }) => (log.info("a line"), Promise.reject(new Error("boom"))) });
  const spec = { interval: "1h", retry: { maxAttempts: 1 } };
  engine.create("report", "fail", spec, { namespace: "shop", labels: { [SET_LABEL]: "report" } });
  engine.create("secret-payroll", "fail", spec, { namespace: "bank" });
  engine.create("secret-of-another", "fail", { ...spec, scheduler: "other" }, { namespace: "shop" });
  await engine.start();
  await engine.advance(3_700_000);

  [grants, asked] = [new Set(), []];
  async function review({ user }, { verb, namespace, name }) {
    asked.push(`${user} ${verb} ${namespace}`);
    if (grants.has("fault")) throw new Error("etcd is down");
    return grants.has(`${user} ${verb} ${namespace}${name ? `/${name}` : ""}`);
  }
  reviews = new AccessReviews(review, engine.clock, { isClusterWide: true, failed() {} });
  const inNamespace = (namespace) => ({ ...engine.jobs, namespace, inNamespace, user: async () => "dashboard" });
  const jobs = servedJobs(inNamespace(""), { namespaces: [""], scheduler: "default" });
  api = new PageApi({ jobs, archive, readLog: engine.logs.read, place: {} }, engine.clock);
});

const grant = (user, namespace, ...verbs) => verbs.forEach((verb) => grants.add(`${user} ${verb} ${namespace}`));
const ask = (user, route, fields = {}) =>
  engine.settle(api.answer(route, new URLSearchParams(fields), reviews.viewer({ user, groups: [] })));
const about = (job) => {
  const run = engine.store.get(job.split("/")[1])?.status.lastRun?.id ?? `${job.split("/")[1]}-1`;
  return { job, run, target: run, from: DAY, to: "2027-12-31" };
};
const nothingWasAsked = () =>
  expect(engine.store.list().filter((job) => requestOf(job) || job.spec.suspend)).toEqual([]);

describe.each(Object.keys(ROUTES))("%s", (route) => {
  it("is refused to someone with no rights, and when reviews fail", async () => {
    await expect(ask("nobody", route, about("shop/report"))).rejects.toMatchObject({ status: 403 });
    grant("ann", "", "list", "get", "patch", "update");
    grants.add("fault");
    await expect(ask("ann", route, about("shop/report"))).rejects.toMatchObject({
      status: expect.toBeOneOf([403, 503]),
    });
    nothingWasAsked();
  });

  it("reveals and changes nothing of another namespace, or another scheduler", async () => {
    grant("ann", "shop", "list", "get", "patch", "update");
    for (const job of ["bank/secret-payroll", "bank/secret-gone", "shop/secret-of-another", "shop/secret-of-anothe"]) {
      for (const more of [{}, { ns: "bank" }, { q: "secret" }]) {
        const answer = await ask("ann", route, { ...about(job), ...more }).catch((error) => error.message);
        const ownWords = new RegExp(`"(shop/)?${job.split("/")[1]}\\\\?"|namespace bank,`, "g");
        expect(JSON.stringify(answer).replace(ownWords, "")).not.toMatch(/secret|bank/);
      }
    }
    nothingWasAsked();
  });

  it("works for a viewer only if it changes nothing and reads no log", async () => {
    grant("vic", "shop", "list");
    const answer = await ask("vic", route, about("shop/report")).catch(({ status }) => status);
    expect(answer).toEqual(/^POST|log$/.test(route) ? 403 : expect.any(Object));
    nothingWasAsked();
  });
});

it("counts, and finds in the archive, what the person may see", async () => {
  grant("ann", "shop", "list");
  grant("root", "", "list");
  const seen = async (user) => [
    (await ask(user, "GET jobs")).counts.all,
    (await ask(user, "GET runs", { from: DAY, to: DAY })).rows.map(({ job }) => job),
    await ask(user, "GET deleted", { q: "gone" }),
  ];
  expect(await seen("ann")).toEqual([1, ["shop/gone", "shop/report"], ["shop/gone"]]);
  expect(await seen("root")).toEqual([2, expect.objectContaining({ length: 4 }), ["bank/secret-gone", "shop/gone"]]);
});

it("a plan for many jobs has only those that the person may steer, and says how many it leaves out", async () => {
  grant("ann", "", "list");
  grant("ann", "shop", "patch");
  expect(await ask("ann", "GET plan-for-list", { action: "suspend" })).toMatchObject({
    steps: [{ job: "shop/report" }],
    remarks: ["This leaves out 1 job that you may not steer."],
  });
});

it("records the person beside the account, and takes arguments only with update, also from the archive", async () => {
  grant("ann", "shop", "list");
  grant("ann", "shop/report", "patch");
  const withArgs = [
    ["POST trigger", { args: '{"n":2}' }],
    ["POST replay", { target: "report-1" }],
  ];
  for (const [route, fields] of withArgs)
    await expect(ask("ann", route, { job: "shop/report", ...fields })).rejects.toThrow("takes update on scheduledjobs");
  nothingWasAsked();

  await ask("ann", "POST replay", about("shop/report"));
  expect(engine.status("report").lastRun).toMatchObject({
    trigger: "Replay",
    requestedBy: "dashboard",
    onBehalfOf: "ann",
  });
  const { steps } = await ask("ann", "GET plan", { job: "shop/report", action: "dismiss" });
  await ask("ann", "POST dismiss", { job: "shop/report", ...steps[0].fields });
  expect(engine.status("report").lastRun.dismissedBy).toBe("dashboard, for ann");
  await ask("ann", "POST suspend", { job: "shop/report", reason: "audit" });
  expect((await ask("ann", "GET jobs")).rows[0].suspension).toMatchObject({
    by: "dashboard",
    onBehalfOf: "ann",
    reason: "audit",
  });

  grant("ann", "shop", "update");
  await engine.advance(60_000);
  for (const [route, fields] of withArgs) await ask("ann", route, { job: "shop/report", ...fields });
  expect(engine.status("report").lastRun.args).toEqual({ n: 1 });
});

it("ends a withdrawn right within a minute, and many pages cost the reviews of one", async () => {
  grant("ann", "shop", "list");
  const page = () => api.answer("GET jobs", new URLSearchParams(), reviews.viewer({ user: "ann", groups: [] }));
  for (let second = 0; second < 40; second++) await Promise.all([page(), page(), page(), engine.advance(1000)]);
  expect(asked.sort()).toEqual(["ann list ", "ann list bank", "ann list shop", "ann patch ", "ann patch shop"]);
  grants.clear();
  await engine.advance(59_000);
  await expect(ask("ann", "GET jobs")).rejects.toThrow("ann may not list");
});

it("among 500 namespaces, a person causes about two reviews a second", async () => {
  const namespaces = Array.from({ length: 500 }, (_, index) => `team-${index}`);
  grant("ann", "team-7", "list");
  for (let second = 0; second < 1000; second += 10) {
    expect(await reviews.viewer({ user: "ann", groups: [] }).visible(namespaces)).toEqual(["team-7"]);
    await engine.advance(10_000);
  }
  expect(asked.length).toBeLessThan(2100);
});
