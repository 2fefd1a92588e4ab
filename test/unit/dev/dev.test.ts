import { once } from "node:events";
import { createServer } from "node:net";
import { expect, it, onTestFinished, vi } from "vitest";
import { createClient } from "../../../src/index.js";
import { toManifest } from "../../../src/api/scheduled-job.js";
import { jobYaml, scheduleModule } from "../manifests/app-folder.js";
import { startDev } from "./running-dev.js";

const READY = /Type a job's name/;
const handlers = (body) => `export async function run({ log, signal }) { ${body} }`;
const onRequest = (name) => jobYaml(name, "interval: 365d");
const schedule = (word) =>
  scheduleModule(`schedule.call(({ log }) => log.info("${word}")).name("greet").dailyAt("02:00").suspend();`);

async function devWith(body, yaml = onRequest("report")) {
  const dev = startDev({ "jobs.js": handlers(body), "jobs.yaml": yaml }, ["jobs.yaml"]);
  await dev.prints(READY);
  return dev;
}

it("runs manifests on their schedule, and prints what handlers log as text", async () => {
  const dev = await devWith('log.info({ rows: 3 }, "synced \\x1b[2J")', jobYaml("sync", "interval: 1s"));
  expect(dev.output()).toMatch(/sync {2}Every 1s/);
  await dev.prints(/sync {2}started\n.*sync {2}synced \\u001b\[2J rows=3\n.*sync {2}succeeded in \d+ ms/);
});

it("runs each job whose name is typed, and corrects a slip", async () => {
  const dev = await devWith("");
  dev.type("reprot");
  await dev.prints(/There is no job "reprot"\. Did you mean report\?/);
  dev.type("report\nreport\nreport");
  await dev.prints(/(succeeded[^]*?){3}/);
  expect((await dev.api("job?job=report")).runs).toHaveLength(3);
});

it("keeps history and logs through a reload, a syntax error and its fix", async () => {
  const dev = startDev({ "schedule.js": schedule("first") }, ["schedule.js"]);
  await dev.prints(/greet {2}At 02:00 \(UTC\); suspended/);
  await dev.prints(READY);
  dev.type("greet");
  await dev.prints(/first[^]*succeeded/);

  dev.write("schedule.js", "export default {{{");
  await dev.prints(/schedule\.js changed; reloading\n.*schedule\.js.*SyntaxError/);
  expect((await dev.api("jobs")).warnings).toEqual([expect.stringContaining("SyntaxError")]);

  dev.write("schedule.js", schedule("second"));
  await dev.prints(/No more problems/);
  dev.type("greet");
  await dev.prints(/second[^]*succeeded/);
  const { runs, warnings } = await dev.api("job?job=greet");
  expect([runs.map(({ status }) => status), warnings]).toEqual([["Succeeded", "Succeeded"], []]);
  const { lines } = await dev.api(`log?job=greet&run=${runs[1].id}`);
  expect(lines.map(({ text }) => text)).toContain("first");
});

it("drops a job that is taken out of the files, even while another has a problem", async () => {
  const dev = await devWith("", [onRequest("kept"), onRequest("dropped")].join("---\n"));
  dev.write("jobs.yaml", jobYaml("kept", "cron: nonsense"));
  await dev.prints(/jobs\.yaml:\d+: kept: [^]*dropped {2}removed/);
  expect((await dev.api("jobs")).rows).toMatchObject([{ name: "kept", words: "Every 365d" }]);
});

it("outlives an app that crashes, and tries the interrupted run again after the next save", async () => {
  const dev = await devWith(
    'process.kill(process.pid, "SIGKILL")',
    jobYaml("report", "interval: 365d\n  retry: { backoff: 1h }"),
  );
  dev.type("report");
  await dev.prints(/The app has stopped/);
  dev.write("jobs.js", handlers(""));
  await dev.prints(/report {2}attempt 1 failed.*was restarted in mid-run/);
  await vi.waitFor(
    async () => expect((await dev.api("job?job=report")).runs).toMatchObject([{ status: "Succeeded", attempts: 2 }]),
    30_000,
  );
});

it("ends on Ctrl-C, aborting the run under way, and leaves no process", async () => {
  const dev = await devWith('await new Promise((end) => signal.addEventListener("abort", end)); log.info("aborted")');
  dev.type("report");
  await dev.prints(/started/);
  dev.ctrlC();
  await dev.closed;
  expect(await dev.exited).toBe(0);
  expect(dev.output()).toMatch(/report {2}aborted/);
  expect(dev.output()).not.toMatch(/The app has stopped/);
});

it("still serves the dashboard while a handler spins, and leaves no process after Ctrl-C", async () => {
  const dev = await devWith('log.info("spinning"); for (;;);');
  dev.type("report");
  await dev.prints(/spinning/);
  expect((await dev.api("jobs")).counts.running).toBe(1);
  dev.ctrlC();
  await dev.closed;
  expect(await dev.exited).toBe(0);
});

it("leaves no process when it is killed outright", async () => {
  const dev = await devWith("setInterval(() => {}, 1000)");
  dev.type("report");
  await dev.prints(/succeeded/);
  dev.child.kill("SIGKILL");
  await dev.closed;
  expect(await dev.exited).toBe("SIGKILL");
});

it("reads manifests from standard input, and ends with status 1 if they have a problem", async () => {
  const [good, bad] = ["interval: 1s", "cron: nonsense"].map((spec) => {
    const dev = startDev({ "jobs.js": handlers("") }, ["-"]);
    dev.child.stdin.end(jobYaml("piped", spec));
    return dev;
  });
  await good.prints(/piped {2}succeeded/);
  await bad.prints(/stdin:\d+: piped: /);
  expect(await bad.exited).toBe(1);
});

it("moves off a default port that is busy, but not off one that was asked for", async () => {
  const files = { "jobs.js": handlers(""), "jobs.yaml": onRequest("report") };
  const [onDefault, onOther] = [createServer(), createServer()];
  onTestFinished(() => [onDefault, onOther].forEach((server) => server.close()));
  // If something else has the default port already, so much the better.
  await once(onDefault.listen(9465, "127.0.0.1"), "listening").catch(() => {});
  await once(onOther.listen(0, "127.0.0.1"), "listening");

  const moved = startDev(files, ["jobs.yaml"], { port: [] });
  expect((await moved.url()).port).not.toBe("9465");
  await moved.prints(READY);
  const refused = startDev(files, ["jobs.yaml"], { port: ["--port", String(onOther.address().port)] });
  await refused.prints(/error: Port \d+ is in use/);
  expect(await refused.exited).toBe(1);
});

it("lists a command job, and says that it runs only on a cluster", async () => {
  const command = JSON.stringify(toManifest("purge", { cron: "@daily", job: { cronJob: "purge" } }));
  const dev = await devWith("", command);
  expect(dev.output()).toContain("cronjob/purge is a command, which runs only on a cluster");
});

it("serves an app's client, whose jobs outlast a reload", async () => {
  const dev = startDev({ "jobs.js": handlers('log.info("first")') }, []);
  const [, url] = await dev.prints(/SCHEDULEDJOBS_DEV_URL=(\S+)\n/);
  onTestFinished(() => void vi.unstubAllEnvs());
  vi.stubEnv("SCHEDULEDJOBS_DEV_URL", url);
  const jobs = createClient({ set: "digests", scheduler: "shop" });
  const spec = { manual: true, handler: "./jobs.js#run" };
  expect([(await jobs.upsert("digest", spec)).changed, (await jobs.upsert("digest", spec)).changed]).toEqual([
    true,
    false,
  ]);
  expect(await jobs.trigger("digest", { wait: true })).toMatchObject({ status: "Succeeded" });
  dev.write("jobs.js", handlers('log.info("second")'));
  await dev.prints(/reloading/);
  await jobs.trigger("digest", { wait: true });
  await dev.prints(/second/);
  expect(await jobs.history("digest")).toHaveLength(2);

  vi.stubEnv("SCHEDULEDJOBS_DEV_URL", `${url}x`);
  await expect(createClient().list()).rejects.toThrow("Each start prints a new");
});
