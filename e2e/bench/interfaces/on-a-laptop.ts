// What a developer waits for with no cluster: the commands on files, `dev`, and the testing kit.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createTestScheduler } from "../../../dist/testing/index.js";
import { exec } from "../../cluster/exec.js";
import { until } from "../bench.js";
import { CLI, HANDLERS, writeApp, type App } from "./app.js";
import { atEachSize, type Time } from "./timings.js";

const LOOK_EVERY_MS = 5;
const FILE_COMMANDS = [
  "--help",
  "next @daily",
  "complete -- res",
  "check jobs.yaml",
  "check schedule.js",
  "manifests schedule.js",
  "adopt -f cronjobs.yaml",
];

export function onALaptop(): Promise<void> {
  return atEachSize(async (count, time) => {
    const app = writeApp(count);
    for (const line of FILE_COMMANDS)
      await time(line, () => exec(process.execPath, [CLI, ...line.split(" ")], { cwd: app.dir }));
    await timeDev(app, time);
    await timeKit(app, time);
    app.remove();
  });
}

async function timeDev(app: App, time: Time): Promise<void> {
  const dev = spawn(process.execPath, [CLI, "dev", "jobs.yaml", "--port", "0"], { cwd: app.dir });
  process.on("exit", () => dev.kill());
  let output = "";
  dev.stdout.on("data", (chunk) => (output += chunk));
  const prints = (text: string) =>
    until(() => {
      if (dev.exitCode !== null) throw new Error(`dev has ended:\n${output}`);
      return output.includes(text);
    }, LOOK_EVERY_MS);
  async function runJob(printed: string): Promise<void> {
    output = "";
    dev.stdin.write("digest-1\n");
    await prints(printed);
  }

  await time("dev: until it takes a job's name", () => prints("Type a job's name"), { samples: 1 });
  const env = { ...process.env, SCHEDULEDJOBS_DEV_URL: /SCHEDULEDJOBS_DEV_URL=(\S+)/.exec(output)![1] };
  await time("dev: a typed name, until its handler runs", () => runJob("sent the digest"));
  await time("dev: a saved handler, until the new code runs", async (sample) => {
    output = "";
    app.write("jobs.js", HANDLERS.replace("sent the digest", `edition ${sample}`));
    await prints("reloading");
    await runJob(`edition ${sample}`);
  });
  for (const line of ["list", "logs digest-1"])
    await time(`dev: ${line}`, () => exec(process.execPath, [CLI, ...line.split(" ")], { env }));
  dev.kill();
  await once(dev, "exit");
}

async function timeKit({ dir, manifests }: App, time: Time): Promise<void> {
  const create = () => createTestScheduler(manifests, { app: dir });
  await time("kit: create, and see every job", () => create().advance(0));
  const kit = create();
  await kit.advance(0);
  await time("kit: advance a day", () => kit.advance("1d"));
  await time("kit: runDue, a day later", () => kit.runDue(new Date(kit.now().getTime() + 86_400_000)));
  await time("kit: trigger", () => kit.trigger("digest-1"));
  await time("kit: client.trigger, and wait", () => kit.client.trigger("digest-1", { wait: true }));
  await time("kit: history and status", () => [kit.history("digest-1"), kit.status("digest-1")]);
}
