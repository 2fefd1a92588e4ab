// How the leader finds a handler's checkpoints in a Pod's log, against a stand-in for the kubelet.
import { expect, it, onTestFinished, vi } from "vitest";
import { OWNER_LABEL } from "../../../src/kube/jobs/job-manifest.js";
import { JOB_UID_LABEL } from "../../../src/kube/jobs/job-report.js";
import { ClusterKubeJobStore } from "../../../src/kube/jobs/kube-job-store.js";
import { createWorld, takes } from "../../support/world.js";
import { list, serve } from "./scripted-server.js";

const START = Date.parse("2027-01-04T15:00:00Z");
const notesLine = (checkpoint) =>
  JSON.stringify({ level: "info", time: new Date(START), podCheckpoint: [checkpoint], msg: "progress" });

/** A running Pod. As the kubelet does, its log takes the tail first, and then keeps the oldest `limitBytes` of that. */
async function runningPod() {
  const log = [];
  const sentBytes = [];
  function readLog({ tailLines, limitBytes, sinceTime, timestamps }) {
    const text = log
      .slice(-(tailLines ?? log.length))
      .filter(({ time }) => !sinceTime || time >= Date.parse(sinceTime))
      .map(({ time, line }) => `${timestamps ? new Date(time).toISOString().replace("Z", "000000Z ") : ""}${line}\n`)
      .join("")
      .slice(0, limitBytes);
    sentBytes.push(text.length);
    return { text };
  }
  const labels = { [OWNER_LABEL]: "owner", [JOB_UID_LABEL]: "job" };
  const object = (uid) => ({
    metadata: { name: uid, namespace: "n", uid, resourceVersion: "1", labels },
    spec: { containers: [], template: { spec: { containers: [] } } },
    status: {},
  });
  const { api, requests } = await serve({
    answerTo({ pathname, searchParams }) {
      if (pathname.endsWith("/log")) return readLog(Object.fromEntries(searchParams));
      return !searchParams.has("watch") && list("1", [object(pathname.endsWith("pods") ? "pod" : "job")]);
    },
  });
  const store = new ClusterKubeJobStore(api, "default", () => {});
  onTestFinished(store.watch(() => {}));
  await vi.waitFor(() => expect(requests.filter(({ watch }) => watch)).toHaveLength(2), { timeout: 10_000 });
  const cursor = {};
  return {
    sentBytes,
    cursor,
    print: (seconds, lines) => lines.forEach((line) => log.push({ time: START + seconds * 1000, line })),
    look: async () => (await store.notesOf("owner", "job", cursor))?.checkpoint,
  };
}

const noise = (count, length) => Array(count).fill("x".repeat(length));

it.each([
  ["after many long lines", [notesLine(1), ...noise(900, 2000), notesLine(2)]],
  ["before many short lines", [notesLine(2), ...noise(50_000, 10)]],
  ["between lines of 5 MB", [...noise(1, 5e6), notesLine(2), ...noise(1, 5e6)]],
  ["after output that ended with no line break", [`....${notesLine(2)}`]],
  ["at the end of a line of 5 MB", [noise(1, 5e6) + notesLine(2)]],
  ["before a line that only looks like one", [notesLine(2), notesLine(3).replace("[3]", "[3")]],
])("finds the latest checkpoint %s", async (_where, lines) => {
  const pod = await runningPod();
  pod.print(0, lines);
  expect(await pod.look()).toBe("2");
});

it("misses nothing of the second in which it last looked, and stops reading what it has seen", async () => {
  const pod = await runningPod();
  pod.print(0.1, [notesLine(1), ...noise(100, 2000)]);
  expect([await pod.look(), pod.cursor.isBusy]).toEqual(["1", true]);
  pod.print(0.9, [notesLine(2)]);
  expect(await pod.look()).toBe("2");
  await pod.look();
  expect([pod.sentBytes.at(-1), pod.cursor.isBusy]).toEqual([0, false]);
  pod.print(1, [notesLine(3)]);
  expect(await pod.look()).toBe("3");
});

it.each([
  [true, 30],
  [false, 2],
])("if a log with no checkpoint yet is busy (%s), it is read %i times a minute", async (isBusy, expected) => {
  const world = createWorld();
  let looks = 0;
  world.kubeJobs.notesOf = async (_owner, _job, cursor = {}) => {
    looks++;
    cursor.isBusy = isBusy;
  };
  world.add({ manual: true, mode: "Job" }, takes("1h"));
  world.startSolo();
  await world.request();
  await world.pass("2m");
  looks = 0;
  await world.pass("1m");
  expect(looks).toBe(expected);
});
