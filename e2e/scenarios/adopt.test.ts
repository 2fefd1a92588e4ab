// Every-minute CronJobs move over and back while their runs are going. The verdict comes from the scripts' own record.
import { setTimeout as sleep } from "node:timers/promises";
import { test } from "vitest";
import { Api } from "../../src/kube/client/api.js";
import { connect } from "../../src/kube/client/connection.js";
import { undo } from "../../src/cli/adopt/hand-back.js";
import { adopt } from "../../src/cli/adopt/hand-over.js";
import { api, kubeconfig } from "../../test/support/cluster.js";
import { SCHEDULER_IMAGE } from "../images/build.js";
import { cronJob, shell } from "../support/cron-jobs.js";
import { useRelease } from "../support/release.js";
import { until } from "../support/wait.js";

const { namespace, jobs, witness, witnessUrl, cli } = useRelease("adopt", { replicas: 1, image: SCHEDULER_IMAGE });

const MINUTE = 60_000;
/** The controller names each Job after its minute, and so its Pod too. */
const minuteOf = ({ scheduledAt, pod }) =>
  scheduledAt ? Date.parse(scheduledAt) / MINUTE : Number(pod.split("-").at(-2));

/** Does the move until so many of its writes have been made, and then no more, like a command that is killed there. */
async function killedAfter(writes: number, move, name: string) {
  const cut = new Api(await connect({ kubeconfig, namespace: namespace.name }));
  const send = cut.send.bind(cut);
  await new Promise((killed, failed) => {
    cut.send = async (method, path, call) => {
      const answer = await send(method, path, call);
      const isWrite = method !== "GET" && !call?.query?.dryRun && path.includes("/namespaces/");
      return isWrite && --writes === 0 ? new Promise(killed) : answer;
    };
    move(cut, name, { waiting() {} }).then(() => failed(new Error(`it ended with ${writes} writes to go`)), failed);
  });
}

// Under Forbid, the first run is held past the next minute, which the CronJob then still owes. That takes two more steps.
test.concurrent.for([
  ["whole", "Allow", 0, 0],
  ["first", "Allow", 1, 1],
  ["second", "Forbid", 2, 2],
  ["third", "Forbid", 3, 3],
] as const)(
  "%s: under %s, killed after step %i of adopt and step %i of undo",
  async ([name, concurrencyPolicy, adoptStep, undoStep], { expect }) => {
    const gate = (event) => api.create(namespace.path("pods", "witness:8080", "proxy", `${name}-gate`), { event });
    const starts = (count) =>
      until(async () => expect((await witness.events(name, "start")).length).toBeGreaterThanOrEqual(count));
    const container = shell("tell start; while gated; do sleep 1; done; tell end", {
      NAME: name,
      WITNESS: witnessUrl(),
    });
    await gate("close");
    await api.create(namespace.path("cronjobs"), cronJob(name, { containers: [container] }, { concurrencyPolicy }));
    await starts(1);
    const first = minuteOf((await witness.events(name))[0]);
    if (concurrencyPolicy === "Forbid") await sleep((first + 1) * MINUTE + 2000 - Date.now());

    if (adoptStep) await killedAfter(adoptStep, adopt, name);
    expect(await cli("adopt", name)).toMatch(/adopted/);
    await gate("open");
    await until(async () => expect((await jobs.status(name)).lastSuccess).toBeDefined());
    await gate("close");
    await starts(3);

    const handedBack = (async () => {
      if (undoStep) await killedAfter(undoStep, undo, name);
      return cli("adopt", "--undo", name);
    })();
    await until(async () => expect((await jobs.get(name)).spec.suspend).toBe(true));
    await gate("open");
    expect(await handedBack).toContain("handed back");
    await until(async () => expect((await witness.events(name, "end")).length).toBeGreaterThanOrEqual(4));
    await api.delete(namespace.path("cronjobs", name));

    const record = (await witness.events(name)).slice(0, 8);
    expect(
      record.map((each) => `${each.event} ${minuteOf(each) - first} by ${each.scheduledAt ? "us" : "it"}`),
    ).toEqual(["0 by it", "1 by us", "2 by us", "3 by it"].flatMap((run) => [`start ${run}`, `end ${run}`]));
    expect(await jobs.names()).not.toContain(name);
  },
);
