import { runsOf, type ScheduledJob } from "../../src/api/scheduled-job.js";
import { formatInstant } from "../../src/schedule/instant.js";
import type { BatchCluster } from "./batch-cluster.js";
import type { Fleet, Member } from "./fleet.js";
import type { Fault } from "./happenings.js";
import { wrongClockMs } from "./lasting.js";
import { BROKEN_SCHEDULE, type User } from "./user.js";
import type { World } from "./world.js";

/** Gives false if there was nothing to do it to. */
type Incident = () => unknown;

/** The faults that come at a moment of their own, rather than in the course of a call. */
export function incidents(world: World, fleet: Fleet, cluster: BatchCluster, user: User): Map<Fault, Incident> {
  const { random, timeline } = world;
  const outage = (): number => random.spread(2000, 100_000);
  const on =
    <T>(candidates: () => T[], chance = random) =>
    (action: (target: T) => unknown): Incident =>
    () => {
      const all = candidates();
      return all.length > 0 && action(chance.pick(all));
    };
  const onReplica = on<Member>(() => {
    const leaders = fleet.alive.filter(({ replica }) => replica.isLeading);
    return leaders.length > 0 && random.chance(0.7) ? leaders : fleet.alive;
  });
  const onJob = on<ScheduledJob>(() => world.store.list(), world.usersRandom);

  const all: Partial<Record<Fault, Incident>> = {
    crash: onReplica(({ process }) => process.die(true)),
    "graceful stop": onReplica((member) => fleet.stop(member, random.pick([0, 3000, 25_000]))),
    "scheduler Pod force-deleted": onReplica((member) => fleet.removePod(member, random.spread(500, 30_000))),
    pause: onReplica(({ process }) => process.pause(outage())),
    "partition from the API server": onReplica(({ process }) => process.partition(outage())),
    "API server outage"() {
      const durationMs = outage();
      for (const { process } of fleet.alive) process.partition(durationMs);
    },
    "node partitioned": onReplica((member) => {
      const durationMs = 2 * outage();
      member.process.loseNode(durationMs);
      if (random.chance(0.3)) timeline.after(durationMs >> 1, () => fleet.removePod(member, durationMs >> 1));
    }),
    "Lease deleted"() {
      world.leases.delete();
      // A newcomer has never seen the Lease, and so has no holder to defer to.
      if (fleet.alive.length < 3 && random.chance(0.5)) fleet.launch();
    },
    "watch lags": onReplica(({ process }) => {
      process.watchLag = { ms: random.spread(1000, 10_000), until: world.now + random.spread(2000, 20_000) };
    }),
    "journal deleted": () => world.journal.delete(),
    "clock step": onReplica(({ process }) => {
      process.setSkew(random.pick([-1, 1]) * random.spread(500, 90_000));
      world.trace?.(process.name, `its clock is now ${process.now() - world.now} ms ahead`);
    }),
    "clock far off for a moment": onReplica(({ process }) => {
      if (world.lasting === "a clock is wrong") return false;
      process.setWrongClock(wrongClockMs(world));
      timeline.after(random.spread(100, 20_000), () => process.setWrongClock(0));
    }),

    "Job deleted": on(() => [...cluster.jobs.items.keys()].slice(-2))((uid) => cluster.remove(uid)),

    "schedule edited": onJob((job) => user.edit(job, user.schedule())),
    "schedule broken": onJob((job) => user.edit(job, BROKEN_SCHEDULE)),
    "bounds edited": onJob(
      (job) => !!(job.spec.cron ?? job.spec.interval ?? job.spec.after) && user.edit(job, user.bounds()),
    ),
    "other field edited": onJob((job) => user.edit(job, user.policies())),
    "suspended or resumed": onJob((job) => user.edit(job, { suspend: !job.spec.suspend })),
    "job deleted and created again": onJob((job) => user.recreate(job)),
    "all jobs deleted and created again": () => world.usersRandom.chance(0.3) && user.recreateAll(),
    trigger: onJob((job) => user.ask(job, { action: "Trigger" })),
    replay: onJob((job) => user.ask(job, { action: "Replay", runId: random.pick(runsOf(job.status))?.id ?? "none" })),
    "failures replayed": onJob((job) =>
      user.ask(job, { action: "ReplayFailed", resume: random.chance(0.5) || undefined }),
    ),
    "failures dismissed": onJob((job) =>
      user.ask(job, { action: "Dismiss", runId: random.pick([undefined, ...runsOf(job.status)])?.id }),
    ),
    "catch-up": onJob((job) => user.ask(job, { action: random.pick(["CatchUp", "CatchUpSuspension"] as const) })),
    "requests cancelled": onJob((job) => user.ask(job, { action: "CancelRequests" })),
    backfill: onJob((job) => {
      const from = formatInstant(world.now - random.between(1000, 30_000));
      return user.ask(job, { action: "Backfill", from, to: formatInstant(world.now) });
    }),
    cancel: onJob((job) => user.ask(job, { action: "Cancel" })),
    "forced cancel": onJob((job) => user.ask(job, { action: "Cancel", force: true })),
    "backlog cancelled": onJob((job) => user.ask(job, { action: "CancelBacklog" })),
  };
  return new Map((Object.entries(all) as [Fault, Incident][]).filter(([fault]) => world.faults.has(fault)));
}
