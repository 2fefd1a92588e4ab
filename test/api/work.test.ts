import { expect, it } from "vitest";
import { accountWith } from "../support/access.js";
import { api, eventually, kubectl, useNamespace } from "../support/cluster.js";
import { CLI, ownScheduler, startNode } from "../support/scheduler.js";

const namespace = useNamespace("work");

it("runs good jobs beside failing and bad ones, and kubectl shows each with its cause", async ({ onTestFinished }) => {
  const jobs = ownScheduler(namespace, onTestFinished);
  await jobs.create("ticks", "ok", { interval: 1 });
  await jobs.create("never", "ok", { interval: undefined, cron: "0 0 31 2 *" });
  await jobs.create("nowhere", "ok", { interval: undefined, cron: "@daily", timezone: "Americas/Vancouver" });
  await jobs.create("typo", "okay");
  await jobs.create("podless", "ok", { mode: "Job" });
  const work = jobs.start();
  await jobs.run("broken", "fail", { retry: { backoff: 0 }, args: { message: "no postgres://app:hunter2@db" } });
  await jobs.reaches("broken", { lastRun: { status: "Failed", attempts: 3 } });
  await jobs.reaches("ticks", { lastSuccess: {} });
  for (const name of ["never", "nowhere", "typo", "podless"]) await jobs.reaches(name, { error: expect.any(String) });

  const table = await kubectl(["get", "sj", "-n", namespace.name, "-o", "wide"]);
  expect(table).toMatch(
    /NAME +SCHEDULE +READY +SUSPENDED +STATUS +OWED +LAST RUN +NEXT RUN +ERROR +AGE +HANDLER +MODE +TIMEZONE/,
  );
  expect(table).toMatch(
    /broken +every 365d +True +false +Failed +1 +\w+ +20\S+Z +Error: no postgres:\/\/app:\*\*\*@db /,
  );
  expect(table).toMatch(/never +0 0 31 2 \* +False .*never fires/);
  expect(table).toMatch(/nowhere +@daily +False .*America\/Vancouver/);
  expect(table).toMatch(/typo .*False .*has no export okay.* ok,/);
  expect(table).toMatch(/podless .*False .*has no PodTemplate/);

  const events = () =>
    api
      .list(namespace.path("events"))
      .then((all) => all.filter(({ involvedObject }) => involvedObject.name === "broken"));
  await eventually(async () =>
    expect((await events()).map(({ reason }) => reason).sort()).toEqual(["AttemptFailed", "RunFailed"]),
  );
  expect(work.logged("handler failed")[0].stack).toMatch(/Error: no postgres.*\n +at .*jobs\.mjs/);
  expect(work.logged("run ended").filter(({ job }) => job === "broken")).toMatchObject([
    { handler: "./jobs.mjs#fail", run: { status: "Failed" } },
  ]);
  expect(work.stderr).toBe("");
});

it("awaits --import first, builds classes through resolve, survives a broken onRun, and tears down last", async ({
  onTestFinished,
}) => {
  const jobs = ownScheduler(namespace, onTestFinished);
  const work = jobs.start("--import", "./boot.mjs");
  await jobs.run("greeter", "Greeter");
  await jobs.reaches("greeter", { lastRun: { status: "Succeeded" } });
  work.kill("SIGTERM");
  expect(await work.exited).toBe(0);
  expect(work.logged("greeted")).toMatchObject([{ from: "the container" }]);
  expect([...new Set(work.logged("onRun").map(({ status }) => status))]).toEqual(["Running", "Succeeded"]);
  expect(work.logged("onRun failed")[0].error).toContain("onRun is broken");
  expect((await jobs.status("greeter")).outbox).toMatchObject([{ run: { status: "Succeeded" }, unheardBy: ["onRun"] }]);
  expect(work.lines.slice(-2).map(({ msg }) => msg)).toEqual(["torn down", "stopped"]);
});

it("run-due starts what was due once, waits for it, and refuses the future", async ({ onTestFinished }) => {
  const jobs = ownScheduler(namespace, onTestFinished);
  const { metadata } = await jobs.create("due", "nap", { interval: 2, args: { ms: 300 } });
  await jobs.create("not-due", "ok");
  const at = new Date(Date.parse(metadata.creationTimestamp) + 2000);
  await eventually(() => expect(Date.now()).toBeGreaterThan(+at));
  async function runDue(time) {
    const flags = ["-n", namespace.name, "--scheduler", jobs.scheduler, "--app", "test/fixtures/app", "-o", "json"];
    const run = startNode([CLI, "run-due", "--at", time.toISOString(), ...flags]);
    return { code: await run.exited, result: run.lines[0], stderr: run.stderr };
  }
  expect(await runDue(at)).toMatchObject({ code: 0, result: { due: 1, dispatched: 1, skipped: 0 } });
  expect(Date.parse((await jobs.status("due")).lastSuccess.scheduledAt)).toBe(+at);
  expect(await runDue(at)).toMatchObject({ code: 0, result: { due: 1, dispatched: 0, skipped: 1 } });
  expect((await jobs.status("due")).claims).toBe(1);
  expect(await runDue(new Date(Date.now() + 3_600_000))).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/in the future/),
  });
});

it.for([
  [["--kubeconfig", "absent.yaml"], /kubeconfig \S+absent\.yaml cannot be read/],
  [["--context", "absent"], /no context "absent"\. Pass --context with one of: \w/],
  [["--timezone", "Europe/Londn"], /Europe\/Londn.*Europe\/London/],
  [["--import", "./absent.js"], /--import \.\/absent\.js is neither a file nor a package/],
  [["--app", "absent"], /app folder .*absent does not exist/],
])("work %j ends with one line that says what to do", async ([flags, message], { onTestFinished }) => {
  const work = ownScheduler(namespace, onTestFinished).start(...flags);
  expect(await work.exited).toBe(1);
  expect(work.stderr.trim().split("\n")).toEqual([expect.stringMatching(message)]);
});

it("work names every missing permission in one line", async ({ onTestFinished }) => {
  const rules = [{ apiGroups: ["scheduledjobs.dev"], resources: ["scheduledjobs"], verbs: ["get", "list"] }];
  const work = ownScheduler(namespace, onTestFinished).start(
    "--kubeconfig",
    await accountWith(namespace, "reader", rules),
  );
  expect(await work.exited).toBe(1);
  expect(work.stderr).toMatch(
    /^error: Permissions are missing in namespace work-\w+: watch on scheduledjobs; update on scheduledjobs\/status;.*leases.*Role.*\n$/,
  );
});
