import { setTimeout as sleep } from "node:timers/promises";
import { journalName, leaseName } from "../../src/api/names.js";
import { api, cluster } from "../../test/support/cluster.js";
import { until } from "../support/wait.js";

export const BURST_EVERY_MS = 40_000;
const LEASE = leaseName("default");
/** Longer than the Lease lasts. */
const outage = () => sleep(7000 + Math.random() * 3000);
const isServing = (pod) => !pod.metadata.deletionTimestamp && pod.status.containerStatuses?.[0].ready;
const containerOf = (pod) => pod.status.containerStatuses[0].containerID;

/** Each fault, as a function that returns once it is over. The replicas may still be recovering then. */
export function faultsFor({ namespace, schedulers }, postgres, followers: number) {
  const lease = namespace.path("leases", LEASE);
  const struck = new Set();

  const anyFollower = () => namespace.path("scheduledjobs", `follower-${Math.floor(Math.random() * followers)}`);
  let lives = 0;

  /** Waits for a leader. Mostly that is the victim, but a follower may still have runs from when it led. */
  const victim = () =>
    until(async () => {
      const pods = (await schedulers.pods()).filter((pod) => isServing(pod) && !struck.has(containerOf(pod)));
      const { holderIdentity } = (await api.get(lease)).spec;
      const leader = pods.find((pod) => holderIdentity.includes(pod.metadata.name));
      if (!leader || pods.length < 2) throw new Error("no leader with a follower yet");
      return Math.random() < 0.8 ? leader : pods[Math.floor(Math.random() * pods.length)];
    });

  return {
    async "kill -9"(untilItIsTime = async () => {}) {
      const pod = await victim();
      await untilItIsTime();
      struck.add(containerOf(pod));
      await cluster.killContainer(containerOf(pod));
      // A second restart would wait out the kubelet's backoff, which grows to minutes.
      if (pod.status.containerStatuses[0].restartCount > 0) await api.delete(namespace.path("pods", pod.metadata.name));
    },
    "kill -9 in a burst"() {
      return this["kill -9"](() => sleep(BURST_EVERY_MS - (Date.now() % BURST_EVERY_MS) + Math.random() * 500));
    },
    /** Half the time with a crash of the leader, the only one that then knows what it has started. */
    async "deleted journal"() {
      await until(() => api.delete(namespace.path("leases", journalName("default"))));
      if (Math.random() < 0.5) await this["kill -9"]();
    },
    async SIGSTOP() {
      const container = containerOf(await victim());
      await cluster.killContainer(container, "STOP");
      await outage();
      await cluster.killContainer(container, "CONT");
    },
    async partition() {
      const { podIP } = (await victim()).status;
      await cluster.partition(podIP, true);
      await outage();
      await cluster.partition(podIP, false);
    },
    async "deleted Lease"() {
      await victim();
      await api.delete(lease);
    },
    async "rolling restart"() {
      const [{ metadata }] = await api.list(namespace.path("deployments"));
      const path = namespace.path("deployments", metadata.name);
      await api.patch(path, {
        spec: { template: { metadata: { annotations: { restartedAt: new Date().toISOString() } } } },
      });
      await until(async () => {
        const { metadata, spec, status } = await api.get(path);
        const counts = [status.replicas, status.updatedReplicas, status.availableReplicas];
        if (status.observedGeneration < metadata.generation || counts.some((count) => count !== spec.replicas))
          throw new Error("rolling");
      });
    },
    /** It follows another job for a while, and then its own again. */
    async "follower edited"() {
      const path = anyFollower();
      const { after } = (await until(() => api.get(path))).spec;
      await until(() => api.patch(path, { spec: { after: "job-2" } }));
      await outage();
      await until(() => api.patch(path, { spec: { after } }));
    },
    async "follower suspended"() {
      const path = anyFollower();
      await until(() => api.patch(path, { spec: { suspend: true } }));
      await outage();
      await until(() => api.patch(path, { spec: { suspend: false } }));
    },
    /** Half of them are also another's upstream job. */
    async "follower created again"() {
      const path = anyFollower();
      const { apiVersion, kind, metadata, spec } = await until(() => api.get(path));
      await api.delete(path);
      const again = { ...spec, args: { ...spec.args, life: ++lives } };
      await api.create(namespace.path("scheduledjobs"), {
        apiVersion,
        kind,
        metadata: { name: metadata.name },
        spec: again,
      });
    },
    "API server restart": () => cluster.restartApi(),
    /** With a crash of the leader meanwhile, which is when only status still has the runs. */
    async "PostgreSQL outage"() {
      await postgres.stop(Math.random() < 0.5 ? "SIGQUIT" : "SIGINT");
      await outage();
      await this["kill -9"]();
      await postgres.start();
    },
  };
}
