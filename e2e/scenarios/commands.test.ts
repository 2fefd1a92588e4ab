// Jobs with a command, in an image that has no Node.
import { describe, test } from "vitest";
import { api } from "../../test/support/cluster.js";
import { SCHEDULER_IMAGE } from "../images/build.js";
import { cronJob, shell } from "../support/cron-jobs.js";
import { NEWER_SHELL_TAG } from "../support/images.js";
import { useRelease } from "../support/release.js";
import { until } from "../support/wait.js";

const jobTemplates = {
  dump: {
    image: { repository: "localhost/shell", tag: "1" },
    command: ["sh", "-c", "env | grep ^SCHEDULEDJOBS_ | sort"],
  },
};
const { namespace, jobs, witness, witnessUrl, cli } = useRelease("commands", {
  replicas: 1,
  image: SCHEDULER_IMAGE,
  jobTemplates,
});

const COMMAND = { handler: undefined, retry: { maxAttempts: 1 } };
const TRAPS = "trap 'echo stopping; tell end; exit 0' TERM; echo working; tell start; while :; do sleep 0.2; done";
const script = (name, text, more) =>
  shell(text, { NAME: name, WITNESS: witnessUrl(), API_TOKEN: "literal-token" }, more);

async function create(name, pod, spec = {}, { owner = name, suspend = true } = {}) {
  const annotated = {
    ...cronJob(name, pod, { suspend, schedule: "0 0 31 2 *" }),
    metadata: { name, annotations: { "scheduledjobs.dev/job": owner } },
  };
  await api.create(namespace.path("cronjobs"), annotated);
  await jobs.create(name, "", { ...COMMAND, job: { cronJob: name }, ...spec });
}
const start = (name, pod, spec) => create(name, pod, spec).then(() => jobs.request(name));

describe.concurrent("a command", () => {
  test("fails with its exit code and its last line, masked", async ({ expect }) => {
    await start("exits", { containers: [script("exits", "echo denied for $API_TOKEN >&2; exit 3")] });
    expect(await jobs.outcome("exits")).toMatchObject({
      status: "Failed",
      error: "The command exited with code 3: denied for ***",
    });
    expect(await cli("logs", "exits")).toContain("denied for");
  });

  test("that runs out of memory says so", async ({ expect }) => {
    const hog = script("oom", "echo growing; x=x; for i in $(seq 28); do x=$x$x; done", {
      resources: { limits: { memory: "24Mi" } },
    });
    await start("oom", { containers: [hog] });
    expect(await jobs.outcome("oom")).toMatchObject({
      status: "Failed",
      error: expect.stringMatching(/out of memory|code 137/),
    });
    expect(await cli("logs", "oom")).toContain("growing");
  });

  test("whose init container fails names it, and logs shows every container", async ({ expect }) => {
    const initContainers = [
      script("init", "echo fetched", { name: "fetch" }),
      script("init", "echo no such table; exit 2", { name: "migrate" }),
    ];
    await start("init", { initContainers, containers: [script("init", "tell start")] });
    expect(await jobs.outcome("init")).toMatchObject({
      status: "Failed",
      error: "The init container migrate exited with code 2: no such table",
    });
    expect(await cli("logs", "init")).toMatch(/fetched.*no such table/s);
    expect(await witness.events("init")).toEqual([]);
  });

  test("that traps SIGTERM and exits with 0 has still timed out", async ({ expect }) => {
    await start("slow", { containers: [script("slow", TRAPS)] }, { timeout: 5 });
    expect(await jobs.outcome("slow")).toMatchObject({ status: "Failed", reason: "TimedOut" });
    expect(await cli("logs", "slow")).toMatch(/working.*stopping/s);
  });

  test("that is cancelled is that, and logs -f prints each line once until then", async ({ expect }) => {
    await start("cancelled", { containers: [script("cancelled", TRAPS)] });
    await witness.sees("cancelled", "start");
    const followed = cli("logs", "cancelled", "-f");
    await cli("cancel", "cancelled");
    expect(await jobs.outcome("cancelled")).toMatchObject({ status: "Cancelled", reason: "Cancelled" });
    expect((await followed).match(/working|stopping/g)).toEqual(["working", "stopping"]);
  });

  test("that is evicted has not succeeded, and goes again for free", async ({ expect }) => {
    await start("evicted", { containers: [script("evicted", TRAPS)] }, { retry: { maxAttempts: 2 } });
    const { pod } = await witness.sees("evicted", "start");
    await api.create(namespace.path("pods", pod, "eviction"), {
      apiVersion: "policy/v1",
      kind: "Eviction",
      metadata: { name: pod },
    });
    await until(async () =>
      expect((await jobs.status("evicted")).lastRun).toMatchObject({
        status: "Running",
        attempts: 1,
        interruptions: 1,
      }),
    );
    await cli("cancel", "evicted");
  });

  test("under overlap: Replace is stopped before the next starts", async ({ expect }) => {
    await create("replaced", { containers: [script("replaced", TRAPS)] }, { interval: 30, overlap: "Replace" });
    await until(async () => expect((await witness.events("replaced", "start")).length).toBeGreaterThan(1));
    await cli("suspend", "replaced");
    const [first, ...others] = await witness.events("replaced");
    expect(others.slice(0, 2).map(({ event, pod }) => [event, pod === first.pod])).toEqual([
      ["end", true],
      ["start", false],
    ]);
    const run = (await jobs.status("replaced")).history.find(({ scheduledAt }) => scheduledAt === first.scheduledAt);
    expect(run).toMatchObject({ status: "Cancelled", reason: "Replaced" });
    expect(await cli("logs", "replaced", run.id)).toContain("stopping");
    await cli("cancel", "replaced");
  });

  test("gets its CronJob's present image, with its own token, and outlasts a sidecar", async ({ expect }) => {
    const main = script("image", "ls /var/run/secrets/kubernetes.io/serviceaccount/token; echo version $IMAGE_VERSION");
    const sidecar = script("image", "trap 'exit 1' TERM; while :; do sleep 0.2; done", {
      name: "proxy",
      restartPolicy: "Always",
    });
    await start("image", { initContainers: [sidecar], containers: [main] });
    expect(await jobs.outcome("image")).toMatchObject({ status: "Succeeded" });
    expect(await cli("logs", "image")).toMatch(/serviceaccount\/token\n.*version 1/);
    const containers = [{ ...main, image: NEWER_SHELL_TAG }];
    await api.patch(namespace.path("cronjobs", "image"), {
      spec: { jobTemplate: { spec: { template: { spec: { containers } } } } },
    });
    await cli("trigger", "image", "--wait");
    expect(await cli("logs", "image")).toContain("version 2");
  });

  test.for([
    ["running", { suspend: false }, "is not suspended"],
    ["foreign", { owner: "another" }, "is annotated for the job another"],
  ] as const)("of a CronJob that is %s never runs", async ([name, how, why], { expect }) => {
    await create(name, { containers: [script(name, "tell start")] }, { interval: 1 }, how);
    await jobs.reaches(name, { error: expect.stringContaining(why) });
    await api.patch(namespace.path("scheduledjobs", name), {
      metadata: { annotations: { "scheduledjobs.dev/request": "now" } },
    });
    expect(await jobs.reaches(name, { requests: [{ status: "Waiting" }] })).not.toHaveProperty("claims");
    expect(await jobs.kubeJobs(name)).toEqual([]);
  });

  test("from the chart's template gets the run's variables, as text", async ({ expect }) => {
    await jobs.create("dump", "", {
      ...COMMAND,
      interval: undefined,
      manual: true,
      timezone: "Asia/Tokyo",
      job: { template: "dump" },
    });
    const args = JSON.stringify({ text: "$(WITNESS) $$ $" });
    const { run } = JSON.parse(await cli("trigger", "dump", "--args", args, "--wait", "-o", "json"));
    const { lines } = JSON.parse(await cli("logs", "dump", "-o", "json"));
    expect(lines.map(({ text }) => text.replace("SCHEDULEDJOBS_", ""))).toEqual([
      `ARGS=${args}`,
      "ATTEMPT=1",
      `DATE=${new Date(run.scheduledAt).toLocaleDateString("sv", { timeZone: "Asia/Tokyo" })}`,
      `IDEMPOTENCY_KEY=${namespace.name}/dump/${run.scheduledAt}`,
      "JOB=dump",
      `RUN_ID=${run.id}`,
      `SCHEDULED_AT=${run.scheduledAt}`,
    ]);
  });
});
