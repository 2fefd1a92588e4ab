// A site with three jobs: one on a schedule, its follower, and a manual one. A book says what each should owe.
import { healthOf, NEEDS_ATTENTION } from "../../../src/api/health.js";
import type { ScheduledJob } from "../../../src/api/scheduled-job.js";
import { DAY, SECOND } from "../../../src/schedule/duration.js";
import { formatInstant } from "../../../src/schedule/instant.js";
import { Book, FOLLOWER, HEAD, MANUAL, type Call } from "./book.js";
import { checkAll, OPERATOR_CHECKS } from "./checks.js";
import { Site } from "./site.js";

/** At these hours, one instant has different dates in the zones below. None is skipped or repeated by daylight saving. */
export const CRONS = ["0 21 * * *", "0 4 * * *", "0 9,21 * * *", "0 0,6,12,18 * * *"];
export const ZONES = ["UTC", "America/New_York", "Asia/Tokyo", "Europe/Berlin", "Pacific/Auckland"];

export class Shop extends Site {
  readonly book = new Book();
  /** In these worlds the schedule and the zone are never edited, and some dates are excluded. */
  readonly hasOneSchedule: boolean;

  constructor(seed: number, log?: (line: string) => void) {
    super(seed, log);
    const { random } = this;
    this.hasOneSchedule = random.chance(0.3);
    const common = () => ({
      timeout: "3h",
      retry: { maxAttempts: random.pick([1, 2, 3]), backoff: "20m" },
      historyLimit: { succeeded: random.pick([2, 5]), failed: random.pick([2, 20]) },
      startingDeadline: random.pick([undefined, undefined, "5h"]),
    });
    const excluded = () => formatInstant(this.now + random.between(1, 20) * DAY).slice(0, 10);
    const head = {
      cron: random.pick(CRONS),
      timezone: random.pick(ZONES),
      catchUp: random.pick(["All", "All", "All", "Latest", "None"]),
      except: this.hasOneSchedule ? [...new Set([excluded(), excluded(), excluded()])] : undefined,
    };
    const handler = (context, sleep) => this.handle(context, sleep);
    this.world.add({ ...common(), ...head }, handler, HEAD);
    this.world.add({ ...common(), after: HEAD, catchUp: "All" }, handler, FOLLOWER);
    this.world.add({ ...common(), manual: true }, handler, MANUAL);
    this.open();
  }

  protected check(): void {
    checkAll(this);
  }

  protected stored(job: ScheduledJob, taken?: () => void): void {
    this.book.stored(job, this.now, taken);
  }

  private async handle(context, sleep): Promise<unknown> {
    const { book } = this;
    const { jobName: job, runId, trigger, date, attempt } = context;
    const call: Call = { job, runId, trigger, time: +context.scheduledAt, date, isDone: false };
    this.trace(job, `> ${runId} attempt ${attempt}, for ${date}`);
    book.advanceTo(this.now);
    const occurrence = job === MANUAL || call.time % SECOND !== 0 ? undefined : book.occurrenceOf(call);
    const hasFixedDate = occurrence?.standing === "owed" || (job === HEAD && trigger === "Schedule");
    const firstAttempt = book.calls.find((each) => each.runId === runId);
    const followed = book.calls.find((each) => each.runId === this.job(job).status.lastRun?.follows);
    const rightDate = (firstAttempt ?? followed)?.date ?? (hasFixedDate ? occurrence?.date : undefined) ?? date;
    if (date !== rightDate) this.violate(OPERATOR_CHECKS.date, `${runId} has the date ${date}, not ${rightDate}`);
    if (attempt > 1) this.checkShowsRetry(job);
    book.calls.push(call);

    await this.work(context, sleep);
    call.isDone = true;
    if (occurrence) occurrence.isDone = true;
    return this.declines() ? context.skip("nothing to do") : undefined;
  }

  private checkShowsRetry(name: string): void {
    const job = this.job(name);
    const { state } = healthOf(job, this.now);
    if (!job.status.attempt?.stopping && !NEEDS_ATTENTION.some((each) => each === state))
      this.violate(
        OPERATOR_CHECKS.retrying,
        `${job.status.lastRun!.id} is in a later attempt, and the job is ${state}`,
      );
  }
}
