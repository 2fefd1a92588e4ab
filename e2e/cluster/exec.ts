import { spawn, type SpawnOptions } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";

export interface ExecOptions extends Pick<SpawnOptions, "cwd" | "detached" | "env" | "signal" | "uid" | "gid"> {
  input?: string;
  /** Gives the command this terminal, and returns no output. */
  show?: boolean;
}

/** The command's standard output. A failure rejects with all that it printed. */
export async function exec(command: string, args: string[], options: ExecOptions = {}): Promise<string> {
  const { input, show, ...spawnOptions } = options;
  const output = show ? "inherit" : "pipe";
  const child = spawn(command, args, {
    ...spawnOptions,
    stdio: [input === undefined ? "ignore" : "pipe", output, output],
  });
  // A command that ends without reading its input is reported by its exit status.
  child.stdin?.on("error", () => {}).end(input);
  const [stdout, stderr] = await Promise.all([
    child.stdout ? text(child.stdout) : "",
    child.stderr ? text(child.stderr) : "",
    once(child, "close"),
  ]);
  if (child.exitCode === 0) return stdout;
  const message = `${[command, ...args].join(" ")} ended with ${child.exitCode ?? child.signalCode}\n${stderr}${stdout}`;
  throw Object.assign(new Error(message.trimEnd()), { exitCode: child.exitCode, stdout, stderr });
}
