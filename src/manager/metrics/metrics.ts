import { Counter, Gauge, Registry } from "prom-client";
import { NO_CRD, type ApiError } from "../../kube/client/api-error.js";
import type { Listener } from "../../controller/ports.js";
import type { Replica } from "../../controller/replica.js";
import type { Clock } from "../../lib/clock.js";
import { healthOf } from "../../api/health.js";
import { SET_LABEL } from "../../api/names.js";
import { hasEnded, isDeleted, keyOf, type ScheduledJob } from "../../api/scheduled-job.js";
import { isSuspended } from "../../api/suspension.js";
import { jobCounters, jobGauges, mayAlert, type JobView } from "./job-series.js";
import { Tallies } from "./tallies.js";
import { Timings } from "./timings.js";

/** The scheduler expects these answers: an object is gone, a write lost a race, or a watch has to list again. */
const ROUTINE_CODES = [404, 409, 410];
const CODE_NAMES: Record<number, string> = { 0: "unreachable", [NO_CRD]: "no_crd" };

type Observed = Pick<Replica, "isLeading" | "jobs">;

/** One replica's metrics. Nothing goes into prom-client's global registry, which is the app's. */
export class Metrics {
  private replica: Observed | undefined;
  readonly registry = new Registry();
  private readonly tallies = new Tallies(() => this.replica?.jobs() ?? []);
  private readonly timings = new Timings(this.registry);
  private readonly leader = new Gauge({
    name: "scheduledjobs_leader",
    help: "1 if this replica leads.",
    registers: [this.registry],
  });
  private readonly apiErrors = new Counter({
    name: "scheduledjobs_api_errors_total",
    help: "Calls to the API server that failed.",
    labelNames: ["code"],
    registers: [this.registry],
  });

  private readonly setRuns = new Counter({
    name: "scheduledjobs_set_runs_total",
    help: "Runs of a set's jobs that ended, and occurrences that were Skipped or Missed.",
    labelNames: ["set", "outcome", "namespace"],
    registers: [this.registry],
  });

  readonly apiFailed = ({ code }: ApiError): void => {
    if (!ROUTINE_CODES.includes(code)) this.apiErrors.inc({ code: CODE_NAMES[code] ?? code });
  };

  readonly recorded: Listener = ({ job, runs }) => {
    for (const run of runs) {
      const set = job.metadata.labels?.[SET_LABEL];
      if (!set) this.tallies.add(job, run);
      else if (hasEnded(run))
        this.setRuns.inc({ set, outcome: run.status, namespace: job.metadata.namespace }, run.count ?? 1);
      this.timings.observe(job, run);
    }
  };

  constructor() {
    this.apiErrors.inc({ code: "unreachable" }, 0);
  }

  /** Gives the function that makes the body of /metrics. */
  expose(
    replica: Observed,
    { namespace, scheduler }: { namespace: string; scheduler: string },
    clock: Pick<Clock, "now">,
  ): () => Promise<string> {
    this.replica = replica;
    this.registry.setDefaultLabels({ namespace, scheduler });
    const labels = `scheduler="${scheduler}"`;
    return async () => {
      const { isLeading } = replica;
      const now = clock.now();
      const jobs = replica.jobs().filter((job) => !isDeleted(job));
      const suspended = new Set(jobs.filter(isSuspended).map(({ metadata }) => keyOf(metadata)));
      const viewOf = (job: ScheduledJob): JobView => {
        const health = healthOf(job, now);
        const isStopped = (name: string): boolean => suspended.has(keyOf({ ...job.metadata, name }));
        const isBlockedBySuspended = health.blocked?.atFault.some(isStopped) ?? false;
        return { job, tally: this.tallies.of(job), health, isBlockedBySuspended };
      };
      const views = jobs.map(viewOf).filter((view) => !view.job.metadata.labels?.[SET_LABEL] || mayAlert(view, now));
      this.leader.set(Number(isLeading));
      // Only the leader reports the jobs' gauges. A standby may be cut off from the API server, and would report stale
      // values.
      const ofJobs = jobGauges(isLeading ? views : [], labels) + jobCounters(views, labels);
      return (await this.registry.metrics()) + ofJobs;
    };
  }
}
