import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { onTestFinished } from "vitest";

const ROOT = resolve(__dirname, "../../..");

/** A throwaway app with this package installed, in which to run the built command. */
export function appFolder(files: Record<string, string | Buffer>) {
  const dir = mkdtempSync(join(tmpdir(), "scheduledjobs-app-"));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  mkdirSync(join(dir, "node_modules"));
  symlinkSync(ROOT, join(dir, "node_modules/scheduledjobs"));

  function write(name, content) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), content);
  }
  for (const [name, content] of Object.entries({ "package.json": '{"type":"module"}', ...files })) write(name, content);

  function run(args: string[], { input = "", cwd = dir, nodeOptions = [], variables = {} } = {}) {
    const env = { ...process.env, ...variables, KUBECONFIG: join(dir, "no-kubeconfig") };
    return new Promise<{ code: number | null; stdout: string; stderr: string }>((done) => {
      const command = [...nodeOptions, join(ROOT, "dist/cli/main.js"), ...args];
      const child = execFile(
        process.execPath,
        command,
        { cwd, env, timeout: 50_000, maxBuffer: Infinity },
        (_, stdout, stderr) => done({ code: child.exitCode, stdout, stderr }),
      );
      child.stdin.on("error", () => {}).end(input);
    });
  }
  return { dir, write, run };
}

export const jobYaml = (
  name,
  spec = 'cron: "0 2 * * *"',
  handler = "./jobs.js#run",
) => `apiVersion: scheduledjobs.dev/v1alpha1
kind: ScheduledJob
metadata:
  name: ${name}
spec:
  handler: ${handler}
  ${spec}
`;

export const scheduleModule = (body) => `import { defineSchedule } from "scheduledjobs";
const work = () => {};
export default defineSchedule((schedule) => { ${body} });
`;
