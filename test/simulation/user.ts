import { REQUEST_ANNOTATION } from "../../src/api/names.js";
import { encodeRequest, requestId, type Request } from "../../src/api/request.js";
import { toManifest, type ScheduledJob, type ScheduledJobSpec } from "../../src/api/scheduled-job.js";
import type { Args } from "./handlers.js";
import { toSecond } from "./job-pod.js";
import type { World } from "./world.js";

type Spec = Partial<ScheduledJobSpec>;

const UNBOUNDED: Spec = { endAt: undefined, except: undefined };
const NO_SCHEDULE: Spec = {
  cron: undefined,
  interval: undefined,
  at: undefined,
  manual: undefined,
  startAt: undefined,
};
// One write can take many outcomes, and the ledger has to see them all.
const AS_FOLLOWER: Spec = { jitter: undefined, overlap: undefined, historyLimit: { succeeded: 100, failed: 100 } };
export const BROKEN_SCHEDULE: Spec = { ...NO_SCHEDULE, cron: "61 * * * *" };

/** Whoever writes the ScheduledJobs and asks for runs. */
export class User {
  private requestsMade = 0;
  private isCalm = false;
  private isLimitLifted = false;
  /** By each follower's name, the job that it is meant to follow. */
  readonly upstreams = new Map<string, string>();
  readonly concurrency: Spec["concurrency"];
  /** The interval that the jobs of a burst begin with, and how soon they are first due. */
  readonly burstSeconds: number;
  readonly firstBurstMs: number;

  constructor(
    private readonly world: World,
    /** Whether its schedules are of a minute or two, rather than seconds. */
    private readonly isSlow: boolean,
    /** What all of its jobs have, whatever else it chooses. */
    private readonly fixed: Spec = {},
  ) {
    const { random, options } = world;
    const isBig = world.hasLongLine || world.isLarge;
    this.burstSeconds = isBig ? 150 : random.pick([6, 14, 25, 25, 25]);
    this.firstBurstMs = isBig ? 20_000 : random.pick([4000, 6000, 14_000]);
    const burstLimits = world.isLarge ? [undefined, 10] : [undefined, 1, 2, 2, 3];
    const limit = random.pick(options.bursts ? burstLimits : [undefined, undefined, 1, 2, 5]);
    this.concurrency = limit ? { limit } : undefined;
  }

  create(name: string, annotations?: Record<string, string>): void {
    const { usersRandom: random, ledger, store } = this.world;
    const timeout = random.pick([4, 12, 40]);
    const args: Args = { ledger: ledger.jobs.length, timeoutMs: timeout * 1000 };
    const isCommand = random.chance(0.15) && !this.world.options.bursts;
    const manifest = toManifest(name, {
      handler: isCommand ? undefined : "./jobs.js",
      args,
      timeout,
      job: { startTimeout: random.pick([5, 20]), template: isCommand ? "command" : undefined },
      // The ledger learns of stretches from status, and one write can add several.
      historyLimit: { succeeded: random.pick([4, 5]), failed: random.pick([4, 5]) },
      concurrency: this.isLimitLifted ? undefined : this.concurrency,
      ...this.bounds(),
      ...this.schedule(),
      ...this.policies(),
    });
    const after = this.upstreams.get(name);
    if (after) Object.assign(manifest.spec, NO_SCHEDULE, AS_FOLLOWER, { after });
    store.apply({ ...manifest, metadata: { name, annotations } });
  }

  /** Perhaps from a copy, which brings its last request along. */
  recreate({ metadata: { name, annotations } }: ScheduledJob): void {
    const { store, timeline, usersRandom: random } = this.world;
    store.delete(name);
    timeline.after(random.spread(1, 5000), () => {
      if (annotations) this.world.note("request inherited", name);
      this.create(name, annotations);
      if (this.isCalm) this.letRun(store.get(name)!);
    });
  }

  recreateAll(): void {
    for (const job of this.world.store.list()) this.recreate(job);
  }

  /** From now on, every job has occurrences to come. */
  calm(): void {
    this.isCalm = true;
    for (const job of this.world.store.list()) this.letRun(job);
  }

  /** Also for a job that is yet to be created again, since the checks take a group to have one limit. */
  liftLimit(): void {
    this.isLimitLifted = true;
    for (const job of this.world.store.list()) this.edit(job, { concurrency: undefined });
  }

  /** In a group that is always full, a `startingDeadline` shorter than the wait in line is missed every time, and rightly. */
  dropDeadlinesInGroups(): void {
    for (const job of this.world.store.list()) {
      if (job.spec.concurrency && job.spec.startingDeadline) this.edit(job, { startingDeadline: undefined });
    }
  }

  private letRun(job: ScheduledJob): void {
    const { cron, at, manual } = job.spec;
    const needsSchedule = cron === BROKEN_SCHEDULE.cron || at || manual;
    const after = this.upstreams.get(job.metadata.name);
    this.edit(job, { suspend: false, ...(after && { after }), ...UNBOUNDED, ...(needsSchedule && this.recurring()) });
  }

  /** To edit a follower's schedule is to have it follow another job, itself, or one that does not exist. */
  edit({ metadata, spec: { after } }: ScheduledJob, spec: Spec): void {
    const { store, usersRandom: random } = this.world;
    const moved = after && "cron" in spec && { ...NO_SCHEDULE, after: random.pick([..."aabcdz"]) };
    store.patch(metadata.name, { spec: { ...spec, ...moved, ...(after && AS_FOLLOWER) } });
  }

  /** Like the command line, it overwrites no request that has yet to be taken. Gives whether it asked. */
  ask({ metadata, status }: ScheduledJob, request: Request): boolean {
    const earlier = metadata.annotations?.[REQUEST_ANNOTATION];
    if (status.observedGeneration === -1 || (earlier && requestId(earlier) !== status.lastRequest)) return false;
    const mayBeAlone = this.world.hasChains && /^(Trigger|Replay|Backfill)/.test(request.action);
    const alone = (mayBeAlone && this.world.random.chance(0.2)) || undefined;
    const annotation = encodeRequest({ ...request, alone }, String(++this.requestsMade));
    this.world.trace?.("user", `asks ${metadata.name} for ${annotation}`);
    this.world.store.patch(metadata.name, { annotations: { [REQUEST_ANNOTATION]: annotation } });
    return true;
  }

  schedule(): Spec {
    const { usersRandom: random } = this.world;
    if (this.world.options.bursts && !this.world.store.list().some(({ status }) => status.cursor)) {
      const startAt = toSecond(this.world.now + this.firstBurstMs);
      return { ...NO_SCHEDULE, interval: this.burstSeconds, startAt };
    }
    if (random.chance(0.05)) return { ...NO_SCHEDULE, ...UNBOUNDED, at: this.soon() };
    if (random.chance(0.02)) return { ...NO_SCHEDULE, ...UNBOUNDED, manual: true };
    return random.chance(0.1) ? { ...this.recurring(), endAt: undefined, startAt: this.soon() } : this.recurring();
  }

  recurring(): Spec {
    const { usersRandom: random } = this.world;
    if (random.chance(this.isSlow ? 0.4 : 0.03)) {
      return { ...NO_SCHEDULE, cron: this.isSlow ? random.pick(["* * * * *", "*/2 * * * *"]) : "* * * * *" };
    }
    return { ...NO_SCHEDULE, interval: random.pick(this.isSlow ? [15, 40, 90] : [6, 9, 14]) };
  }

  bounds(): Spec {
    const { usersRandom: random } = this.world;
    return {
      // Later than any startAt that has been set.
      endAt: random.chance(0.15) ? this.soon(20_000) : undefined,
      except: random.chance(0.15) ? [random.pick(["2027-01-05", "2027-01-06..2027-01-07"])] : undefined,
    };
  }

  private soon(leastMs = 0): string {
    return toSecond(this.world.now + leastMs + this.world.usersRandom.between(1000, 20_000));
  }

  policies(): Spec {
    const { usersRandom: random } = this.world;
    return {
      mode: random.chance(0.35) ? "Job" : "InProcess",
      overlap: random.chance(0.15) ? "Replace" : undefined,
      catchUp: random.pick(["Latest", "All", "None"] as const),
      jitter: random.pick([undefined, undefined, 3, 30]),
      startingDeadline: random.pick([undefined, undefined, undefined, 5, 30]),
      retry: {
        maxAttempts: random.pick(this.world.options.bursts ? [1, 2, 2, 3, 3, 3] : [1, 2, 3]),
        backoff: random.pick([1, 5]),
      },
      ...this.fixed,
    };
  }
}
