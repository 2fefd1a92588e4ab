// Against a scripted server, for answers that a real one cannot be made to give on demand.
import { expect, it, onTestFinished, vi } from "vitest";
import { assertAccess } from "../../../src/kube/client/access.js";
import { ClusterKubeJobStore } from "../../../src/kube/jobs/kube-job-store.js";
import { clusterJobStore } from "../../../src/kube/job-store.js";
import { clusterLiveness } from "../../../src/kube/process-liveness.js";
import { clusterLogs } from "../../../src/client/cluster-logs.js";
import { event, item, list, serve, watched } from "./scripted-server.js";

it("pages through a list, and resumes each watch from the last version or bookmark", async () => {
  const { requests, seen } = await watched([
    list("5", [item("a", "1")], "more"),
    list("5", [item("b", "2")]),
    event("MODIFIED", item("a", "6")),
    event("BOOKMARK", item(undefined, "9")),
  ]);
  expect(seen).toEqual(["listed a,b", "changed a"]);
  expect(requests.map((request) => request.continue ?? request.resourceVersion)).toEqual([
    undefined,
    "more",
    "5",
    "6",
    "9",
  ]);
});

it("lists again after 410, in a watch or between pages, without calling it a failure", async () => {
  const gone = { code: 410, message: "too old" };
  const { seen, failures } = await watched([
    list("5", [item("a", "1")]),
    event("ERROR", gone),
    list("7", [item("a", "1")], "more"),
    { code: 410, body: gone },
    list("8", [item("b", "8")]),
  ]);
  expect(seen).toEqual(["listed a", "listed b"]);
  expect(failures).toEqual([]);
});

it("resumes from its version after any other failure, and does not list again", async () => {
  const { requests, seen, failures } = await watched([
    list("5", [item("a", "1")]),
    event("MODIFIED", item("a", "6")),
    event("ERROR", { code: 500, message: "etcd" }),
    "reset",
    event("MODIFIED", item("a", "7")),
  ]);
  expect(requests.map(({ resourceVersion }) => resourceVersion)).toEqual([undefined, "5", "6", "6", "6", "7"]);
  expect([seen, failures.length]).toEqual([["listed a", "changed a", "changed a"], 2]);
});

it("lists at once, in full pages, when a server that was down answers 410", async () => {
  const gone = event("ERROR", { code: 410, message: "too old" });
  const { requests } = await watched([list("5", []), "reset", "reset", gone, list("9", [])]);
  expect(requests[4].limit).toBe("250");
});

it("lists again if the server has yet to reach its version, as after a restore of etcd", async () => {
  const tooNew = { code: 504, message: "Timeout: Too large resource version: 5, current: 3" };
  const { seen } = await watched([list("5", [item("a", "5")]), event("ERROR", tooNew), list("3", [item("b", "2")])]);
  expect(seen).toEqual(["listed a", "listed b"]);
});

it("goes on after a 500, a reset and an empty watch, waiting longer each time", async () => {
  const { requests, failures } = await watched([{ code: 500, body: { message: "etcd" } }, "reset", list("5", []), {}]);
  expect(failures.map(({ code }) => code)).toEqual([500, 0]);
  const waits = [1, 2, 4].map((index) => requests[index].at - requests[index - 1].at);
  for (const [index, wait] of waits.entries()) expect(wait).toBeGreaterThan(180 * 2 ** index);
});

it("asks for smaller pages after each list that fails", async () => {
  const slow = { code: 504, body: { message: "Timeout" } };
  const { requests, seen } = await watched([slow, slow, list("5", [item("a", "1")], "more"), list("5", [])]);
  expect(requests.map(({ limit }) => limit)).toEqual(["250", "62", "25", "25", undefined]);
  expect(seen).toEqual(["listed a"]);
});

it("says how to install a missing CRD, and how to upgrade an outdated one", async () => {
  const outdated = { code: 400, body: { message: 'strict decoding error: unknown field "status.cursor"' } };
  const answers = [{ code: 404, type: "text/plain", body: "404 page not found" }, outdated];
  const answerTo = ({ pathname }) =>
    pathname.endsWith("reviews") ? { body: { status: { allowed: true } } } : answers.shift();
  const { api } = await serve({ answerTo });
  await expect(assertAccess(api, { scheduler: "shop", scopes: undefined, isElected: false })).rejects.toThrow(
    /no ScheduledJob CRD\. Install it: kubectl apply/,
  );
  await expect(clusterJobStore(api, () => {}).writeStatus(item("a", "1"), {})).rejects.toThrow(
    /CRD is older.*Upgrade it/,
  );
});

it("judges a Pod's deletion grace on the server's clock, not on one that runs ahead", async () => {
  const pod = { metadata: { uid: "u", deletionTimestamp: "2020-01-01T00:00:30Z" } };
  const { api } = await serve([
    { body: pod, date: "Wed, 01 Jan 2020 00:00:00 GMT" },
    { body: pod, date: "Wed, 01 Jan 2020 00:01:00 GMT" },
  ]);
  const fate = () => clusterLiveness(api, { host: "here" })({ name: "pod", podUid: "u", host: "there" });
  expect(await fate()).toEqual({ state: "unknown" });
  expect(await fate()).toMatchObject({ state: "gone" });
});

it("gives the real error for PodTemplates that cannot be listed, and is ready once they can", async () => {
  const template = {
    metadata: { uid: "t", resourceVersion: "1", labels: { "scheduledjobs.dev/template": "default" } },
    template: { spec: { containers: [{ name: "handler" }] } },
  };
  const down = { code: 500, body: { message: "etcdserver: leader changed" } };
  let isDown = true;
  const { api } = await serve({
    answerTo: ({ pathname, searchParams }) =>
      !searchParams.has("watch") &&
      (!pathname.endsWith("podtemplates") ? list("1", []) : isDown ? down : list("1", [template])),
  });
  const store = new ClusterKubeJobStore(api, "default", () => {});
  onTestFinished(store.watch(() => {}));
  const job = { metadata: {}, spec: { handler: "./a.js" }, status: {} };
  expect(await store.check(job)).toBe("Job mode cannot list PodTemplates or Jobs: etcdserver: leader changed");
  isDown = false;
  await vi.waitFor(async () => expect(await store.check(job)).toBeUndefined(), { timeout: 30_000 });
});

const busy = { code: 429, retryAfter: "1", body: { message: "storage is (re)initializing" } };

it.each(["GET", "PUT"])("a %s waits as a 429 says, and goes on", async (method) => {
  const { api, requests } = await serve([busy, busy, list("5", [])]);
  expect(await api.send(method, "/x")).toMatchObject({ items: [] });
  expect(requests[2].at - requests[0].at).toBeGreaterThan(1990);
});

it("gives up on a 429 that never ends, and never repeats a write that may have happened", async () => {
  const { api, requests } = await serve({
    answerTo: ({ pathname }) => ({ ...busy, retryAfter: "0", code: Number(pathname.slice(1)) }),
  });
  await expect(api.send("GET", "/429")).rejects.toThrow("(re)initializing");
  expect(requests.splice(0)).toHaveLength(11);
  await expect(api.send("POST", "/504")).rejects.toMatchObject({ code: 504 });
  expect(requests).toHaveLength(1);
});

it("finds an earlier attempt's log in a replica that is in another zone", async () => {
  const pod = (name, zone) => ({
    metadata: {
      name,
      uid: name,
      labels: { run: "shop", "pod-template-hash": name, "topology.kubernetes.io/zone": zone },
    },
    spec: { containers: [{ name: "scheduler" }] },
  });
  const pods = [pod("first", "a"), pod("second", "b")];
  const time = "2027-01-04T15:00:00Z";
  const { api } = await serve({
    answerTo({ pathname, searchParams }) {
      const [name, log] = pathname.split("/").slice(6);
      const attempt = name === "first" ? 1 : 2;
      if (log) return { text: `${time} ${JSON.stringify({ level: "info", time, runId: "r", attempt, msg: name })}\n` };
      if (name) return { body: pods[attempt - 1] };
      const wanted = searchParams
        .get("labelSelector")
        .split(",")
        .map((pair) => pair.split("="));
      return list(
        "1",
        pods.filter(({ metadata }) => wanted.every(([key, value]) => metadata.labels[key] === value)),
      );
    },
  });
  const { lines } = await clusterLogs(api)({}, { id: "r", runner: "second", attempts: 2, scheduledAt: time });
  expect(lines.map(({ text }) => text)).toEqual(["first", "second"]);
});
