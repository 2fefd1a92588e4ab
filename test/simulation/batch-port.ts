import type { BatchJob, BatchStore } from "../../src/engine/ports.js";
import { toBatchJob } from "../../src/adapters/kube/batch-report.js";
import { Mirror } from "../../src/adapters/kube/mirror.js";
import type { Job, Pod } from "../../src/adapters/kube/objects.js";
import type { BatchCluster, Owned } from "./batch-cluster.js";
import type { Link } from "./link.js";
import type { Process } from "./process.js";
import type { World } from "./world.js";

/** One replica's view of the Jobs. It makes the calls that KubeBatchStore makes, and reads them with the same code. */
export function batchPort(world: World, cluster: BatchCluster, process: Process, link: Link): BatchStore {
  let tell: (name: string) => void = () => {};
  const lostPods = new Map<string, Pod>();
  const ownerOf = ({ owner }: Owned<object>): string => owner.uid;
  const changed = ({ owner }: Owned<object>): void => tell(owner.name);
  const jobs = new Mirror<Owned<Job>>(ownerOf, { changed });
  const pods = new Mirror<Owned<Pod>>(ownerOf, { changed, deleted: (pod) => lostPods.set(pod.metadata.uid, pod) });
  // Deletion grace is judged on the API server's clock.
  const combine = (uid: string, job: Job | undefined, pod: Pod | undefined): BatchJob | undefined =>
    toBatchJob({ job, pod, lostPod: lostPods.get(uid) }, world.now);
  const readPod = (uid: string): Promise<Pod | undefined> =>
    link.call("read", "Pod list", () => cluster.pods.items.get(uid), 0.3);
  const remove: BatchStore["remove"] = ({ uid }) => link.call("write", "Job delete", () => cluster.remove(uid), 0.3);

  return {
    watch(watcher) {
      tell = watcher;
      const watches = [
        link.watch("Jobs", (each) => cluster.jobs.watch(each), jobs),
        link.watch("Pods", (each) => cluster.pods.watch(each), pods),
      ];
      return () => watches.forEach((cancel) => cancel());
    },

    check: () => Promise.resolve(undefined),

    cached({ metadata, status }) {
      const ownJobs = jobs.group(metadata.uid);
      const ownPods = pods.group(metadata.uid);
      const current = status.attempt?.batchJobUid;
      if (current && cluster.pods.items.get(current) !== ownPods.find((pod) => pod.metadata.uid === current)) {
        world.note("Job cache was stale", process.name);
      }
      return [...new Set([...ownJobs, ...ownPods].map((each) => each.metadata.uid))].map((uid) => {
        const job = ownJobs.find((each) => each.metadata.uid === uid);
        const pod = ownPods.find((each) => each.metadata.uid === uid);
        const batchJob = combine(uid, job, pod)!;
        return job ? batchJob : { ...batchJob, inferred: true };
      });
    },

    async read(_name, uid) {
      const job = await link.call("read", "Job read", () => cluster.jobs.items.get(uid), 0.3);
      return combine(uid, job, await readPod(uid));
    },

    async create({ metadata }, name, claim, invocation) {
      if (world.strikes("Job refused", 0.1, process.name)) return { refused: "exceeded quota" };
      const job = await link.call(
        "write",
        "Job create",
        () => {
          const created = cluster.create(metadata, name, claim, invocation);
          if (world.options.without === "suspended-create") cluster.release(created.metadata.uid);
          return created;
        },
        3,
      );
      return combine(job.metadata.uid, job, undefined)!;
    },

    async release({ uid }) {
      const released = await link.call("write", "Job release", () => {
        cluster.release(uid);
        return cluster.jobs.items.get(uid);
      });
      if (released) jobs.written(released);
    },

    async stop(job) {
      const pod = await readPod(job.uid);
      if (!pod?.spec.nodeName) return remove(job);
      await link.call("write", "Pod deadline", () => cluster.jobPods.get(job.uid)?.stop());
    },

    remove,
  };
}
