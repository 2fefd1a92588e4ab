import { isDeepStrictEqual } from "node:util";
import { InformerCache } from "../controller/informer-cache.js";
import type { Cancel, Clock } from "../lib/clock.js";
import { messageOf } from "../lib/error-text.js";
import { parseTime } from "../lib/parse-time.js";
import { homeOf } from "../api/names.js";
import { keyOf, schedulerOf, type ScheduledJob } from "../api/scheduled-job.js";
import type { Jobs } from "../client/jobs.js";
import { isTransient, stopwatch } from "../client/polling.js";

const PROBE_EVERY_MS = 1000;
const SLOW_PROBE_MS = 2500;
const HEARTBEAT_POLL_MS = 5000;
/** Longer than a failover. */
const NO_LEADER_MS = 14_000;

export interface Outage {
  since: number;
  why: string;
}

/** The jobs as one watch shows them, however many pages are open. It asks for more only while somebody is looking. */
export class LiveJobs {
  /** Resolves once there is a first list, or a first failure to report. */
  readonly loaded: Promise<void>;
  private readonly jobs = new InformerCache<ScheduledJob>({
    groupOf: ({ metadata }) => keyOf(metadata),
    changed: (job) => this.noteArgs(job),
    deleted: ({ metadata }) => this.args.delete(metadata.uid),
  });
  /** By UID: `spec.args`, and the time from which it is known to have been that. */
  private readonly args = new Map<string, { value: unknown; since: number }>();
  private failure: Outage | undefined;
  private probe: { sentAt: number; isAnswered: boolean } = { sentAt: -Infinity, isAnswered: true };
  private readonly schedulers = new Map<
    string,
    { silence: ReturnType<typeof stopwatch>; isSilent: boolean; serves: Set<string> }
  >();
  private heartbeatsDue = 0;
  private unwatch: Cancel | undefined;

  constructor(
    private readonly source: Jobs,
    private readonly clock: Clock,
  ) {
    this.loaded = new Promise((loaded) => this.watch(loaded));
  }

  all(): ScheduledJob[] {
    return this.jobs.all();
  }

  get(id: string): ScheduledJob | undefined {
    return this.jobs.group(id)[0];
  }

  argsSince({ metadata }: ScheduledJob): number {
    return this.args.get(metadata.uid)?.since ?? Infinity;
  }

  /** Set while the jobs may have changed unseen. */
  outage(): Outage | undefined {
    const { sentAt, isAnswered } = this.probe;
    const waitedMs = this.clock.now() - sentAt;
    if (isAnswered && waitedMs >= PROBE_EVERY_MS && !this.failure) void this.ask();
    const isSlow = !isAnswered && waitedMs >= SLOW_PROBE_MS;
    return this.failure ?? (isSlow ? { since: sentAt, why: "The API server is not answering." } : undefined);
  }

  /** Of the schedulers that have jobs in these namespaces. */
  leaderWarnings(namespaces: Set<string>): string[] {
    if (this.clock.monotonic() >= this.heartbeatsDue) void this.checkLeaders();
    return [...this.schedulers]
      .filter(([, { isSilent, serves }]) => isSilent && [...serves].some((each) => namespaces.has(each)))
      .map(([id]) => (this.source.namespace ? id.split("/")[1] : id))
      .map((name) => `The scheduler "${name}" has no leader, so none of its jobs will start. Check its Pods.`);
  }

  stop(): void {
    this.unwatch?.();
    this.unwatch = undefined;
  }

  private watch(answered: () => void = () => {}): void {
    this.unwatch = this.source.watch(
      {
        replaced: (all, namespace) => {
          // Whatever their versions, which go back when etcd is restored.
          this.jobs.replaced([], namespace);
          this.jobs.replaced(all, namespace);
          this.recovered();
          answered();
        },
        connected: () => this.failure && this.recovered(),
        changed: (job) => this.jobs.changed(job),
        deleted: (job) => this.jobs.deleted(job),
      },
      (error) => {
        this.failed(error);
        answered();
      },
    );
  }

  private noteArgs({ metadata: { uid, generation, editedAt }, spec: { args } }: ScheduledJob): void {
    if (this.args.has(uid) && isDeepStrictEqual(this.args.get(uid)?.value, args)) return;
    const now = this.clock.now();
    const edited = parseTime(editedAt);
    // Kubernetes rounds the time of an edit down to the second.
    const editedBy = edited === undefined ? now : Math.min(edited + 1000, now);
    const since = generation === 1 ? 0 : editedBy;
    this.args.set(uid, { value: args, since });
  }

  private recovered(): void {
    this.failure = undefined;
    this.probe = { sentAt: this.clock.now(), isAnswered: true };
  }

  private failed(error: unknown): void {
    const since = this.failure?.since ?? (this.probe.isAnswered ? this.clock.now() : this.probe.sentAt);
    this.failure = { since, why: messageOf(error) };
  }

  /** A watch that is cut off is as quiet as one with no news. Any answer to a read shows that it is not. */
  private async ask(): Promise<void> {
    const probe = (this.probe = { sentAt: this.clock.now(), isAnswered: false } as LiveJobs["probe"]);
    try {
      await this.source.inNamespace(this.source.namespace || "default").read("any-name");
    } catch (error) {
      if (isTransient(error) && this.unwatch && this.probe === probe) {
        this.failed(error);
        this.unwatch();
        this.watch();
      }
    }
    probe.isAnswered = true;
  }

  private async checkLeaders(): Promise<void> {
    this.heartbeatsDue = Infinity;
    const inUse = new Map<string, Set<string>>();
    for (const job of this.all()) {
      const id = `${homeOf(schedulerOf(job)) ?? job.metadata.namespace}/${schedulerOf(job)}`;
      inUse.set(id, (inUse.get(id) ?? new Set<string>()).add(job.metadata.namespace));
    }
    for (const id of this.schedulers.keys()) if (!inUse.has(id)) this.schedulers.delete(id);
    for (const [id, serves] of inUse) {
      const [namespace = "", name = ""] = id.split("/");
      const heartbeat = await this.source.inNamespace(namespace).heartbeat(name);
      const silence = this.schedulers.get(id)?.silence ?? stopwatch(this.clock);
      this.schedulers.set(id, {
        silence,
        serves,
        isSilent: silence(heartbeat) >= NO_LEADER_MS && heartbeat !== undefined,
      });
    }
    this.heartbeatsDue = this.clock.monotonic() + HEARTBEAT_POLL_MS;
  }
}
