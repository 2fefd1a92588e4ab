import { REQUEST_ANNOTATION } from "../../src/resource/names.js";
import { encodeRequest, requestId, type Request } from "../../src/resource/request.js";
import { toManifest, type ScheduledJob, type ScheduledJobSpec } from "../../src/resource/scheduled-job.js";
import type { Args } from "./handlers.js";
import type { World } from "./world.js";

type Spec = Partial<ScheduledJobSpec>;

export const BROKEN_SCHEDULE: Spec = { cron: "61 * * * *", interval: undefined };

/** Whoever writes the ScheduledJobs and asks for runs. */
export class User {
  private requestsMade = 0;
  private readonly concurrency: Spec["concurrency"];

  constructor(
    private readonly world: World,
    /** Whether its schedules are of a minute or two, rather than seconds. */
    private readonly isSlow: boolean,
    /** What all of its jobs have, whatever else it chooses. */
    private readonly fixed: Spec = {},
  ) {
    // The first release would not know the field.
    const limit = world.random.pick([undefined, undefined, 1, 2, 5]);
    this.concurrency = limit && !world.options.released ? { limit } : undefined;
  }

  create(name: string, annotations?: Record<string, string>): void {
    const { random, ledger, store } = this.world;
    const timeout = random.pick([4, 12, 40]);
    const args: Args = { ledger: ledger.jobs.length, timeoutMs: timeout * 1000 };
    const manifest = toManifest(name, {
      handler: "./jobs.js",
      args,
      timeout,
      job: { startTimeout: random.pick([5, 20]) },
      // The ledger learns of stretches from status, and one write can add several.
      historyLimit: { succeeded: random.pick([2, 3]), failed: random.pick([4, 5]) },
      concurrency: this.concurrency,
      ...this.schedule(),
      ...this.policies(),
    });
    store.apply({ ...manifest, metadata: { name, annotations } });
  }

  /** Perhaps from a copy, which brings its last request along. */
  recreate({ metadata: { name, annotations } }: ScheduledJob): void {
    const { store, timeline, random } = this.world;
    store.delete(name);
    timeline.after(random.spread(1, 5000), () => {
      if (annotations) this.world.note("request inherited", name);
      this.create(name, annotations);
    });
  }

  edit({ metadata }: ScheduledJob, spec: Spec): void {
    this.world.store.patch(metadata.name, { spec });
  }

  /** Like the command line, it overwrites no request that has yet to be taken. Gives whether it asked. */
  ask({ metadata, status }: ScheduledJob, request: Request): boolean {
    const earlier = metadata.annotations?.[REQUEST_ANNOTATION];
    if (status.observedGeneration === -1 || (earlier && requestId(earlier) !== status.lastRequest)) return false;
    const annotation = encodeRequest(request, String(++this.requestsMade));
    this.world.trace?.("user", `asks ${metadata.name} for ${annotation}`);
    this.world.store.patch(metadata.name, { annotations: { [REQUEST_ANNOTATION]: annotation } });
    return true;
  }

  schedule(): Spec {
    const { random } = this.world;
    if (random.chance(this.isSlow ? 0.4 : 0.03)) {
      return { cron: this.isSlow ? random.pick(["* * * * *", "*/2 * * * *"]) : "* * * * *", interval: undefined };
    }
    return { cron: undefined, interval: random.pick(this.isSlow ? [15, 40, 90] : [6, 9, 14]) };
  }

  policies(): Spec {
    const { random } = this.world;
    return {
      mode: random.chance(0.35) ? "Job" : "InProcess",
      catchUp: random.pick(["Latest", "All", "None"] as const),
      jitter: random.pick([undefined, undefined, 3, 30]),
      startingDeadline: random.pick([undefined, undefined, undefined, 5, 30]),
      retry: { maxAttempts: random.pick([1, 2, 3]), backoff: random.pick([1, 5]) },
      ...this.fixed,
    };
  }
}
