import { WatchCache } from "../../engine/watch-cache.js";
import type { Cancel, Clock } from "../../lib/clock.js";
import { schedulerOf, type ScheduledJob } from "../../resource/scheduled-job.js";
import type { Jobs } from "../../sdk/client/jobs.js";
import { stopwatch } from "../../sdk/client/polling.js";

const HEARTBEAT_POLL_MS = 5000;
/** Longer than a failover. */
const NO_LEADER_MS = 14_000;

/** The namespace's jobs as one watch shows them, however many pages are open. */
export class LiveJobs {
  /** Resolves once there is a first list, or a first failure to report. */
  readonly loaded: Promise<void>;
  private readonly jobs = new WatchCache<ScheduledJob>({ groupOf: (job) => this.idOf(job) });
  private failure: string | undefined;
  private readonly schedulers = new Map<string, { silence: ReturnType<typeof stopwatch>; isSilent: boolean }>();
  private heartbeatsDue = 0;
  private unwatch: Cancel = () => {};

  constructor(
    private readonly source: Jobs,
    private readonly clock: Clock,
  ) {
    this.loaded = new Promise((loaded) => {
      this.unwatch = source.watch(
        {
          replaced: (all) => {
            // Whatever their versions, which go back when etcd is restored.
            this.jobs.replaced([]);
            this.jobs.replaced(all);
            this.failure = undefined;
            loaded();
          },
          changed: (job) => this.jobs.changed(job),
          deleted: (job) => this.jobs.deleted(job),
        },
        (error) => {
          this.failure = `What you see may be out of date. ${(error as Error).message}`;
          loaded();
        },
      );
    });
  }

  all(): ScheduledJob[] {
    return this.jobs.all();
  }

  /** How the page names a job: with its namespace, where there are several. */
  idOf({ metadata }: ScheduledJob): string {
    return this.source.namespace ? metadata.name : `${metadata.namespace}/${metadata.name}`;
  }

  get(id: string): ScheduledJob | undefined {
    return this.jobs.group(id)[0];
  }

  /** Leaders are checked on only while somebody is looking. */
  warnings(): string[] {
    if (this.failure) return [this.failure];
    const inUse = [
      ...new Set(this.all().map((job) => this.idOf({ ...job, metadata: { ...job.metadata, name: schedulerOf(job) } }))),
    ];
    if (this.clock.monotonic() >= this.heartbeatsDue) void this.checkLeaders(inUse);
    return inUse
      .filter((name) => this.schedulers.get(name)?.isSilent)
      .map((name) => `The scheduler "${name}" has no leader, so none of its jobs will start. Check its Pods.`);
  }

  stop(): void {
    this.unwatch();
  }

  private async checkLeaders(names: string[]): Promise<void> {
    this.heartbeatsDue = Infinity;
    for (const name of names) {
      const place = locate(this.source, name);
      const heartbeat = await place.jobs.heartbeat(place.name);
      const silence = this.schedulers.get(name)?.silence ?? stopwatch(this.clock);
      this.schedulers.set(name, { silence, isSilent: silence(heartbeat) >= NO_LEADER_MS && heartbeat !== undefined });
    }
    this.heartbeatsDue = this.clock.monotonic() + HEARTBEAT_POLL_MS;
  }
}

/** The namespace and the name that an id stands for. */
export function locate(source: Jobs, id: string): { jobs: Jobs; name: string } {
  if (source.namespace) return { jobs: source, name: id };
  const [namespace = "", name = ""] = id.split("/");
  return { jobs: source.inNamespace(namespace), name };
}
