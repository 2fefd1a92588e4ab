// The chart's notices, to receivers on this machine. The full form also waits for what takes ten minutes.
import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { Webhook } from "standardwebhooks";
import { afterAll, expect, test } from "vitest";
import { api, cluster, eventually } from "../../test/support/cluster.js";
import { startReceiver } from "../../test/support/receiver.js";
import { forEach } from "../bench/due-together.js";
import { ownAddress } from "../support/archive.js";
import { cronJob, shell } from "../support/cron-jobs.js";
import { useRelease } from "../support/release.js";
import { until } from "../support/wait.js";

const FULL = process.env.SCHEDULEDJOBS_CHAOS === "full";
const MINUTE = 60_000;
const KEY = `whsec_${randomBytes(32).toString("base64")}`;
const BROKEN = {
  down: (response) => response.destroy(),
  hangs: () => {},
  redirects: (response) => response.writeHead(302, { location: "/elsewhere" }).end(),
  limits: (response) => response.writeHead(429, { "retry-after": "20" }).end(),
};
const secret = (key) => ({ secretName: "receivers", key });
const notices = [
  { name: "chat", type: "chat", url: secret("chat") },
  { name: "hook", type: "webhook", url: secret("hook"), signingKey: secret("key") },
  { name: "beat", type: "heartbeat", url: secret("beat") },
  ...Object.keys(BROKEN).map((name) => ({ name, type: "webhook", url: secret(name), selector: "!tenant" })),
];

let receiver;
const { namespace, jobs, deploy, helm, schedulers } = useRelease(
  "notices",
  { replicas: 1, notices },
  async ({ path }) => {
    const host = await cluster.hostAddress();
    receiver = await startReceiver(await ownAddress(host));
    const urls = Object.fromEntries(notices.map(({ name }) => [name, receiver.urlOf(name, host)]));
    await api.create(path("secrets"), { metadata: { name: "receivers" }, stringData: { ...urls, key: KEY } });
  },
);
afterAll(() => receiver.close());

const eventsAt = (path) =>
  receiver
    .takenBy(path)
    .map(({ body }) => JSON.parse(body))
    .filter(({ type, data }) => type.startsWith("job.") && !data.labels.tenant)
    .map(({ type, data }) => `${data.name} ${type}`)
    .sort();
const chat = () => receiver.takenBy("chat").map(({ body }) => JSON.parse(body).text);
const handOver = (name, pod) =>
  api.create(namespace.path("cronjobs"), {
    ...cronJob(name, pod, { suspend: true, schedule: "0 0 29 2 *" }),
    metadata: { name, annotations: { "scheduledjobs.dev/job": "." } },
  });
const FOLLOWS = { handler: undefined, interval: undefined, job: { follow: true, startTimeout: 1 } };
const PROBLEMS = [
  "command job.failing",
  "frequent job.failing",
  "mistyped job.not_ready",
  "stuck job.overdue",
  "uninstalled job.not_ready",
];

test("helm test reaches each, and a bad entry fails an upgrade with its cause", async () => {
  expect(await helm(["test", "shop", "--logs"])).toContain(`${notices.length} notices sent.`);
  expect(notices.filter(({ name }) => receiver.takenBy(name).length === 0)).toEqual([]);
  const mistyped = [{ name: "chat", type: "chat", url: secret("caht") }];
  await expect(deploy({ notices: mistyped })).rejects.toThrow("there is no Secret receivers with the key caht");
});

test(
  "each kind of trouble gives one notice through deploys, whatever other receivers do",
  { timeout: 30 * MINUTE },
  async () => {
    const brokenAt = Date.now();
    Object.assign(receiver.answers, BROKEN);
    await handOver("command", {
      containers: [
        shell("case $SCHEDULEDJOBS_RUN_ID in *replay*) ;; *) echo '<!channel> PGPASSWORD=hunter2x'; exit 1; esac"),
      ],
    });
    await handOver("stuck", { containers: [shell("true")], nodeSelector: { no: "node" } });
    await Promise.all([
      jobs.create("mistyped", "reprot", { interval: 5 }),
      jobs.create("uninstalled", "", { ...FOLLOWS, interval: 5 }),
      jobs.create("frequent", "fail", { interval: 10, retry: { maxAttempts: 1 } }),
      jobs.start("command", "", FOLLOWS),
      jobs.start("stuck", "", FOLLOWS),
    ]);
    for (const round of ["1", "2"]) {
      await until(() => expect(chat().join()).toContain("frequent"));
      await deploy({ podLabels: { round } });
    }
    await until(() => expect(eventsAt("hook")).toEqual(PROBLEMS));
    await until(() =>
      expect(
        chat()
          .join()
          .match(/(?<=\/)\w+(?=` is)/g)
          .sort(),
      ).toEqual(PROBLEMS.map((each) => each.split(" ")[0])),
    );
    expect(chat().join()).toContain("‹!channel› PGPASSWORD=***");
    for (const { body, headers } of receiver.takenBy("hook"))
      expect(new Webhook(KEY).verify(body, headers)).toBeDefined();

    const leader = await schedulers.leader();
    const metrics = () => api.get(namespace.path("pods", `${leader}:9464`, "proxy", "metrics"));
    await until(async () => expect(await metrics()).toMatch(/notice_failures_total{destination="down".*} [1-9]/));
    const seen = await Promise.all([
      ...["scheduledjobs", "events", "jobs", "pods"].map((plural) => api.list(namespace.path(plural))),
      api.get(namespace.path("pods", leader, "log")),
    ]);
    expect(JSON.stringify(seen)).toContain("could not tell down");
    expect(JSON.stringify(seen)).not.toMatch(new RegExp(`s3cr3t|:${receiver.port}/`));
    expect(JSON.stringify([await jobs.pods("command"), await api.list(namespace.path("podtemplates"))])).not.toContain(
      "receivers",
    );

    if (FULL) await mendAndAwaitRecovery(brokenAt);
    for (const name of Object.keys(BROKEN)) delete receiver.answers[name];
    for (const name of Object.keys(BROKEN)) await until(() => expect(eventsAt(name)).toEqual(eventsAt("hook")));
    expect(receiver.takenBy("elsewhere")).toEqual([]);
  },
);

async function mendAndAwaitRecovery(brokenAt) {
  await handOver("uninstalled", { containers: [shell("true")] });
  await Promise.all([
    ...["mistyped", "frequent"].map((name) => jobs.edit(name, { handler: "./handlers.js#report", interval: 30 })),
    jobs.edit("uninstalled", { interval: "1h" }),
    jobs.request("command", JSON.stringify({ action: "ReplayFailed" })),
    jobs.request("stuck", JSON.stringify({ action: "Cancel" })),
  ]);
  const all = PROBLEMS.flatMap((each) => [each, each.replace(/job\..*/, "job.recovered")]).sort();
  await eventually(() => expect(eventsAt("hook")).toEqual(all), { timeout: 8 * MINUTE, interval: 5000 });
  await sleep(brokenAt + 10 * MINUTE - Date.now());
}

test.runIf(FULL)(
  "1,000 tenants that fail together give a few messages, and cost no Lease and no tick",
  { timeout: 30 * MINUTE },
  async () => {
    const at = new Date(Date.now() + 150_000).toISOString();
    await forEach([...Array(1000).keys()], (index) =>
      jobs.create(`tenant-${index}`, "fail", { interval: undefined, at, retry: { maxAttempts: 1 } }, { tenant: "yes" }),
    );
    await sleep(Date.parse(at) - 5000 - Date.now());
    await jobs.create("tick", "report", { interval: 5, historyLimit: { succeeded: 100 } });
    const before = chat().length;
    const counts = () =>
      chat()
        .slice(before)
        .map((text) => Number(/^\d+/.exec(text) ?? 1));
    await eventually(() => expect(counts().reduce((sum, count) => sum + count, 0)).toBe(1000), {
      timeout: 10 * MINUTE,
      interval: 2000,
    });
    const { history } = await jobs.status("tick");
    const worstMs = Math.max(...history.map((run) => Date.parse(run.startedAt) - Date.parse(run.scheduledAt)));
    console.log(
      `Messages of ${counts()} in ${Date.now() - Date.parse(at)} ms. ${history.length} ticks, at worst ${worstMs} ms late.`,
    );
    expect(counts().length).toBeLessThanOrEqual(8);
    expect(history.filter(({ status }) => status !== "Succeeded")).toEqual([]);
    expect(await schedulers.logged("leading")).toHaveLength(1);
  },
);

test("heartbeats come each minute, and stop with the scheduler", async () => {
  const times = receiver.takenBy("beat").map(({ at }) => at);
  expect(Date.now() - times.at(-1)).toBeLessThan(MINUTE + 10_000);
  if (!FULL) return;
  await deploy({ replicas: 0 });
  await until(async () => expect(await schedulers.pods()).toEqual([]));
  const count = receiver.takenBy("beat").length;
  await sleep(MINUTE + 10_000);
  expect(receiver.takenBy("beat")).toHaveLength(count);
});
