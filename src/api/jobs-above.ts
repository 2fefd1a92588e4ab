// Whether the jobs above a job have done a day. The gate of `needs`, the Blocked entries and the requests that leave a
// day out all ask here.
import { isDeepStrictEqual } from "node:util";
import type { Cadence, TimeRange } from "../schedule/cadence.js";
import { excludedUntil, periodOfDate } from "../schedule/exclusions.js";
import { firstOfChain, upTheChain, type Find } from "./chain.js";
import type { Day } from "./occurrence.js";
import { cadenceOfRange, dayIn, firstOf, lastOf, partIn, partOfOtherSchedule, type OwedEntry } from "./owed-entry.js";
import { findCondition, isInitialised, type ScheduledJob } from "./scheduled-job.js";
import { readSettings } from "./settings.js";
import { marksOf, standingOf, type Mark, type Standing, type State } from "./standing.js";
import { isSuspended } from "./suspension.js";
import { exclusionsOf, timetableOf } from "./timetable.js";

/** One job that is directly above another. */
export interface Link {
  field: "after" | "needs";
  job: ScheduledJob;
  /** The job whose schedule that one keeps. Undefined if its chain is broken. */
  first: ScheduledJob | undefined;
}

/** An occurrence of the job below. */
export type Dated = Day & { time: number };

/** Why a job may not run a day. */
export interface Lack {
  /** The job directly above it that has not done the day. */
  awaits: string;
  /** That job, or the one above it where the trouble began. */
  atFault: string;
  state: State;
  /** Whether the day will not come until somebody acts, because that job is suspended or not ready. */
  isStalled: boolean;
}

export interface Verdict {
  lack: Lack | undefined;
  /** The verdict holds for the later occurrences of the job below, up to this time at least. */
  until: number;
}

/** Consecutive occurrences of the job below that have one verdict. */
export interface Part {
  entry: OwedEntry;
  lack: Lack | undefined;
}

/**
 * What it takes for a day to count as done above: a `run` that shows it, a `cursor` that has passed it, or just
 * `noObjection`, which is that nothing speaks against it.
 */
export type Proof = "run" | "cursor" | "noObjection";

/** Gives the proof that is asked of a job above, or undefined to leave that job out. */
export type ProofFor = (link: Link) => Proof | undefined;

const COUNTS_AS_DONE: Record<Proof, State[]> = {
  run: ["done"],
  cursor: ["done", "presumedDone"],
  noObjection: ["done", "presumedDone", "unknown"],
};

/** When several jobs in `needs` lack a day, the worst is reported. */
const WORST_FIRST: State[] = ["lost", "unknown", "presumedDone", "owed", "coming"];

/** The jobs above one job, as they stand at one moment. */
export class JobsAbove {
  private readonly marks = new Map<ScheduledJob, Mark[]>();

  constructor(
    readonly links: Link[],
    readonly find: Find<ScheduledJob>,
    private readonly now: number,
  ) {}

  /** Leaves out a job that does not exist. `firstJobOf` is for a caller that remembers each chain's first job. */
  static of(
    { spec: { after, needs = [] } }: ScheduledJob,
    find: Find<ScheduledJob>,
    now: number,
    firstJobOf = (job: ScheduledJob): ScheduledJob | undefined => firstOfChain(job, find),
  ): JobsAbove {
    const linkTo = (field: Link["field"], name: string | undefined): Link[] => {
      const job = name === undefined ? undefined : find(name);
      return job ? [{ field, job, first: firstJobOf(job) }] : [];
    };
    return new JobsAbove([...linkTo("after", after), ...needs.flatMap((name) => linkTo("needs", name))], find, now);
  }

  verdictOn(occurrence: Dated, proofFor: ProofFor): Verdict {
    const lacks: Lack[] = [];
    let until = Infinity;
    for (const link of this.links) {
      const proof = proofFor(link);
      if (!proof) continue;
      const standing = this.standingAbove(link, occurrence);
      const { state, atFault = link.job.metadata.name } = standing;
      until = Math.min(until, standing.until);
      // A follower runs only after a success. A job that is needed has merely to have nothing left to do.
      const isMet = COUNTS_AS_DONE[proof].includes(state) || (link.field === "needs" && state === "skipped");
      if (isMet) continue;
      const isStalled = state === "coming" && this.isStalled(link);
      lacks.push({ awaits: link.job.metadata.name, atFault, state, isStalled });
    }
    // The job that is followed comes before those that are needed, so a day that awaits one of those has had its success.
    const rank = ({ state, awaits, isStalled }: Lack): number => {
      if (isLetGo(state)) return -2;
      const isFollowed = this.links[0]!.field === "after" && awaits === this.links[0]!.job.metadata.name;
      return isFollowed ? -1 : WORST_FIRST.indexOf(isStalled ? "owed" : state);
    };
    return { lack: lacks.sort((a, b) => rank(a) - rank(b))[0], until: Math.max(until, occurrence.time) };
  }

  /** Cuts an entry of the job below into parts that each have one verdict. */
  split(job: ScheduledJob, entry: OwedEntry, proofFor: ProofFor): Part[] {
    const cadence = cadenceOfRange(job, entry);
    const stretches: (TimeRange & Pick<Part, "lack">)[] = [];
    for (let time = firstOf(entry); time <= lastOf(entry);) {
      const { lack, until } = this.verdictOn({ time, ...dayIn(job, entry, time) }, proofFor);
      const before = stretches.at(-1);
      if (before && isDeepStrictEqual(before.lack, lack)) before.to = until;
      else stretches.push({ from: time, to: until, lack });
      time = cadence && until < lastOf(entry) ? cadence.next(until) : Infinity;
    }
    if (stretches.length === 1) return [{ entry, lack: stretches[0]!.lack }];
    return stretches.map(({ lack, ...period }) => ({ entry: partIn(job, entry, period)!, lack }));
  }

  /** If the job has no record of the day, this asks its upstream job instead, and so on up the chain. */
  private standingAbove(link: Link, occurrence: Dated): Standing {
    const asked = new Set<ScheduledJob>();
    let standing = this.standingIn(link, occurrence);
    if (standing.state === "owed") return standing;
    const { date, timezone } = occurrence;
    const untilEndOfDay = (state: State): Standing => ({ state, until: periodOfDate(date, timezone).to });
    const followed = link.job.spec.after === undefined ? undefined : this.find(link.job.spec.after);
    if (followed && isOnItsWay(date, link.job, followed)) return untilEndOfDay("coming");
    if (standing.state !== "done" && excludes(link.job, date)) return untilEndOfDay("skipped");

    for (let { job } = link; job.spec.after !== undefined && !asked.has(job);) {
      const isSilent = standing.state === "presumedDone" ? job.spec.catchUp !== "All" : standing.state === "unknown";
      const upstream = this.find(job.spec.after);
      if (!upstream || !(isSilent || standing.state === "lost")) break;
      asked.add(job);
      const further = this.standingIn({ ...link, job: upstream }, occurrence);
      const until = Math.min(standing.until, further.until);
      if (["owed", "coming", "dismissed", "skipped", "lost"].includes(further.state))
        standing = { ...further, atFault: further.atFault ?? upstream.metadata.name, until };
      else if (isOnItsWay(date, job, upstream)) return { state: "coming", until };
      else if (further.state === "done") return { ...standing, atFault: job.metadata.name, until };
      else standing = { ...standing, until };
      job = upstream;
    }
    return standing;
  }

  /** How the job stands for the day of an occurrence below it. `until` is in the times of the job below. */
  private standingIn({ field, job, first }: Link, { time, date, timezone }: Dated): Standing {
    const marks = this.marksOf(job);
    const cursor = first && isInitialised(first) ? first.status.cursor : undefined;
    const table = cursor && timetableOf(first!, cursor, 0);
    if (field === "after") {
      // A follower has the times of the job that it follows, unless the chain has been edited since.
      const own = standingOf(job, marks, time);
      const isForThisTime = ({ from, to, state, entry }: Mark): boolean =>
        state === own.state && from <= time && time <= to && (entry !== undefined || from === to);
      if (!table || marks.some(isForThisTime)) return own;
    }
    if (!table) return { state: first && readSettings(first).isManual ? "skipped" : "coming", until: Infinity };

    const { cadence, exclusions } = table;
    const day = periodOfDate(date, cursor.timezone, cadence);
    const isShared = field === "after" && cadence.next(time - 1) === time;
    const counterpart = isShared ? time : counterpartIn(day, cadence, time, Date.parse(job.metadata.creationTimestamp));
    const hasNone = counterpart === undefined || excludedUntil(exclusions, counterpart) !== undefined;
    const standing: Standing = hasNone
      ? { state: field === "needs" ? "skipped" : "presumedDone", until: Infinity }
      : standingOf(job, marks, counterpart);
    // An edit of the schedule moves the day's occurrence, but what the job has for that date keeps its old time.
    const hasNoMark = hasNone || standing.state === "presumedDone" || standing.state === "unknown";
    const markOfOldSchedule = marks.find(
      ({ entry }) => hasNoMark && entry && partOfOtherSchedule(job, entry, date, cadence),
    );
    // The verdict can change at the next occurrence above that stands differently, and with the date below.
    const until = standing.until < Infinity ? cadence.next(standing.until) - 1 : Infinity;
    return { ...(markOfOldSchedule ?? standing), until: Math.min(until, periodOfDate(date, timezone).to) };
  }

  private isStalled({ job, first }: Link): boolean {
    const isHeld = (each: ScheduledJob): boolean =>
      isSuspended(each) || findCondition(each.status, "Ready")?.status === "False";
    return !first || upTheChain(job, this.find).some(isHeld);
  }

  private marksOf(job: ScheduledJob): Mark[] {
    if (!this.marks.has(job)) this.marks.set(job, marksOf(job, this.now));
    return this.marks.get(job)!;
  }
}

/**
 * The occurrence of that day which a time below goes with: the last at or before it, or else the first after. One from
 * before the job was created counts only if the day has no other.
 */
function counterpartIn(day: TimeRange, cadence: Cadence, time: number, createdAt: number): number | undefined {
  const pickFrom = (from: number): number | undefined =>
    cadence.span(from - 1, Math.min(time, day.to))?.last ?? cadence.span(from - 1, day.to)?.first;
  return pickFrom(Math.max(day.from, createdAt + 1)) ?? pickFrom(day.from);
}

/** Whether a day that stands so above will never be done there, and is no loss. */
export function isLetGo(state: State): boolean {
  return state === "dismissed" || state === "skipped";
}

/** Whether the upstream job has an outcome for that date which its follower has yet to take. */
function isOnItsWay(date: string, follower: ScheduledJob, { status: { feed } }: ScheduledJob): boolean {
  const position = follower.status.upstream;
  if (!feed?.outcomes || position?.feed !== feed.version) return false;
  return feed.outcomes.some((outcome) => outcome.number > position.taken && outcome.date === date);
}

function excludes({ spec, status: { cursor } }: ScheduledJob, date: string): boolean {
  if (spec.after === undefined || !cursor?.except) return false;
  return excludedUntil(exclusionsOf({ except: cursor.except }, undefined), Date.parse(date)) !== undefined;
}
