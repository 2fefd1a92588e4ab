// A site with five daily jobs in a diamond, and the handlers' own record of the dates that each has done.
//
//   export ─ load ─ report ─ mail        `─` is `after`. The operator rewires all of it.
//   payments ┈┈┈┈┈┈┈┈┘                   `┈` is `needs`.
import { runsOf, type ScheduledJob } from "../../../src/api/scheduled-job.js";
import { DAY } from "../../../src/schedule/duration.js";
import { occurrencesOf } from "../operator/book.js";
import { Site } from "../operator/site.js";
import { awaitKey, checkPipeline, checkStart } from "./checks.js";

/** Each can be above only those that come after it, so that no edit makes a cycle. */
export const JOBS = ["export", "payments", "load", "report", "mail"];
export const MAY_FOLLOW = {
  load: ["export", "payments"],
  report: ["load", "export"],
  mail: ["report", "load"],
};
export const MAY_NEED = { report: ["payments", "export"], mail: ["payments", "load"] };
const LONGEST_WORLD_MS = 70 * DAY;
const ZONES = ["UTC", "America/New_York", "Asia/Tokyo"];

export interface Call {
  job: string;
  uid: string;
  runId: string;
  time: number;
  date: string;
  outcome?: "succeeded" | "declined";
  /** Whether nobody asked for this run. */
  isAutomatic: boolean;
}

export class Pipeline extends Site {
  readonly calls: Call[] = [];
  /** The schedule of each job that has one, or may be given one. */
  readonly schedules: Record<string, { cron: string; timezone: string }>;
  /** When each of those schedules falls on a date, as Luxon works it out. */
  readonly timesByDate = new Map<string, number[]>();
  /** The dates that the operator has dismissed, by job. */
  readonly dismissed = new Map(JOBS.map((name) => [name, new Set<string>()]));
  /** The dates for which a job has known that one above it lacks them, by `awaitKey`. */
  readonly awaited = new Set<string>();
  /** Each job as it was in the version that claimed a run, by UID and run id. */
  readonly claims = new Map<string, Record<string, ScheduledJob | undefined>>();

  constructor(seed: number, log?: (line: string) => void) {
    super(seed, log);
    const { random } = this;
    const schedule = () => ({ cron: `0 ${random.pick([4, 9, 21])} * * *`, timezone: random.pick(ZONES) });
    this.schedules = { export: schedule(), payments: schedule(), load: schedule() };
    for (const each of Object.values(this.schedules))
      for (const { date, time } of occurrencesOf(each, this.now - 3 * DAY, this.now + LONGEST_WORLD_MS))
        this.timesByDate.set(date, [...(this.timesByDate.get(date) ?? []), time]);
    // In some worlds the first job keeps no account of its days, and the others have to.
    this.create("export", { ...this.schedules.export, catchUp: random.pick(["All", "All", "All", "Latest"]) });
    this.create("payments", this.schedules.payments);
    this.create("load", { after: "export" });
    this.create("report", { after: "load", needs: ["payments"] });
    this.create("mail", { after: "report" });
    this.open();
  }

  create(name: string, spec: object): void {
    const { random } = this;
    const common = {
      catchUp: "All",
      timeout: "3h",
      retry: { maxAttempts: random.pick([1, 2]), backoff: "20m" },
      historyLimit: { succeeded: random.pick([2, 5]), failed: random.pick([2, 20]) },
      startingDeadline: random.pick([undefined, undefined, undefined, "5h"]),
    };
    this.world.add({ ...common, ...spec }, (context, sleep) => this.handle(context, sleep), name);
  }

  hasDone(name: string, date: string, outcome?: Call["outcome"]): boolean {
    return this.calls.some(
      (call) => call.job === name && call.date === date && call.outcome && call.outcome === (outcome ?? call.outcome),
    );
  }

  protected check(): void {
    checkPipeline(this);
  }

  protected stored(job: ScheduledJob, taken?: () => void): void {
    const { lastRun, attempt, error, requests } = job.status;
    const key = `${job.metadata.uid} ${lastRun?.id}`;
    if (attempt && !this.claims.has(key))
      this.claims.set(key, Object.fromEntries(JOBS.map((name) => [name, this.world.store.get(name)])));
    for (const { awaits, date } of job.status.owed ?? []) if (awaits) this.awaited.add(awaitKey(job, awaits, date!));
    if (runsOf(job.status)[0]?.reason === "ChainBroken") this.note("gap recorded");
    if (/^Waiting for \w+ to do/.test(error ?? "")) this.note("waited for a need");
    if (requests?.at(-1)?.leftOut) this.note("day left out");
    taken?.();
  }

  private async handle(context, sleep): Promise<unknown> {
    const { jobName, runId, date, attempt } = context;
    const job = this.job(jobName);
    this.trace(jobName, `> ${runId} attempt ${attempt}, for ${date}`);
    const isAutomatic = job.status.lastRun!.requestedBy === undefined;
    const call: Call = { job: jobName, uid: job.metadata.uid, runId, time: +context.scheduledAt, date, isAutomatic };
    checkStart(this, call);
    this.calls.push(call);
    await this.work(context, sleep);
    call.outcome = this.declines() ? "declined" : "succeeded";
    return call.outcome === "declined" ? context.skip("nothing to do") : undefined;
  }
}
