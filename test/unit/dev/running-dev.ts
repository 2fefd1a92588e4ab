import { spawn } from "node:child_process";
import { once } from "node:events";
import { join, resolve } from "node:path";
import { expect, onTestFinished, vi } from "vitest";
import { appFolder } from "../manifests/app-folder.js";

const CLI = resolve(__dirname, "../../../dist/cli/main.js");

/** `scheduledjobs dev` in a throwaway app, in a process group of its own as a shell would start it. */
export function startDev(files, args, { port = ["--port", "0"], variables = {} } = {}) {
  const app = appFolder(files);
  const env = { ...process.env, ...variables, KUBECONFIG: join(app.dir, "no-kubeconfig") };
  const child = spawn(process.execPath, [CLI, "dev", ...args, ...port], { cwd: app.dir, env, detached: true });
  const exited = once(child, "exit").then(([code, signal]) => code ?? signal);
  let output = "";
  let read = 0;
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (output += chunk));
  // Every process that holds the pipes has ended by then.
  let isClosed = false;
  const closed = once(child, "close").then(() => (isClosed = true));
  onTestFinished(async () => {
    try {
      if (!isClosed) process.kill(-child.pid, "SIGKILL");
    } catch (error) {
      // The group ends a moment before its pipes are seen to close.
      if (error.code !== "ESRCH") throw error;
    }
    await closed;
  });

  const find = (pattern, from) =>
    vi.waitFor(() => pattern.exec(output.slice(from)) ?? expect.fail(`no ${pattern} in:\n${output.slice(from)}`), {
      timeout: 40_000,
      interval: 25,
    });
  const url = async () => new URL((await find(/Dashboard: (\S+)\n/, 0))[1]);
  return {
    child,
    exited,
    closed,
    url,
    write: app.write,
    output: () => output,
    type: (line) => child.stdin.write(`${line}\n`),
    ctrlC: () => process.kill(-child.pid, "SIGINT"),
    /** Waits for output that follows whatever it last matched. */
    async prints(pattern) {
      const match = await find(pattern, read);
      read += match.index + match[0].length;
      return match;
    },
    /** Runs a command in the app's folder, as in a second terminal with the variable that `dev` printed. */
    async command(...args) {
      const [, devUrl] = await find(/SCHEDULEDJOBS_DEV_URL=(\S+)\n/, 0);
      return app.run(args, { variables: { ...variables, SCHEDULEDJOBS_DEV_URL: devUrl } });
    },
    async api(path) {
      const { origin, hash } = await url();
      const headers = { authorization: `Bearer ${hash.replace("#token=", "")}` };
      return (await fetch(`${origin}/api/${path}`, { headers })).json();
    },
  };
}
