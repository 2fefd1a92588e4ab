// The built package with the loaders, bundlers, test runners and frameworks that apps bring.
import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { build } from "esbuild";
import { describe, it } from "vitest";
import webpack from "webpack";
import { exec } from "../../../e2e/cluster/exec.js";
import { example, folderWith } from "../../support/folder.js";

const CLI = resolve("dist/cli/main.js");
const manifest = (handler) => ({
  apiVersion: "scheduledjobs.dev/v1alpha1",
  kind: "ScheduledJob",
  metadata: { name: "job" },
  spec: { cron: "@daily", handler },
});
const node = (cwd, ...args) => exec(process.execPath, args, { cwd });
const check = (cwd, handler, ...flags) =>
  exec(process.execPath, [CLI, "check", "-", ...flags], { cwd, input: JSON.stringify(manifest(handler)) });
const PASSED = "1 job checked";

describe.concurrent("toolchains", () => {
  it("check refuses a script without running it", async ({ expect, onTestFinished }) => {
    const cwd = folderWith({ "purge.js": "require('fs').writeFileSync('ran', '')" }, [], onTestFinished);
    await expect(check(cwd, "./purge.js")).rejects.toThrow(/exports nothing, so it was not run.*job with a command/);
    await expect(node(cwd, CLI, "check", "purge.js")).rejects.toThrow(/exports nothing/);
    expect(existsSync(join(cwd, "ran"))).toBe(false);
  });

  it("--import takes what node --import takes, and what require would", async ({ expect, onTestFinished }) => {
    const files = {
      "package.json": '{ "imports": { "#boot": "./boot.js" } }',
      "boot.js": "",
      "job.ts": "export default (): number => 1",
      "job.js": "module.exports = () => {}",
      "node_modules/old/register.js": "",
      "node_modules/broken/index.js": "require('absent')",
    };
    const cwd = folderWith(files, ["jiti"], onTestFinished);
    expect(await check(cwd, "./job.ts", "--import", "jiti/register")).toContain(PASSED);
    const others = ["#boot", `file://${cwd}/boot.js`, "data:text/javascript,", "node:os", "./boot", "old/register"];
    expect(await check(cwd, "./job.js", ...others.flatMap((each) => ["--import", each]))).toContain(PASSED);
    await expect(check(cwd, "./job.js", "--import", "absent")).rejects.toThrow("neither a file nor a package");
    await expect(check(cwd, "./job.js", "--import", "broken")).rejects.toThrow(
      "failed: Error: Cannot find module 'absent'",
    );
  });

  it("an esbuild ES module bundle loads after the fix that its error gives", async ({ expect, onTestFinished }) => {
    const source =
      'import { PermanentError } from "scheduledjobs"; export const run = () => { throw new PermanentError("x") }';
    const cwd = folderWith({ "job.js": source }, ["scheduledjobs"], onTestFinished);
    const options = {
      absWorkingDir: cwd,
      entryPoints: ["job.js"],
      bundle: true,
      platform: "node",
      format: "esm",
      outfile: "out.mjs",
    };
    await build(options);
    const { stderr } = await check(cwd, "./out.mjs#run").catch((error) => error);
    await build({ ...options, banner: { js: /--banner:js="(.*?)"/.exec(stderr)[1] } });
    expect(await check(cwd, "./out.mjs#run")).toContain(PASSED);
  });

  it("a webpack bundle with a top-level await loads", async ({ expect, onTestFinished }) => {
    const cwd = folderWith(
      { "job.mjs": "await 0; export const run = () => {}; export default run" },
      [],
      onTestFinished,
    );
    const output = { path: cwd, filename: "out.js", library: { type: "commonjs2" } };
    await promisify(webpack)({ context: cwd, entry: "./job.mjs", target: "node", mode: "production", output });
    for (const handler of ["./out.js#run", "./out.js"]) expect(await check(cwd, handler)).toContain(PASSED);
  });

  it("the testing kit works under plain Jest, with manifests, mocks and fake timers", async ({
    expect,
    onTestFinished,
  }) => {
    const files = {
      "package.json": '{ "jest": { "transformIgnorePatterns": ["/node_modules/", "/dist/"] } }',
      "mail.js": "exports.send = () => { throw new Error('real') }",
      "job.js": "exports.run = () => require('./mail').send()",
      "job.test.js": `jest.mock("./mail");
        jest.useFakeTimers();
        test("runs", async () => {
          const scheduler = require("scheduledjobs/testing").createTestScheduler([${JSON.stringify(manifest("./job.js#run"))}]);
          await scheduler.advance("3d");
          expect(scheduler.history().map(({ status }) => status)).toEqual(Array(3).fill("Succeeded"));
          expect(require("./mail").send).toHaveBeenCalledTimes(3);
        });`,
    };
    const cwd = folderWith(files, ["scheduledjobs"], onTestFinished);
    const report = await node(cwd, resolve("node_modules/jest/bin/jest.js"), "--json", "--no-cache");
    expect(JSON.parse(report)).toMatchObject({ numPassedTests: 1 });
  });

  it("the NestJS recipe injects a handler's dependencies, and starts no timer", async ({ expect, onTestFinished }) => {
    const files = {
      "boot.ts": example("docs/reference/hooks.md", "boot.ts"),
      "app.module.ts": `import { Injectable, Module } from "@nestjs/common";
        import { Cron, Interval, ScheduleModule, Timeout } from "@nestjs/schedule";
        @Injectable() class Tasks {
          @Cron("* * * * * *") cron() { console.log("timer fired"); }
          @Interval(10) interval() { console.log("timer fired"); }
          @Timeout(0) timeout() { console.log("timer fired"); }
          onModuleDestroy() { console.log("closed"); }
        }
        @Injectable() export class Report {
          constructor(private readonly tasks: Tasks) {}
          async handle() {
            await new Promise((resolve) => setTimeout(resolve, 1500));
            console.log("injected", this.tasks.constructor.name);
          }
        }
        @Module({ imports: [ScheduleModule.forRoot()], providers: [Tasks, Report] }) export class AppModule {}`,
    };
    const cwd = folderWith(files, ["scheduledjobs", "@nestjs", "@types/node"], onTestFinished);
    const flags =
      "--strict --skipLibCheck --experimentalDecorators --emitDecoratorMetadata --module nodenext --outDir dist";
    await node(cwd, resolve("node_modules/typescript/bin/tsc"), ...flags.split(" "), "boot.ts");
    const script = `const boot = require("./dist/boot.js");
      const scheduler = require("scheduledjobs/testing").createTestScheduler([${JSON.stringify(manifest("./dist/app.module.js#Report"))}], boot);
      scheduler.trigger("job").then(boot.teardown);`;
    const output = await node(cwd, "-e", script);
    expect(output).toMatch(/injected Tasks\nclosed/);
    expect(output).not.toContain("timer fired");
  }, 120_000);
});
