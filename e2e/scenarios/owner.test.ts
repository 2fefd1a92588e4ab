// The owner of an adopted CronJob stops and starts it with their own tools, with real Pods. The verdict comes from the
// scripts' own record.
import { setTimeout as sleep } from "node:timers/promises";
import { test } from "vitest";
import { stringify } from "yaml";
import { api, helm, kubectl } from "../../test/support/cluster.js";
import { folderWith } from "../../test/support/folder.js";
import { exec } from "../cluster/exec.js";
import { SCHEDULER_IMAGE } from "../images/build.js";
import { cronJob, shell } from "../support/cron-jobs.js";
import { useRelease } from "../support/release.js";
import { until } from "../support/wait.js";

const { namespace, jobs, witness, witnessUrl, cli } = useRelease("owner", { replicas: 1, image: SCHEDULER_IMAGE });

const MINUTE = 60_000;
const TIME_TO_STOP_MS = 15_000;
const here = ["-n", namespace.name];
/** The controller names each Job after its minute, and so its Pod too. */
const minuteOf = ({ scheduledAt, pod }) =>
  scheduledAt ? Date.parse(scheduledAt) / MINUTE : Number(pod.split("-").at(-2));

/** An app with one CronJob, which is due every minute. */
function appNamed(name, expect) {
  const container = shell("tell start", { NAME: name, WITNESS: witnessUrl() });
  const record = async () =>
    (await witness.events(name)).map((each) => `${minuteOf(each)} by ${each.scheduledAt ? "us" : "it"}`);
  return {
    manifest: (spec = {}) => ({
      apiVersion: "batch/v1",
      kind: "CronJob",
      ...cronJob(name, { containers: [container] }, spec),
    }),
    record,
    isStopped: () => jobs.reaches(name, { cronJob: { suspended: true } }),
    /** Waits until the next occurrence is well past, and gives its minute. */
    async passOccurrence() {
      const minute = Math.floor(Date.now() / MINUTE) + 1;
      await sleep(minute * MINUTE + 8000 - Date.now());
      return minute;
    },
    hasRun: (run) => until(async () => expect(await record()).toContain(run)),
    /**
     * If an occurrence is near, lets it run first. A stop that straddled it would make two fall in the pause, and only
     * the later one would run.
     */
    async leaveTimeToStop() {
      while (Date.now() % MINUTE > MINUTE - TIME_TO_STOP_MS) await this.hasRun(`${await this.passOccurrence()} by us`);
    },
    /** Stops the CronJob, and checks that each minute from the first to the last has run once. */
    async assertEachRanOnce() {
      await api.delete(namespace.path("cronjobs", name));
      const minutes = (await record()).map((run) => parseInt(run)).sort();
      expect(minutes).toEqual(minutes.map((_, index) => minutes[0] + index));
    },
  };
}

test.concurrent.for([
  ["helm", ["--force-replace", "--server-side=false"]],
  ["helm3", ["--force"]],
] as const)(
  "with %s, whichever has the work, through a rollback, a forced upgrade and --undo",
  { timeout: 10 * MINUTE },
  async ([name, force], { expect, onTestFinished }) => {
    const app = appNamed(name, expect);
    const template = stringify(app.manifest({ suspend: "PAUSED" })).replace("PAUSED", "{{ .Values.paused }}");
    const files = { "Chart.yaml": "{ apiVersion: v2, name: app, version: 1.0.0 }", "templates/job.yaml": template };
    const chart = folderWith(files, [], onTestFinished);
    const run = (...args) => helm([...args, ...here], {}, name);
    const deploy = (paused, ...flags) =>
      run("upgrade", "--install", name, chart, "--set", `paused=${paused}`, ...flags);

    // The chart states suspend: false, and needs no change.
    await deploy(false);
    expect(await cli("adopt", name)).toContain(`cronjob/${name} adopted`);
    await deploy(true);
    await app.isStopped();
    const first = await app.passOccurrence();
    expect((await app.record()).filter((each) => each.startsWith(`${first}`))).toEqual([]);
    await run("rollback", name, "1");
    await app.hasRun(`${first} by us`);

    // A forced upgrade drops the handover, so this stop and this start are Kubernetes' to obey.
    await app.leaveTimeToStop();
    await deploy(true, ...force);
    await jobs.reaches(name, { error: expect.stringContaining("Nothing runs the CronJob") });
    const second = await app.passOccurrence();
    expect((await app.record()).filter((each) => each.startsWith(`${second}`))).toEqual([]);
    await deploy(false);
    await app.hasRun(`${second} by it`);
    expect(await cli("list")).toMatch(new RegExp(`^${name} .*by its CronJob.*runs this work itself`, "m"));

    expect(await cli("adopt", name)).toContain(`cronjob/${name} adopted`);
    const third = await app.passOccurrence();
    await app.hasRun(`${third} by us`);
    await cli("adopt", "--undo", name);
    await app.hasRun(`${await app.passOccurrence()} by it`);
    await app.assertEachRanOnce();
  },
);

test.concurrent(
  "with an overlay over what adopt -f made of the base, and with kubectl",
  async ({ expect, onTestFinished }) => {
    const app = appNamed("overlaid", expect);
    const base = await exec(process.execPath, ["dist/cli/main.js", "adopt", "-f", "-"], {
      input: stringify(app.manifest()),
    });
    const patch = stringify({
      apiVersion: "batch/v1",
      kind: "CronJob",
      metadata: { name: "overlaid" },
      spec: { suspend: true },
    });
    const folder = folderWith(
      {
        "base/cronjob.yaml": base,
        "base/kustomization.yaml": "resources: [cronjob.yaml]",
        "staging/kustomization.yaml": stringify({ resources: ["../base"], patches: [{ patch }] }),
      },
      [],
      onTestFinished,
    );
    const setSuspend = (suspend) =>
      kubectl(["patch", "cronjob", "overlaid", ...here, "-p", JSON.stringify({ spec: { suspend } })]);

    await kubectl(["apply", ...here, "-k", `${folder}/staging`]);
    await app.isStopped();
    const first = await app.passOccurrence();
    expect(await app.record()).toEqual([]);
    await kubectl(["apply", ...here, "-k", `${folder}/base`]);
    await app.hasRun(`${first} by us`);

    await app.leaveTimeToStop();
    await setSuspend(true);
    await app.isStopped();
    const second = await app.passOccurrence();
    expect(await app.record()).not.toContain(`${second} by us`);
    await setSuspend(false);
    await app.hasRun(`${second} by us`);
    expect((await app.record()).filter((each) => each.endsWith("by it"))).toEqual([]);
    await app.assertEachRanOnce();
  },
);
