// A deploy between version 0.2.0 and this one in the middle of a burst, in which the old leader crashes as it drains.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { exec } from "../../e2e/cluster/exec.js";
import { api, eventually, kubeconfig, kubectl, useNamespace } from "../support/cluster.js";
import { releasedPackage } from "../support/released.js";
import { CLI, ownScheduler, startWork } from "../support/scheduler.js";

const RELEASED = join(releasedPackage("0.2.0"), "dist/cli/main.js");
const COUNT = 50;
const LIMIT = 8;
const PATIENT = { timeout: 200_000, interval: 1000 };

async function deployInBurst(namespace, from, to, finished) {
  const jobs = ownScheduler(namespace, finished);
  const start = (cli) => startWork(namespace, ["--scheduler", jobs.scheduler], finished, {}, cli);
  const leader = start(from);
  await leader.awaitLog("leading");
  const standby = start(to);
  await standby.awaitLog("started");
  const startAt = new Date(Date.now() + 25_000).toISOString().slice(0, 19) + "Z";
  const spec = { interval: 45, startAt, catchUp: "All", timeout: 10, args: { ms: 700 }, concurrency: { limit: LIMIT } };
  for (let index = 0; index < COUNT; index++) await jobs.create(`job-${index}`, "nap", spec);

  const list = () => api.list(namespace.path("scheduledjobs"));
  const dueAt = await eventually(async () => {
    const times = (await list()).map(
      ({ status }) => status.reservation?.scheduledAt ?? (status.attempt?.reservation && status.attempt.startedAt),
    );
    expect(times).toEqual(Array(COUNT).fill(times[0]));
    expect(Date.parse(times[0])).toBeGreaterThan(Date.now());
    return Date.parse(times[0]);
  }, PATIENT);
  const lines = (replica, msg) => replica.logged(msg).filter(({ scheduledAt }) => Date.parse(scheduledAt) === dueAt);
  await eventually(() => expect(lines(leader, "began").length).toBeGreaterThan(LIMIT), { ...PATIENT, interval: 10 });
  leader.kill("SIGTERM");
  await standby.awaitLog("leading");
  leader.kill();
  await leader.exited;
  const diedAt = Date.now();

  async function expectEachToHaveRunAlone() {
    await eventually(async () => {
      for (const { status } of await list())
        expect(Date.parse(status.lastSuccess?.scheduledAt)).toBeGreaterThanOrEqual(dueAt);
    }, PATIENT);
    const returned = [leader, standby].flatMap((replica) => lines(replica, "returned"));
    expect(new Set(returned.map(({ job }) => job)).size).toBe(COUNT);
    const repeats = lines(standby, "began").filter(({ job }) =>
      lines(leader, "began").some((each) => each.job === job),
    );
    const lastLine = Date.parse(leader.lines.at(-1).time);
    expect(repeats.filter(({ time }) => Date.parse(time) < Math.min(diedAt, lastLine))).toEqual([]);
    expect(new Set(lines(standby, "began").map(({ job }) => job)).size).toBe(lines(standby, "began").length);
    return repeats;
  }
  return { list, standby, expectEachToHaveRunAlone };
}

const [upgraded, rolledBack] = ["upgraded", "rolled-back"].map((name) => useNamespace(name));

it.concurrent(
  "an upgrade loses and overlaps nothing, and repeats no more than the limit",
  async ({ onTestFinished }) => {
    const { expectEachToHaveRunAlone } = await deployInBurst(upgraded, RELEASED, CLI, onTestFinished);
    expect((await expectEachToHaveRunAlone()).length).toBeLessThanOrEqual(LIMIT);
  },
  400_000,
);

it.concurrent(
  "a rollback loses and overlaps nothing, and a job that is left reserved is freed by the changelog's command, or by time",
  async ({ onTestFinished }) => {
    const { list, standby, expectEachToHaveRunAlone } = await deployInBurst(rolledBack, CLI, RELEASED, onTestFinished);
    await eventually(() => expect(JSON.stringify(standby.lines)).toContain("a newer scheduler has reserved"));
    const [kept, ...others] = (await list()).filter(({ status }) => status.reservation);
    const table = await exec(process.execPath, [CLI, "list", "--kubeconfig", kubeconfig, "-n", rolledBack.name]);
    expect(table).toMatch(new RegExp(`^${kept.metadata.name} .* Due .* due \\d`, "m"));
    const [, patch] = /--subresource status --type merge -p '(.*)'/.exec(readFileSync("CHANGELOG.md", "utf8"));
    const names = others.map(({ metadata }) => metadata.name);
    const flags = ["--subresource", "status", "--type", "merge", "-p", patch];
    await kubectl(["patch", "scheduledjobs", ...names, "-n", rolledBack.name, ...flags]);

    await expectEachToHaveRunAlone();
    const [began] = standby.logged("began").filter(({ job }) => job === kept.metadata.name);
    expect(Date.parse(began.time)).toBeGreaterThan(Date.parse(kept.status.reservation.until));
  },
  400_000,
);
