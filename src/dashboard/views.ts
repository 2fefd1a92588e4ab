// What the server sends to the page. Times that the page computes with are milliseconds since the epoch.
import type { Run, TakenRequest, Unrepaired } from "../api/scheduled-job.js";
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
  /** How many rows there are on all pages. */
  matching: number;
  /** From 1. */
  page: number;
  pageSize: number;
  rows: (JobRow | SetRow)[];
  namespaces: string[];
}

export interface JobFacts {
  labels: Record<string, string>;
  isCommand: boolean;
  args: Record<string, unknown> | undefined;
  maySendArgs: boolean;
  followsCronJob: boolean;
  /** The names of the jobs that run after it. */
  followers: string[];
  unrepaired: (Unrepaired & { isBeingReplayed: boolean })[];
  olderUnrepaired: number;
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
  /** From 1. */
  page: number;
  hasMore: boolean;
  namespaces: string[];
}

/** What a run's panel needs beyond the job's status. */
export interface RunLookup {
  archived: ShownRun | undefined;
  following: RunRow[];
}

export type Action =
  "trigger" | "replay" | "replay-failed" | "replay-set" | "dismiss" | "retry" | "cancel" | "suspend" | "resume";

export interface ActionResult {
  message: string;
  /** The run that the action started. */
  runId?: string;
}
