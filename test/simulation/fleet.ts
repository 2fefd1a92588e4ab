import type { Liveness, JobStore, LeaseStore, Runner, Watcher } from "../../src/controller/ports.js";
import type { Replica } from "../../src/controller/replica.js";
import { DEFAULT_SCHEDULER } from "../../src/api/names.js";
import type { ScheduledJob } from "../../src/api/scheduled-job.js";
import type { StopCause } from "../../src/rules/facts.js";
import { formatInstant } from "../../src/schedule/instant.js";
import { failureLog } from "../../src/lib/failure-log.js";
import { batchApi } from "./batch-api.js";
import type { BatchCluster } from "./batch-cluster.js";
import { CURRENT, previousEngine } from "./engines.js";
import { runnerIn } from "./handlers.js";
import { Link } from "./link.js";
import type { Listeners } from "./listeners.js";
import { Process } from "./process.js";
import { INJECTED, type World } from "./world.js";

const LEASE_EXPOSURE = 0.2;
const WITNESS_EXPOSURE = 0.05;

export interface Member {
  process: Process;
  replica: Replica;
  isStopping: boolean;
  /** What the cluster will know of its end, and from when. */
  evidence?: { from: number; liveness: Liveness };
}

/** The scheduler's replicas, each the real one on faulty ports. One that ends is replaced. */
export class Fleet {
  private readonly members = new Map<string, Member>();
  /** As when schedulers run outside Pods, on different hosts. Only the timeout then frees a dead runner's job. */
  private readonly isBlind: boolean;
  private readonly isSupervised: boolean;

  constructor(
    private readonly world: World,
    private readonly cluster: BatchCluster,
    private readonly listeners: Listeners,
  ) {
    this.isBlind = !world.hasClockSteps && world.strikes("runners cannot be seen", 0.5, "world");
    this.isSupervised = this.isBlind || world.random.chance(0.75);
    for (let count = world.random.pick([1, 2, 2, 2, 3]); count > 0; count--) this.launch();
  }

  get alive(): Member[] {
    return [...this.members.values()].filter(({ process }) => !process.isDead);
  }

  stop(member: Member, graceMs: number): void {
    const { process, replica } = member;
    if (member.isStopping) return;
    member.isStopping = true;
    process.lose("stopped");
    process.after(0, () => void replica.stop(graceMs).then(() => process.die(false)));
    this.launchSoon();
  }

  /** The API server says that its Pod is gone, while the process lingers. */
  removePod(member: Member, lingerMs: number): void {
    member.process.lose("removed");
    member.evidence = { from: this.world.now, liveness: { state: "gone", cause: "was deleted", crashed: false } };
    this.world.timeline.after(lingerMs, () => member.process.die(false));
  }

  private launchSoon(): void {
    this.world.timeline.after(this.world.random.spread(300, 15_000), () => this.launch());
  }

  launch(): void {
    const { world } = this;
    const name = `sched-${this.members.size + 1}`;
    const process = new Process(world, name, (crashed) => this.ended(member, crashed));
    const link = new Link(world, process);
    if (world.strikes("clock skew", 0.7, name)) process.setSkew(world.random.between(-2000, 2000));
    if (this.isBlind) {
      process.unseenUntil = Infinity;
      process.lose("unseen");
    }
    const isPrevious = world.options.mixed && world.random.chance(0.5);
    if (isPrevious) world.note("replica of the previous release", name);
    const engine = isPrevious ? previousEngine() : CURRENT;
    const runner = runnerIn(world, process, {
      engine,
      hasOwnPod: false,
      isSupervised: this.isSupervised,
      loading: () => link.betweenSteps("handler load"),
      delivering() {
        world.note("delivery in process", name);
        if (!replica.isLeading) world.note("delivery by a replica that no longer leads", name);
      },
    });
    const log = world.logger(name);
    const { Replica, ClusterKubeJobStore } = engine;
    const livenessOf = async ({ id }) => {
      const liveness = await link.call("read", "witness", () => this.livenessOf(id), WITNESS_EXPOSURE);
      if (world.hasLasting("runners cannot be asked after", name)) throw INJECTED;
      return liveness;
    };
    const replica = new Replica(
      {
        store: this.jobPort(link, name),
        leases: this.leasePort(link, process),
        kubeJobs: new ClusterKubeJobStore(
          batchApi(world, this.cluster, process, link, engine),
          DEFAULT_SCHEDULER,
          failureLog(log, process),
        ),
        journal: world.journal.over(link, name),
        // The slower pace reserves as far ahead as thousands of jobs would.
        burstScale: {
          leastJobs: world.options.withoutReservations ? Infinity : 2,
          msPerJob: world.random.pick([150, 8000]),
        },
        runner: checked(runner, process, world),
        livenessOf,
        clock: process,
        serverTime: () => world.now,
        log,
        process: { id: name, name, host: name, pid: 1, startedAt: formatInstant(process.now()) },
        listeners: [],
        durableListeners: this.listeners.in(process),
      },
      { scheduler: DEFAULT_SCHEDULER, timezone: undefined },
    );
    const member: Member = { process, replica, isStopping: false };
    this.members.set(name, member);
    world.trace?.(name, `started, with its clock ${process.now() - world.now} ms ahead`);
    void replica.start().then(() => (process.listedAt = world.now));
    void replica.retired.then((cause) => this.exitAfterHang(member, cause));
  }

  private exitAfterHang({ process, replica, isStopping }: Member, cause: StopCause): void {
    if (isStopping) return;
    this.world.note("process ended by an overrun", process.name);
    process.lose("stopped");
    void replica.stop(0, cause).then(() => process.die(true));
  }

  private ended(member: Member, crashed: boolean): void {
    const { world } = this;
    const { name, unseenUntil } = member.process;
    if (!member.isStopping) this.launchSoon();
    if (member.evidence || this.isBlind) return;
    if (world.strikes("evidence never", 0.3, name)) {
      member.process.unseenUntil = Infinity;
      return member.process.lose("unseen");
    }
    const delayMs = world.strikes("evidence late", 0.5, name) ? world.random.spread(2000, 60_000) : world.latency();
    const at = world.random.chance(0.7) ? world.now - (world.now % 1000) : undefined;
    const liveness: Liveness = { state: "gone", cause: "died", crashed, at };
    member.evidence = { from: Math.max(unseenUntil, world.now + delayMs), liveness };
  }

  private livenessOf(id: string): Liveness {
    const { world } = this;
    if (!this.members.has(id)) return { state: "unknown" };
    const { process, evidence } = this.members.get(id)!;
    if (world.options.without === "evidence") return { state: "gone", cause: "lost the Lease", crashed: false };
    if (evidence && evidence.from <= world.now) return evidence.liveness;
    return { state: world.now < process.unseenUntil ? "unknown" : "alive" };
  }

  private jobPort(link: Link, who: string): JobStore {
    const { world } = this;
    const { store } = world;
    const { without } = world.options;
    const shown = (job: ScheduledJob): ScheduledJob =>
      without === "requests" ? { ...job, metadata: { ...job.metadata, annotations: undefined } } : job;
    let watching: Watcher<ScheduledJob>;
    const write = (job: ScheduledJob, status: ScheduledJob["status"]) => {
      const current = store.get(job.metadata.name);
      const isUnguarded = without === "guarded-write" && current?.metadata.uid === job.metadata.uid;
      const isCurrent = current?.metadata.resourceVersion === job.metadata.resourceVersion;
      if (isCurrent && status.reservation && status.attempt)
        world.violate("status fits its schema", `${who} wrote an attempt beside a reservation`);
      if (isCurrent) world.trace?.(who, "writes");
      else world.note("status write conflicted", who, job.metadata.name);
      return store.writeStatus(isUnguarded ? current : job, status);
    };
    return {
      watch(watcher) {
        watching = watcher;
        return link.watch("ScheduledJobs", (each) => store.watch(each), {
          replaced: (jobs) => watcher.replaced(jobs.map(shown)),
          changed: (job) => watcher.changed(shown(job)),
          deleted: (job) => watcher.deleted(shown(job)),
        });
      },
      read: (name) => link.call("read", "read", () => store.read(name)).then((job) => job && shown(job)),
      expire: (job) => link.call("write", "expire", () => store.expire(job)),
      async writeStatus(job, status) {
        const stored = await link.call("write", "status write", () => write(job, status));
        if (without === "probe" && stored?.status.reservation?.probe) watching.changed(stored);
        return stored && shown(stored);
      },
    };
  }

  private leasePort(link: Link, process: Process): LeaseStore {
    const { world } = this;
    return {
      watch: (changed) =>
        world.leases.watch((lease) => {
          // Only a leader that has yet to hear of its successor would admit more.
          if (world.options.without === "closing") return;
          if (process.isDead || process.isPartitioned || world.strikes("watch dropped", 0.01, process.name)) return;
          const isLate = world.strikes("watch delayed", 0.01, process.name, "Lease");
          process.after(isLate ? world.random.spread(300, 30_000) : world.latency(), () => changed(lease));
        }),
      read: () => link.call("read", "Lease read", () => world.leases.read(), LEASE_EXPOSURE),
      write: (lease) => link.call("write", "Lease write", () => world.leases.write(lease), LEASE_EXPOSURE),
    };
  }
}

function checked(runner: Runner, process: Process, { burstChecks }: World): Runner {
  return {
    check: runner.check,
    start(invocation, changed) {
      burstChecks.starting(invocation, process);
      process.attemptsGoing++;
      const attempt = runner.start(invocation, () => {
        if (attempt.report().state === "ended") process.attemptsGoing--;
        changed();
      });
      return attempt;
    },
  };
}
