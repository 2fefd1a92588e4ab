// What the server sends to the page. Times that the page computes with are milliseconds since the epoch.
import type { OwedEntry } from "../api/owed-entry.js";
import type { Run, TakenRequest } from "../api/scheduled-job.js";
import type { JobSummary } from "../client/job-state.js";
import type { HealthState } from "../api/health.js";

export type { DaySummary } from "../archive/reader.js";
export type { RunLog } from "../client/run-log.js";
export type { HealthState, Run, TakenRequest };

export type Filter = "all" | "attention" | "running" | "suspended";

/** On every page. */
export interface Frame {
  place: { name: string; detail: string };
  /** While the API server is out of reach, the time at which it last answered. */
  now: number;
  /** Why it is out of reach, if it is. */
  outage?: string;
  /** Why nothing may be running. */
  warnings: string[];
  spansNamespaces: boolean;
  hasArchive: boolean;
  /** One of the warnings then says so. */
  isArchiveDown: boolean;
  /** In the team's dashboard: who is signed in. */
  user?: string;
  /** How far the timeline reaches to each side of now, and the choices for that. */
  reach: number;
  reaches: number[];
}

export interface Timeline {
  past: { id: string; status: Run["status"]; from: number; to: number; count?: number }[];
  /** Before this, there were runs that status no longer has. */
  keptFrom?: number;
  coming: number[];
  /** Set when some coming runs are too close to tell apart. One time then stands for several. */
  dense: boolean;
}

export interface JobRow extends JobSummary {
  /** Its namespace and name, as links have them. */
  id: string;
  words: string;
  isManual: boolean;
  /** The name of the job that it follows. */
  after: string | undefined;
  /** The run that made it failing, if that can be replayed. */
  failedRunId: string | undefined;
  /** How many occurrences it owes, failures included. */
  owedCount: number;
  /** The names of the jobs above it that lack a day which it owes. */
  atFault: string[];
  /** The runs whose replay waits or is going. */
  replaying: string[];
  timeline: Timeline;
  mayAct: boolean;
}

/** The jobs of a set that have no row of their own. */
export interface SetRow {
  id: string;
  set: string;
  namespace: string;
  folded: number;
  /** Worst first. */
  counts: [HealthState, number][];
  mayAct: boolean;
}

export interface Overview extends Frame {
  counts: Record<Filter, number>;
  /** How many of them have a failure to replay. */
  failing: number;
  /** How many of the jobs that are shown, on all pages, each button for many would change. */
  steerable: Record<BulkAction, number>;
  /** Whether the search is by label, so that the rows should show theirs. */
  isByLabel: boolean;
  /** How many rows there are on all pages. */
  matching: number;
  /** From 1. */
  page: number;
  pageSize: number;
  rows: (JobRow | SetRow)[];
  namespaces: string[];
}

export interface OwedOccurrence extends Pick<OwedEntry, "scheduledAt" | "date" | "reason" | "error" | "args"> {
  /** The reason in words, such as "fell in a suspension". */
  whatHappened: string;
  /** Undefined for one in a suspension that is still going on. */
  runId: string | undefined;
  /** Set while a job above lacks the day. */
  atFault: string | undefined;
  isBeingReplayed: boolean;
}

export interface OwedPage {
  /** Newest first. */
  occurrences: OwedOccurrence[];
  hasOlder: boolean;
  /** How many the job owes that status has no room to list. */
  unlisted: number;
  isAllFailures: boolean;
  /** How many of those that are listed are not being replayed yet. */
  awaitingReplay: number;
}

/**
 * `lost` was not done and is not owed, as under `catchUp: Latest`. `settled` has passed with nothing owed, and status no
 * longer has its run. `none` has no occurrence, or is from before the job.
 */
export type DayState =
  | "failed"
  | "blocked"
  | "owed"
  | "running"
  | "lost"
  | "dismissed"
  | "done"
  | "declined"
  | "settled"
  | "skipped"
  | "coming"
  | "none";

export interface JobDay {
  date: string;
  state: DayState;
  /** How many of its occurrences are owed. */
  owed?: number;
}

export interface Calendar {
  /** Such as 2027-03. */
  month: string;
  today: string;
  days: JobDay[];
}

export interface Chain {
  date: string;
  /** From the top down. `above` has the names in a job's `after` and `needs`. */
  stages: { name: string; above: string[]; state: DayState }[][];
  isCut: boolean;
}

export interface JobFacts {
  labels: Record<string, string>;
  isCommand: boolean;
  args: Record<string, unknown> | undefined;
  maySendArgs: boolean;
  followsCronJob: boolean;
  /** The names of the jobs that run after it. */
  followers: string[];
  /** Whether another job is above or below it. */
  isInChain: boolean;
  owedPage: OwedPage;
  except: string[];
  lastSuccessAt: string | undefined;
  timeout: string;
  maxAttempts: number;
  catchUp: string;
  concurrency: string;
  /** How many ended runs have waited long for onRun or the archive, and how many never reached them. */
  undelivered: number;
  dropped: number;
}

/** `givenArgs` is all that its handler was given, where that is known. */
export type ShownRun = Run & { givenArgs?: Record<string, unknown> };

export interface JobDetail extends Frame {
  id: string;
  /** Undefined for a deleted job, whose runs the archive may have. */
  job: (JobRow & JobFacts) | undefined;
  /** Newest first. One that is running has its time so far as `durationMs`. */
  runs: ShownRun[];
  requests: TakenRequest[];
}

export interface RunRow {
  /** The job's id. */
  job: string;
  run: ShownRun;
  isDeleted: boolean;
}

/** One page of the runs of a period. */
export interface RunsPage {
  rows: RunRow[];
  /** The `after` of the next page, if there is one. */
  next: string | undefined;
  /** How many ended runs may be missing, since they have yet to reach the archive. */
  awaited: number;
  namespaces: string[];
}

export type RunTotals = Partial<Record<Run["status"], number>>;

/** What a run's panel needs beyond the job's status. */
export interface RunLookup {
  archived: ShownRun | undefined;
  /** Set if the run's occurrence is owed. That is still known once its record has gone. */
  owed: OwedOccurrence | undefined;
  following: RunRow[];
}

/** The actions that can be applied to all the jobs of a search or a set. */
export type BulkAction = "suspend" | "resume" | "catch-up";

/** The actions that can first say what they will do. */
export type PlannedAction = BulkAction | "dismiss" | "backfill";

export type Action = PlannedAction | "trigger" | "replay" | "replay-failed" | "replay-set" | "retry" | "cancel";

/** An action's part in one job. */
export interface Step {
  /** The job's id. */
  job: string;
  text: string;
  /** What to send with the action, so that it does no more than `text` says. */
  fields: Record<string, string | undefined>;
}

export interface Plan {
  steps: Step[];
  /** What is left out, and why. */
  remarks: string[];
}

export interface ActionResult {
  message: string;
  /** The run that the action started. */
  runId?: string;
}
