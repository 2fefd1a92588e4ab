// The simulation's own account of what each job should owe. It works out occurrences and their dates from the spec with
// Luxon, and takes from the handlers which of them were done. Of status it reads only which spec the scheduler has seen,
// how runs ended and whether the job is idle, and never the lists of what is owed.
import { DateTime } from "luxon";
import { hasEnded, openRun, runsOf, type Run, type ScheduledJob } from "../../../src/api/scheduled-job.js";

export const HEAD = "export";
export const FOLLOWER = "load";
export const MANUAL = "refund";

/**
 * - due: it is waiting or running under `catchUp: All`, and will be owed unless a handler does it.
 * - owed: the job must list it.
 * - settled: the job must not list it.
 * - open: either is right, as when a later success may have cleared it, or a crash hid how its handler ended.
 */
export type Standing = "due" | "owed" | "settled" | "open";

export interface Occurrence {
  time: number;
  /** The date that a run for it must have while it is due or owed. */
  date: string;
  standing: Standing;
  /** Whether a handler has succeeded for it, or declined it. */
  isDone: boolean;
}

export interface Call {
  job: string;
  runId: string;
  trigger: string;
  time: number;
  date: string;
  isDone: boolean;
}

type Spec = ScheduledJob["spec"];

/** The occurrences of a cron such as "0 9,21 * * *" that are later than `after`, up to `until`. */
export function occurrencesOf({ cron, timezone, except = [] }: Spec, after: number, until: number) {
  const hours = cron!.split(" ")[1]!.split(",").map(Number);
  const found: { time: number; date: string; isExcluded: boolean }[] = [];
  for (
    let day = DateTime.fromMillis(after, { zone: timezone }).startOf("day");
    +day <= until;
    day = day.plus({ days: 1 })
  ) {
    const date = day.toISODate()!;
    for (const time of hours.map((hour) => +day.set({ hour })))
      if (after < time && time <= until) found.push({ time, date, isExcluded: except.includes(date) });
  }
  return found;
}

export class Book {
  readonly calls: Call[] = [];
  /** By job, and then by time. */
  readonly occurrences = { [HEAD]: new Map<number, Occurrence>(), [FOLLOWER]: new Map<number, Occurrence>() };
  /** By its time, the customer of each triggered run that has failed, with no success since and no declined replay. */
  readonly failedCustomers = new Map<string, number>();
  /** By id, in the order of their ends. */
  readonly endedRuns = new Map<string, Run>();
  /** The spec that the scheduler goes by, and up to when its occurrences are in the book. */
  private inForce: { spec: Spec; through: number } | undefined;
  /** How many outcomes the first job has had for its follower. */
  private outcomes = 0;

  /** Adds the first job's occurrences up to now. */
  advanceTo(now: number): void {
    if (!this.inForce) return;
    const { spec, through } = this.inForce;
    for (const { time, date, isExcluded } of occurrencesOf(spec, through, now)) {
      const underAll = spec.suspend ? "owed" : "due";
      const standing = isExcluded ? "settled" : spec.catchUp === "All" ? underAll : "open";
      this.occurrences[HEAD].set(time, { time, date, standing, isDone: false });
    }
    this.inForce.through = now;
  }

  /** Call with each version of a job. `taken` runs if that version takes a request. */
  stored(job: ScheduledJob, now: number, taken?: () => void): void {
    const { metadata, spec, status } = job;
    const isSeen = status.observedGeneration === metadata.generation;
    this.advanceTo(now);
    if (metadata.name === HEAD) this.outcomes = status.feed?.count ?? 0;
    if (metadata.name === HEAD && isSeen) {
      this.inForce = { spec, through: now };
      // Under another policy, a later occurrence may take the place of one that waits.
      if (spec.catchUp !== "All") this.change(HEAD, ({ standing }) => standing === "due", "open");
    }
    for (const run of runsOf(status).toReversed()) {
      if (!hasEnded(run) || run.through || this.endedRuns.has(run.id)) continue;
      this.endedRuns.set(run.id, run);
      this.runEnded(job, run);
    }
    taken?.();
    if (isSeen && metadata.name !== MANUAL) this.closeDue(job);
  }

  change(job: string, isMeant: (occurrence: Occurrence) => boolean, standing: Standing): void {
    for (const occurrence of this.occurrences[job]?.values() ?? [])
      if (isMeant(occurrence)) occurrence.standing = standing;
  }

  /** The occurrence that a handler is called for. A backfill can bring one that no schedule in force had. */
  occurrenceOf({ job, time, date }: Pick<Call, "job" | "time" | "date">): Occurrence {
    const all = this.occurrences[job];
    if (!all.has(time)) all.set(time, { time, date, standing: "open", isDone: false });
    return all.get(time)!;
  }

  private runEnded({ metadata: { name }, spec }: ScheduledJob, run: Run): void {
    const isDone = run.status === "Succeeded" || run.reason === "Declined";
    if (name === MANUAL) {
      const { customer } = run.args as { customer: number };
      if (run.status === "Failed") this.failedCustomers.set(run.scheduledAt, customer);
      for (const [time, each] of this.failedCustomers)
        if (run.status === "Succeeded" ? each === customer : isDone && time === run.scheduledAt)
          this.failedCustomers.delete(time);
      return;
    }
    const time = Date.parse(run.scheduledAt);
    const call = this.calls.findLast(({ runId }) => runId === run.id);
    const occurrence = call ? this.occurrenceOf(call) : this.occurrences[name].get(time);
    if (!occurrence || time % 1000 !== 0) return;

    if (isDone) {
      // The scheduled run of an occurrence that a backfill has done early is still to come.
      occurrence.standing = occurrence.standing === "due" && run.trigger !== "Schedule" ? "due" : "settled";
    } else if (run.status === "Failed") {
      const isOwed = occurrence.standing === "owed" || spec.catchUp === "All" || run.trigger === "Backfill";
      Object.assign(occurrence, { standing: isOwed ? "owed" : "open", date: call?.date ?? occurrence.date });
    } else if (run.trigger === "Schedule" && occurrence.standing === "settled") {
      occurrence.standing = "open";
    }
    if (name === HEAD && run.status === "Succeeded" && run.trigger === "Schedule") {
      const following = this.occurrenceOf({ job: FOLLOWER, time, date: call!.date });
      if (following.standing !== "owed") Object.assign(following, { standing: "due", date: call!.date });
    }
  }

  /** Once a job has nothing waiting or running, each occurrence that it has passed is either done or owed. */
  private closeDue({ metadata: { name }, status }: ScheduledJob): void {
    if (openRun(status) || status.backlog || status.inbox) return;
    const passed = name === HEAD ? Date.parse(status.cursor!.through) : Infinity;
    if (name === FOLLOWER && (status.upstream?.taken ?? 0) < this.outcomes) return;
    for (const occurrence of this.occurrences[name].values()) {
      if (occurrence.standing === "due" && occurrence.time <= passed)
        occurrence.standing = occurrence.isDone ? "open" : "owed";
    }
  }
}
