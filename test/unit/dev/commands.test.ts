// The commands, in a terminal that has the variable that `dev` printed.
import { once } from "node:events";
import { createServer } from "node:http";
import { expect, it, onTestFinished } from "vitest";
import { appFolder, jobYaml, scheduleModule } from "../manifests/app-folder.js";
import { startDev } from "./running-dev.js";

const HANDLERS = `import { setTimeout as sleep } from "node:timers/promises";
export function run({ trigger }) {
  if (trigger !== "Replay") throw new Error("the warehouse is down");
}
export async function count({ log }) {
  for (const word of ["one", "two", "three"]) await sleep(1500, log.info(word));
}`;
const ONCE = "manual: true\n  retry: { maxAttempts: 1 }";

async function runningDev() {
  const counting = jobYaml("count", ONCE, "./jobs.js#count").replace("metadata:", "metadata:\n  labels: { team: a }");
  const dev = startDev({ "jobs.js": HANDLERS, "jobs.yaml": `${jobYaml("report", ONCE)}---\n${counting}` }, [
    "jobs.yaml",
  ]);
  await dev.prints(/Type a job's name/);
  return dev;
}

it("a repair can be rehearsed, and each command says that it acts in dev", async () => {
  const dev = await runningDev();
  const json = async (...args) => JSON.parse((await dev.command(...args, "-o", "json")).stdout);
  const triggered = await dev.command("trigger", "report", "--wait", "-n", "shop");
  expect(triggered).toMatchObject({ code: 1, stdout: expect.stringContaining("the warehouse is down") });
  expect(triggered.stderr).toMatch(/^In scheduledjobs dev at http:\/\/127\.0\.0\.1:\d+:\n/);
  expect((await dev.command("logs", "report")).stdout).toContain("the warehouse is down");
  expect((await dev.command("replay", "report", "--failed", "--wait")).stdout).toContain("repaired 1 failure");
  expect((await json("history", "report")).map(({ status }) => status).sort()).toEqual(["Failed", "Succeeded"]);

  await dev.command("suspend", "count", "--reason", "rehearsal");
  expect(await json("list", "-A", "-l", "team=a")).toMatchObject([
    { name: "count", suspension: { reason: "rehearsal" } },
  ]);
  expect((await dev.command("list", "-l", "team in (")).stderr).toMatch(/error: (?!.*does not answer)/);
});

it("logs -f prints each line of a run once", async () => {
  const dev = await runningDev();
  await dev.command("trigger", "count");
  const { stdout } = await dev.command("logs", "count", "-f");
  expect(stdout.match(/\b(one|two|three)$/gm)).toEqual(["one", "two", "three"]);
});

/** An app whose kubeconfig leads to a server that has no jobs, and whose `dev` has ended. */
async function appWithCluster() {
  const asked = [];
  const server = createServer((request, response) => {
    asked.push(request.url);
    response.end(JSON.stringify({ metadata: {}, items: [] }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  const ended = createServer();
  await once(ended.listen(0, "127.0.0.1"), "listening");
  const variables = { SCHEDULEDJOBS_DEV_URL: `http://127.0.0.1:${ended.address().port}/token` };
  await once(ended.close(), "close");
  const kubeconfig = JSON.stringify({
    "current-context": "real",
    contexts: [{ name: "real", context: { cluster: "real" } }],
    clusters: [{ name: "real", cluster: { server: `http://127.0.0.1:${server.address().port}` } }],
  });
  // This is the file that appFolder names in KUBECONFIG.
  const app = appFolder({ "no-kubeconfig": kubeconfig, "schedule.js": scheduleModule("") });
  return { asked, run: (line) => app.run(line.split(" "), { variables }) };
}

it.each(["list --context real", "list --kubeconfig no-kubeconfig", "adopt --all --context real"])(
  "%s goes to the cluster",
  async (line) => {
    const { asked, run } = await appWithCluster();
    expect([(await run(line)).code, asked.length]).toEqual([0, 1]);
  },
);

it.each([
  ["list", "does not answer"],
  ["adopt --all", "adopt needs a cluster"],
  ["apply schedule.js", "apply needs a cluster"],
  ["check schedule.js --crd", "check --crd needs a cluster"],
  ["check --scheduler shop", "check --scheduler needs a cluster"],
  ["dashboard --port 0", "dashboard needs a cluster"],
  ["work --port 0", "work needs a cluster"],
  ["run-due", "run-due needs a cluster"],
])("%s does not fall back on the cluster", async (line, refusal) => {
  const { asked, run } = await appWithCluster();
  const { code, stderr } = await run(line);
  expect([code, stderr, asked]).toEqual([1, expect.stringContaining(refusal), []]);
});
