// The package as users get it: installed into another folder, running the examples of the docs.
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { build } from "esbuild";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { exec } from "../../e2e/cluster/exec.js";
import { cluster, eventually, kubeconfig, useNamespace } from "../support/cluster.js";
import { folderWith } from "../support/folder.js";
import { jobsIn } from "../support/jobs.js";
import { startNode } from "../support/scheduler.js";

const namespace = useNamespace("package");
const jobs = jobsIn(namespace);
const root = mkdtempSync(join(tmpdir(), "scheduledjobs-package-"));
const folder = (source) => join(root, source);
afterAll(() => rmSync(root, { recursive: true }));

/** The code blocks that start with a file name. */
const examples = ["README.md", "docs/handlers.md", "docs/reference/library.md"].map((page) => [
  page,
  [...readFileSync(page, "utf8").matchAll(/^```js\n(\/\/ (\S+\.js)\n.*?)^```/gms)],
]);

async function install(source, specifier) {
  mkdirSync(join(folder(source), "readme"), { recursive: true });
  writeFileSync(join(folder(source), "package.json"), '{ "type": "module" }');
  for (const [page, blocks] of examples) {
    for (const [, code, name] of blocks)
      writeFileSync(join(folder(source), page === "README.md" ? "readme" : "", name), code);
  }
  await cluster.outside(["npm", "install", "--prefix", folder(source), "--prefer-offline", specifier]);
}

let tarball;
beforeAll(async () => {
  const packed = await cluster.outside(["npm", "pack", "--ignore-scripts", "--pack-destination", root]);
  tarball = join(root, packed.trim().split("\n").at(-1));
  await Promise.all([install("tarball", tarball), install("git", `git+${pathToFileURL(resolve("."))}`)]);
}, 400_000);

it.each(["tarball", "git"])("from a %s, it runs work and carries its chart and CRD", async (source) => {
  for (const file of [
    "charts/scheduledjobs/Chart.yaml",
    "charts/scheduledjobs/crds",
    "crds/scheduledjobs.yaml",
    "deploy/cluster.yaml",
    "deploy/operator-policy.yaml",
    "deploy/Dockerfile",
    "schemas/scheduledjob.json",
  ]) {
    expect(existsSync(join(folder(source), "node_modules/scheduledjobs", file)), file).toBe(true);
  }
  await jobs.create(source, { interval: 1, handler: "./readme/jobs.js#snapshotMetrics", scheduler: source });
  const flags = ["-n", namespace.name, "--app", folder(source), "--scheduler", source, "--port", "0"];
  startNode([join(folder(source), "node_modules/.bin/scheduledjobs"), "work", ...flags]);
  await jobs.reaches(source, { lastSuccess: {} });
});

it("under Yarn Plug'n'Play, it runs work", async ({ onTestFinished }) => {
  const cwd = folder("yarn");
  mkdirSync(cwd);
  const dependencies = { scheduledjobs: `file:${tarball}` };
  writeFileSync(join(cwd, "package.json"), JSON.stringify({ type: "module", dependencies }));
  writeFileSync(join(cwd, "jobs.js"), 'import "scheduledjobs"; export default () => {};');
  const yarn = resolve("node_modules/@yarnpkg/cli-dist/bin/yarn.js");
  const registry = (await exec("npm", ["config", "get", "registry"])).trim();
  const settings = {
    npmRegistryServer: registry,
    unsafeHttpWhitelist: [new URL(registry).hostname],
    globalFolder: join(cwd, ".global"),
    enableTelemetry: false,
    enableImmutableInstalls: false,
    npmMinimalAgeGate: 0,
  };
  writeFileSync(join(cwd, ".yarnrc.yml"), JSON.stringify(settings));
  await cluster.outside([process.execPath, yarn, "--cwd", cwd, "install"]);

  await jobs.create("yarn", { interval: 1, handler: "./jobs.js", scheduler: "yarn" });
  const main = (await exec(process.execPath, [yarn, "bin", "scheduledjobs"], { cwd })).trim();
  const flags = ["-n", namespace.name, "--scheduler", "yarn", "--port", "0", "--import", "scheduledjobs"];
  const work = startNode(
    ["-r", "./.pnp.cjs", "--loader", "./.pnp.loader.mjs", main, "work", ...flags],
    { cwd },
    onTestFinished,
  );
  await work.awaitLog("leading");
  await jobs.reaches("yarn", { lastSuccess: {} });
}, 300_000);

it("in a minified esbuild bundle, startScheduler runs jobs and serves its port", async ({ onTestFinished }) => {
  const options = JSON.stringify({ port: 0, namespace: namespace.name, scheduler: "bundle" });
  const contents = `require("scheduledjobs").startScheduler(${options})`;
  const cwd = folderWith({ "jobs.js": "module.exports = () => {}" }, [], onTestFinished);
  const stdin = { contents, resolveDir: folder("tarball") };
  await build({
    stdin,
    bundle: true,
    minify: true,
    keepNames: true,
    platform: "node",
    outfile: join(cwd, "server.js"),
  });
  await jobs.create("bundle", { interval: 1, handler: "./jobs.js", scheduler: "bundle" });
  const { port } = await startNode(["server.js"], { cwd }, onTestFinished).awaitLog("started");
  await jobs.reaches("bundle", { lastSuccess: {} });
  expect(await (await fetch(`http://127.0.0.1:${port}/metrics`)).text()).toContain("scheduledjobs_leader");
});

describe("in the app", () => {
  const cwd = folder("tarball");
  const config = join(cwd, "kubeconfig");
  const node = (...args) => exec(process.execPath, args, { cwd, env: { ...process.env, KUBECONFIG: config } });
  const cli = (...args) => node("node_modules/.bin/scheduledjobs", ...args);

  it("the guide's schedule passes check and its tests", async () => {
    expect(await cli("check", "schedule.js", "--import", "./boot.js")).toMatch(
      /charge.*database-backup.*2 jobs checked/s,
    );
    const vitest = resolve("node_modules/vitest/vitest.mjs");
    const report = JSON.parse(await node(vitest, "run", "--reporter=json", "--testTimeout=100000"));
    expect(report).toMatchObject({ numPassedTests: 3, numFailedTests: 0 });
  });

  it("the reference's server.js and run-due.js run that schedule", async ({ onTestFinished }) => {
    writeFileSync(config, readFileSync(kubeconfig));
    await exec("kubectl", [
      "--kubeconfig",
      config,
      "config",
      "set-context",
      "--current",
      "--namespace",
      namespace.name,
    ]);
    await cli("apply", "schedule.js", "--prune");
    expect(await node("run-due.js")).toMatch(/^\d due: \d dispatched, \d skipped$/m);

    const server = startNode(["server.js"], { cwd, env: { KUBECONFIG: config } }, onTestFinished);
    await server.awaitLog("leading");
    await jobs.request("charge");
    await eventually(() => expect(server.logged("charged")).toContainEqual(expect.objectContaining({ customer: 7 })));
    server.kill("SIGTERM");
    expect(await server.exited).toBe(0);
  });

  it("the optional Kubernetes client is not installed, and the types below do without it", () => {
    expect(existsSync(join(cwd, "node_modules/@kubernetes"))).toBe(false);
  });

  it("require and import give the same library", async () => {
    const script = `const cjs = require("scheduledjobs"); require("scheduledjobs/testing");
      import("scheduledjobs").then((esm) => console.log(Object.keys(cjs).filter((name) => esm[name] === cjs[name]).sort().join()))`;
    expect(await node("--input-type=commonjs", "-e", script)).toBe(
      "InvalidJobError,PermanentError,createClient,defineSchedule,runDue,startScheduler,toJobName\n",
    );
  });

  it.each([
    ["types.mts", "nodenext"],
    ["types.cts", "node16"],
    ["types.ts", "commonjs"],
  ])("its types resolve in %s with module %s", async (file, module) => {
    writeFileSync(
      join(cwd, file),
      `import { defineSchedule, type JobContext } from "scheduledjobs";
      import { createTestScheduler } from "scheduledjobs/testing";
      class Report { constructor(readonly db: Date) {} handle({ args }: JobContext<{ id: number }>) { return args.id.toFixed(); } }
      const schedule = defineSchedule((schedule) => {
        schedule.job(Report).daily();
        // @ts-expect-error: not a policy
        schedule.call(({ defer }) => defer("5m")).catchUp("Some");
      });
      createTestScheduler(schedule, { resolve: (Class) => new Class() }).history()[0].status satisfies string;`,
    );
    const flags = ["--noEmit", "--strict", "--esModuleInterop", "--target", "es2022", "--module", module];
    expect(await node(resolve("node_modules/typescript/bin/tsc"), ...flags, file)).toBe("");
  });
});
