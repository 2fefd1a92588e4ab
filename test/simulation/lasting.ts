// Faults that do not heal. The world lifts one only long after every deadline that it could run into.
import { DAY, MINUTE } from "../../src/schedule/duration.js";
import type { BatchCluster } from "./batch-cluster.js";
import type { Fleet } from "./fleet.js";
import type { LastingFault } from "./happenings.js";
import type { Liveness } from "./liveness.js";
import type { User } from "./user.js";
import type { World } from "./world.js";

/** From the end of all other faults. */
export const LASTING_MS = 5 * MINUTE;

export function needsJobMode(fault: LastingFault | undefined): boolean {
  return /Job|Pod/.test(fault ?? "");
}

export function wrongClockMs({ random }: World): number {
  return random.pick([10 * MINUTE, 365 * DAY]) * random.pick([1, 1, -1]);
}

interface Parts {
  fleet: Fleet;
  cluster: BatchCluster;
  user: User;
  liveness: Liveness;
}

export function beginLasting(world: World, fault: LastingFault, { fleet }: Parts): void {
  world.lasting = fault;
  if (fault === "runners cannot be asked after") crashInMidRun(world, fleet);
  // Only a replica that starts has to list them.
  if (fault === "PodTemplates cannot be listed") fleet.launch();
  if (fault !== "a clock is wrong") return;
  const [member] = fleet.alive.toSorted((a, b) => Number(b.replica.isLeading) - Number(a.replica.isLeading));
  if (!member) return;
  world.note(fault, member.process.name);
  member.process.setWrongClock(wrongClockMs(world));
  fleet.launch();
}

function crashInMidRun(world: World, fleet: Fleet): void {
  const member = fleet.alive.find(({ process }) => process.handlersGoing > 0);
  if (member) member.process.die(true);
  else world.timeline.after(500, () => world.lasting && crashInMidRun(world, fleet));
}

/** What people do meanwhile. It is left until a leader is there to see it, since without one no promise holds. */
export function meddle(world: World, fault: LastingFault, { cluster, user, liveness }: Parts): void {
  const { random, timeline, store } = world;
  const atSomePoint = (action: () => void): void =>
    timeline.after(random.between(MINUTE, LASTING_MS - 2 * MINUTE), () => liveness.hasSoundLeader && action());
  for (const { metadata } of store.list().slice(0, 3)) {
    const onJob = (action) => atSomePoint(() => action(store.get(metadata.name)));
    if (random.chance(0.3)) onJob((job) => user.ask(job, { action: "Cancel" }));
    if (random.chance(0.3)) onJob((job) => user.edit(job, { timeout: job.spec.timeout + 1 }));
    if (fault !== "status is wiped") continue;
    onJob((job) => {
      world.note(fault, metadata.name);
      void store.writeStatus(job, { observedGeneration: -1 });
    });
  }
  if (fault !== "Job is suspended again") return;
  for (let count = 0; count < 5; count++) {
    atSomePoint(() => {
      const uid = [...cluster.jobs.items.values()].findLast((job) => !job.spec.suspend && !job.status)?.metadata.uid;
      const setSuspend = (suspend) => {
        const job = cluster.jobs.items.get(uid);
        if (job) cluster.update(uid, { ...job, spec: { ...job.spec, suspend } });
      };
      if (!uid) return;
      world.note(fault, uid);
      setSuspend(true);
      timeline.after(random.between(20_000, 60_000), () => setSuspend(false));
    });
  }
}
