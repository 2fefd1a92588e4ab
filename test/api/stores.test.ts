// One suite for the in-memory stores and the API server, so that the two cannot drift apart.
import { beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { Api } from "../../src/kube/client/api.js";
import { ClusterKubeJobStore } from "../../src/kube/jobs/kube-job-store.js";
import { connect } from "../../src/kube/client/connection.js";
import { clusterJobStore } from "../../src/kube/job-store.js";
import { clusterLeaseStore } from "../../src/kube/lease-store.js";
import { MemoryKubeJobStore } from "../../src/memory/kube-job-store.js";
import { MemoryJobStore } from "../../src/memory/job-store.js";
import { MemoryLeaseStore } from "../../src/memory/lease-store.js";
import { toManifest } from "../../src/api/scheduled-job.js";
import { api, eventually, kubeconfig, useNamespace } from "../support/cluster.js";

const namespace = useNamespace("stores");
const spec = { interval: "1h", handler: "./jobs.js" };

function inMemory() {
  const store = new MemoryJobStore(Date);
  const leases = new MemoryLeaseStore();
  const neverStarts = { start: () => ({ report: () => ({ state: "pending", since: 0 }), abort() {} }) };
  return {
    store,
    leases,
    kubeJobs: new MemoryKubeJobStore(neverStarts),
    create: (name) => store.apply(toManifest(name, spec)),
    patch: (name, { spec, metadata }) => store.patch(name, { spec, ...metadata }),
    remove: (name) => store.delete(name),
    removeLease: () => leases.delete(),
  };
}

async function onTheCluster() {
  const client = new Api(await connect({ kubeconfig, namespace: namespace.name }));
  const path = (...rest) => namespace.path("scheduledjobs", ...rest);
  await api.create(namespace.path("podtemplates"), {
    metadata: {
      name: "default",
      labels: { "scheduledjobs.dev/scheduler": "default", "scheduledjobs.dev/template": "default" },
    },
    template: {
      spec: { nodeSelector: { nowhere: "true" }, containers: [{ name: "handler", image: "localhost/none" }] },
    },
  });
  return {
    store: clusterJobStore(client, () => {}),
    leases: clusterLeaseStore(client, "default", () => {}),
    kubeJobs: new ClusterKubeJobStore(client, "default", () => {}),
    create: (name) => api.create(path(), toManifest(name, spec)),
    patch: (name, change) => api.patch(path(name), change),
    remove: (name) => api.delete(path(name)),
    removeLease: () => api.delete(namespace.path("leases", "scheduledjobs-default")),
  };
}

describe.each([
  ["in memory", inMemory],
  ["on the API server", onTheCluster],
])("%s", (_, open) => {
  let ports;
  beforeAll(async () => void (ports = await open()));

  it("a new job has its defaults, and a status that does not look healthy", async () => {
    await ports.create("fresh");
    const job = await ports.store.read("fresh");
    expect(job.spec).toEqual({ ...spec, mode: "InProcess", suspend: false, catchUp: "Latest", scheduler: "default" });
    expect(job.status).toEqual({ observedGeneration: -1 });
    expect(job.metadata).toMatchObject({ generation: 1, creationTimestamp: expect.stringMatching(/:\d\dZ$/) });
    expect(await ports.store.read("absent")).toBeUndefined();
  });

  it("of two status writes against one version, one wins", async () => {
    const job = await ports.create("raced");
    const written = await Promise.all(
      [1, 2].map((claims) => ports.store.writeStatus(job, { observedGeneration: 1, claims })),
    );
    const [winner, ...others] = written.filter(Boolean);
    expect(others).toEqual([]);
    expect(await ports.store.read("raced")).toEqual(winner);
    expect(winner).toMatchObject({ spec, metadata: { generation: 1 } });
    expect(BigInt(winner.metadata.resourceVersion)).toBeGreaterThan(BigInt(job.metadata.resourceVersion));
  });

  it("an annotation, an edit, a deletion and a re-creation each void a status write", async () => {
    let job = await ports.create("voided");
    const generations = [];
    for (const change of [
      () => ports.patch("voided", { metadata: { annotations: { a: "b" } } }),
      () => ports.patch("voided", { spec: { suspend: true } }),
      () => ports.remove("voided"),
      () => ports.create("voided"),
    ]) {
      await change();
      expect(await ports.store.writeStatus(job, { observedGeneration: 9 })).toBeUndefined();
      job = (await ports.store.read("voided")) ?? job;
      generations.push(job.metadata.generation);
    }
    expect(generations).toEqual([1, 2, 2, 1]);
  });

  it("a watch lists, then tells of each change in order", async () => {
    const job = await ports.create("watched");
    const seen = [];
    const note = (kind) => (item) =>
      [item].flat().forEach((each) => each.metadata.name === "watched" && seen.push(kind));
    onTestFinished(ports.store.watch({ replaced: note("listed"), changed: note("changed"), deleted: note("deleted") }));
    await eventually(() => expect(seen).toEqual(["listed"]));
    await ports.store.writeStatus(job, { observedGeneration: 1 });
    await ports.remove("watched");
    await eventually(() => expect(seen).toEqual(["listed", "changed", "deleted"]));
  });

  it("a Lease is created once, written only at its version, released, and created again after deletion", async () => {
    const { leases } = ports;
    const lease = { holder: "a", durationSeconds: 6, acquiredAt: 1_800_000_000_001, renewedAt: 1_800_000_000_002 };
    expect(await leases.read()).toBeUndefined();
    const first = await leases.write(lease);
    expect(first).toMatchObject(lease);
    expect(await leases.write({ ...lease, holder: "b" })).toBeUndefined();
    const released = await leases.write({ ...first, holder: undefined });
    expect(await leases.write({ ...first, holder: "b" })).toBeUndefined();
    expect(await leases.read()).toEqual({ ...lease, holder: undefined, version: released.version });
    await ports.removeLease();
    expect(await leases.write(lease)).toMatchObject(lease);
  });

  it("a Job is created once and held, and only its own UID releases or removes it", async () => {
    const { kubeJobs } = ports;
    onTestFinished(kubeJobs.watch(() => {}));
    const lastRun = { id: "run", trigger: "Manual", scheduledAt: "2027-01-04T00:00:00Z", status: "Queued" };
    const job = { ...(await ports.create("batch")), status: { lastRun } };
    expect(await kubeJobs.check(job)).toBeUndefined();
    const create = () => kubeJobs.create(job, "batch-1", 1, { jobName: "batch", runId: "run", timeoutSeconds: 60 });
    const first = await create();
    expect(first).toMatchObject({
      name: "batch-1",
      claim: 1,
      runId: "run",
      wasUnsuspended: false,
      report: { state: "held" },
    });
    expect((await create()).uid).toBe(first.uid);
    await kubeJobs.remove(first);
    await eventually(async () => expect(await kubeJobs.read("batch-1", first.uid, namespace.name)).toBeUndefined());

    const second = await create();
    await kubeJobs.unsuspend(first);
    await kubeJobs.remove(first);
    expect(await kubeJobs.read("batch-1", second.uid, namespace.name)).toMatchObject({
      wasUnsuspended: false,
      deleting: false,
    });
    await kubeJobs.unsuspend(second);
    expect(await kubeJobs.read("batch-1", second.uid, namespace.name)).toMatchObject({
      wasUnsuspended: true,
      active: true,
      report: { state: "pending" },
    });
    await eventually(() =>
      expect(kubeJobs.cached(job.metadata.uid).find(({ uid }) => uid === second.uid).wasUnsuspended).toBe(true),
    );
  });
});
