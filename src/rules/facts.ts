// What `decide` is told of the world.
import type {
  Feed,
  Followed,
  JournalPlace,
  Run,
  ScheduledJob,
  SchedulerProcess,
  UpstreamPosition,
} from "../api/scheduled-job.js";
import type { Problem } from "../api/settings.js";
import { formatDuration } from "../schedule/duration.js";

export interface Failure {
  kind: "failed";
  reason: "HandlerError" | "TimedOut" | "Interrupted" | "Cancelled" | "PodFailed" | "PodNotStarted";
  error: string;
  /** The top of the stack, where the handler threw an error. */
  stack?: string;
  /** No retry can help. */
  permanent?: boolean;
  /** A deploy, a drain, a preemption or another job's fault ended it. */
  blameless?: boolean;
  /** Beyond that, the CronJob's podFailurePolicy does not count it. */
  ignored?: boolean;
  /** The scheduler's process died under the attempt, and nobody had asked it to. */
  crashed?: boolean;
  /** In that crash: the handler that had so many runs going that their number is the likely cause. */
  contention?: Contention;
}

export interface Contention {
  handler: string;
  runs: number;
}

/** How an attempt ended. */
export type Outcome =
  | { kind: "succeeded" }
  | { kind: "deferred"; deferMs: number }
  | { kind: "skipped"; why: string }
  /** Its runner knows that it never called the handler. */
  | { kind: "unstarted" }
  | Failure;

/** What a handler has said of itself so far. */
export type Notes = Pick<Run, "checkpoint" | "progress">;

/** Where the attempt in `status.attempt` has got to. */
export type Report =
  /** Somebody has to be asked first. */
  | { state: "unknown" }
  /** This process sent the claim, and has not called the handler. */
  | { state: "claimed" }
  /** Another process runs it, and whether the handler is still going only that process knows. */
  | { state: "elsewhere"; seenAlive: boolean }
  /** Its Job exists and is still suspended. */
  | { state: "held"; uid: string; image?: string }
  /** Its Job is free to go, but the handler's container has not started. */
  | { state: "pending"; since: number; cause?: string }
  | Running
  | Ended;

export interface Running {
  state: "running";
  since: number;
  seenAlive: boolean;
  /** Set when the attempt has already failed, but its handler has not returned. */
  trouble?: Failure;
  /** Set from 30 s after the timeout, in a process that can end itself: when the handler was last seen still going. */
  hungAt?: number;
  notes?: Notes;
}

export interface Ended {
  state: "ended";
  outcome: Outcome;
  startedAt?: number;
  /** Absent when nobody saw it end. */
  endedAt?: number;
  notes?: Notes;
}

export interface Observation {
  report: Report;
  /** The time as of which the report is certain. -Infinity for what only a cache says. */
  confirmedAt: number;
  /** Why the latest call about this attempt failed, if it did. */
  callError?: string;
  kubeJob?: KubeJob;
}

/** The Job of one attempt, together with its Pod. */
export interface KubeJob {
  namespace: string;
  name: string;
  uid: string;
  claim: number;
  runId: string;
  /** False while it is still suspended as it was created. */
  wasUnsuspended: boolean;
  /** Released, and not yet handed back to its ScheduledJob. Meanwhile it outlives that resource. */
  detached: boolean;
  /** Someone else suspended it after its release. To resume it would start its attempt a second time. */
  suspendedAgain: boolean;
  deleting: boolean;
  report: Report;
  /** Whether its Pod is running or may yet, and has not been told to stop. */
  active: boolean;
  /** Set when the report rests on something that was not found, which a cache cannot vouch for. */
  inferred: boolean;
}

/** Where a job stands in the line for its concurrency group. */
export interface Turn {
  /** Whether there is room for its next start. */
  granted: boolean;
  /** Since when it has stood in line, if it does. */
  since?: number;
  /** Whether it is a crash, and not its limit, that keeps the line short of room. */
  throttled?: boolean;
}

/** The CronJob that a job runs in place of. */
export interface CronJobState {
  /** Why the job may not run it. */
  validationError?: string;
  /** A Job of the CronJob's own that has not finished. */
  activeJob?: string;
  /** The last occurrence that the CronJob started, else its creation. */
  through?: number;
  followed?: Followed;
  /** What its status says, or was last refused; and why that was. */
  times?: CronJobTimes;
  refusal?: string;
}

export type CronJobTimes = Partial<Record<"lastScheduleTime" | "lastSuccessfulTime", string>>;

/** This replica's listeners that must hear of every run that ends. */
export interface Delivery {
  listeners: string[];
  /** Whether that listener has heard of that run, although the outbox does not say so yet. */
  isDelivered(listener: string, run: Run): boolean;
  /** Since when any of them has. */
  deliveredSince: number | undefined;
}

/** Set where the scheduler has somewhere to send notices. */
export interface Notices {
  /** The names of those that want to hear of this job. */
  destinations: string[];
  /** For a job with a notice: since when this replica has seen nothing wrong with it. */
  wellSince: number | undefined;
  /** Whether this replica has sent that message there. */
  wasSent(this: void, destination: string, messageId: string): boolean;
}

/** The job that this one follows. */
export interface Upstream {
  feed: Feed | undefined;
  /** The job whose schedule the chain keeps, unless the chain is broken further up. */
  first: ScheduledJob | undefined;
}

export interface Followers {
  jobs: ScheduledJob[];
  /** The last outcome of the job's feed that the watch has shown, and with it every follower that there was by then. */
  watchedThrough: number;
}

/** A slot in a burst, for a job that is due then. */
export interface Offer {
  dueAt: number;
  startBy: number;
  place: JournalPlace;
}

/** The start of a reserved run. */
export interface ReservedStart {
  /** Undefined if nobody knows. It was then no later than `noticedAt`. */
  at: number | undefined;
  noticedAt: number;
  /** The journal is lost, so it may not have started at all. */
  isUncertain?: boolean;
}

/** Everything that `decide` needs beyond the resource itself. */
export interface Facts {
  now: number;
  /** Only what is due by this time may start. It is `now`, except in a single evaluation of an earlier time. */
  dueBy: number;
  /** Since when this replica has led the job. One that does not lead only sees to its own attempt. */
  leadingSince: number | undefined;
  /** Since when one replica or another has led, with no gap of over a minute. */
  ledSince?: number;
  process: SchedulerProcess;
  /** The zone of the job, if its spec names none. */
  defaultTimezone?: string;
  /** Someone has wiped the stored status. The job that is being decided has the status from before that. */
  isStatusWiped?: boolean;
  /** Whether the handler loads and, in Job mode, its PodTemplate exists; and whether its `after` holds. */
  specCheck: "ready" | "checking" | Problem;
  /** Of the attempt in status, if there is one. */
  observation: Observation | undefined;
  /** The job's Jobs as last seen, which may be stale. */
  kubeJobs: KubeJob[];
  /** A handler of this job is still going in this process, although status has moved on without it. */
  occupied: boolean;
  /** The run of a deleted job of the same name, while that is still going. */
  predecessor: string | undefined;
  /** The occurrence that such a job ran just before it was deleted. */
  predecessorRanFor?: number;
  cronJob?: CronJobState;
  upstream?: Upstream;
  /** Where to start from, for a job that has only just come to follow another. */
  joinsAt?: UpstreamPosition;
  followers?: Followers;
  delivery?: Delivery;
  notices?: Notices;
  turn: Turn;
  offer?: Offer;
  /**
   * `held`: this replica can still admit the job's reservation. `unknown`: another process may have run it.
   * Without either, a reservation in status has never started, and never will.
   */
  reservation?: "held" | "unknown";
  /** The attempt began from a reservation, and the store has yet to hear of it. */
  isUnstored?: boolean;
  /** The journal keeps the attempt's outcome safe, so status can wait for it. */
  isJournaled?: boolean;
}

/** The facts that every decision needs, as they are until a feature of the controller says otherwise. */
export const NO_FEATURE_FACTS = {
  specCheck: "checking",
  observation: undefined,
  kubeJobs: [],
  occupied: false,
  predecessor: undefined,
  turn: { granted: false },
} satisfies Partial<Facts>;

/** Why a scheduler stops, which becomes the error of the attempts that do not finish. */
export interface StopCause {
  why: string;
  /** Whether that costs them no attempt. */
  blameless: boolean;
}

export const SHUTDOWN: StopCause = { why: "The scheduler shut down in mid-run", blameless: true };

export const CANCELLED = { reason: "Cancelled", error: "Cancelled on request." } as const;

export function timedOut(timeoutSeconds: number, inProcess: boolean): Failure {
  const hint = inProcess ? ", or use mode: Job for long or blocking work" : "";
  return {
    kind: "failed",
    reason: "TimedOut",
    error: `Timed out after ${formatDuration(timeoutSeconds * 1000)}. Raise timeout${hint}.`,
  };
}

export const HOW_TO_MEND_A_HANG =
  "Pass context.signal to what it awaits, or give that a time limit of its own, such as statement_timeout for a query. Or use mode: Job.";

/** The failure of an attempt whose handler could be stopped only by ending its process. */
export function ignoredSignal(timeoutSeconds: number): Failure {
  const timeout = formatDuration(timeoutSeconds * 1000);
  return {
    kind: "failed",
    reason: "TimedOut",
    error: `The handler ignored its signal, and was still going 30s after its timeout of ${timeout}. ${HOW_TO_MEND_A_HANG}`,
  };
}

/** The failure of an in-process attempt whose scheduler went away. */
export function interrupted(cause: string, how: Pick<Failure, "blameless" | "crashed" | "contention"> = {}): Failure {
  return {
    kind: "failed",
    reason: "Interrupted",
    error: `${cause}. With mode: Job, a run has its own Pod and outlives the scheduler.`,
    ...how,
  };
}
