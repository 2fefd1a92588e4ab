// The facts: everything that `decide` knows of the world beyond the ScheduledJob itself.
import type {
  Feed,
  Followed,
  JournalPlace,
  Run,
  ScheduledJob,
  SchedulerProcess,
  UpstreamPosition,
} from "../api/scheduled-job.js";
import type { Handover } from "../api/handover.js";
import type { JobsAbove } from "../api/jobs-above.js";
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
  /** A deploy, a drain, a preemption or another job ended the attempt. */
  blameless?: boolean;
  /** The attempt is blameless, and the CronJob's podFailurePolicy also says to ignore it. */
  ignored?: boolean;
  /** The scheduler's process died under the attempt, and nobody had asked it to. */
  crashed?: boolean;
  /** Set if one handler had so many runs going that their number is the likely cause of the crash. */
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
  /** The attempt's runner knows that it never called the handler. */
  | { kind: "unstarted" }
  | Failure;

/** The checkpoint and progress that a handler has reported so far. */
export type Notes = Pick<Run, "checkpoint" | "progress">;

/** Where the attempt in `status.attempt` has got to. */
export type Report =
  /** Nothing is known until the attempt's process or Job has been looked up. */
  | { state: "unknown" }
  /** This process sent the claim, and has not called the handler. */
  | { state: "claimed" }
  /** Another process runs the attempt. Only that process knows whether the handler is still running. */
  | { state: "elsewhere"; seenAlive: boolean }
  /** The attempt's Job exists and is still suspended. */
  | { state: "held"; uid: string; image?: string }
  /** The Job is unsuspended, but the handler's container has not started. */
  | { state: "pending"; since: number; cause?: string }
  | Running
  | Ended;

export interface Running {
  state: "running";
  since: number;
  seenAlive: boolean;
  /** Set when the attempt has already failed, but its handler has not returned. */
  trouble?: Failure;
  /** When a hung handler was last seen running. Set from 30 s after the timeout, in a process that can end itself. */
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
  /** The time as of which the report is certain. -Infinity if the report comes only from a cache. */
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
  /** False while the Job is still suspended, as every Job is when it is created. */
  wasUnsuspended: boolean;
  /**
   * The Job has no owner from when it is unsuspended until it is reattached, so that it outlives a deleted
   * ScheduledJob.
   */
  detached: boolean;
  /** Someone else suspended the Job after it was unsuspended. Resuming it would start its attempt a second time. */
  suspendedAgain: boolean;
  deleting: boolean;
  report: Report;
  /** Whether its Pod is running or may yet, and has not been told to stop. */
  active: boolean;
  /** Set when the report is inferred from a missing object, which a stale cache could also explain. */
  inferred: boolean;
}

/** Where a job stands in the limiter's queue for its concurrency group. */
export interface Turn {
  /** Whether there is room for its next start. */
  granted: boolean;
  /** Since when the job has been queued, if it is. */
  since?: number;
  /** Whether the job waits because of a crash throttle rather than its own limit. */
  throttled?: boolean;
}

/** The CronJob that a job runs in place of. */
export interface CronJobState {
  /** Undefined if there is no such CronJob. */
  handover?: Handover;
  /** Why the job may not run this CronJob. */
  validationError?: string;
  /** An unfinished Job that the CronJob itself started. */
  activeJob?: string;
  /** The last occurrence that the CronJob started, else its creation if that came before the job's. */
  through?: number;
  followed?: Followed;
  /** The times in the CronJob's status, or those whose write was last refused. */
  times?: CronJobTimes;
  /** Why that write was refused. */
  refusal?: string;
}

export type CronJobTimes = Partial<Record<"lastScheduleTime" | "lastSuccessfulTime", string>>;

/** This replica's listeners, such as onRun and the archive. Each run that ends must be delivered to all of them. */
export interface Delivery {
  listeners: string[];
  /** Whether the run has been delivered to the listener, although the outbox does not say so yet. */
  isDelivered(listener: string, run: Run): boolean;
  /** When the oldest such delivery was made. */
  deliveredSince: number | undefined;
}

/** Set where the scheduler has somewhere to send notices. */
export interface Notices {
  /** The names of the destinations that get this job's notices. */
  destinations: string[];
  /** Those of `destinations` that hear of no trouble with one of these jobs, of the same namespace. */
  unawareOf(this: void, names: string[]): string[];
  /** Whether the job of this name, in the same namespace, owes anything. */
  isOwing(this: void, name: string): boolean;
  /** Whether this replica has sent the message to the destination. */
  wasSent(this: void, destination: string, messageId: string): boolean;
}

/** The job that this one follows. */
export interface Upstream {
  job: ScheduledJob;
  feed: Feed | undefined;
  /** The job whose schedule the chain keeps, unless the chain is broken further up. */
  first: ScheduledJob | undefined;
}

export interface Followers {
  jobs: ScheduledJob[];
  /** Whether any job names this one in `needs`. */
  isNeeded: boolean;
  /**
   * The number of the last outcome in the job's feed that the watch has shown. Every follower that existed by then is
   * in `jobs`.
   */
  watchedThrough: number;
}

/** A slot in a burst, for a job that is due then. */
export interface Offer {
  dueAt: number;
  startBy: number;
  place: JournalPlace;
}

/** What is known of a job that has a slot in a burst, or is offered one. */
export interface BurstFacts {
  offer?: Offer;
  /** Another process may have run the reservation. Until the journal says, any write could contradict that run. */
  isUnknown?: boolean;
  /** This replica can still start the reservation. A reservation that is neither held nor unknown will never start. */
  isHeld?: boolean;
  /** The attempt began from a reservation, and the stored status does not have it yet. */
  isStartUnrecorded?: boolean;
  /** For such an attempt: by when those who read the stored reservation expect to find the run in status. */
  recordDeadline?: number;
  /** The journal keeps the attempt's end safe, so status can wait for it. */
  isEndJournaled?: boolean;
  /** The log and the listeners have been given that end already. */
  isEndAnnounced?: boolean;
}

/** Everything that `decide` needs beyond the resource itself. */
export interface Facts {
  now: number;
  /** Only what is due by this time may start. It equals `now`, except when running once for an earlier time. */
  dueBy: number;
  /** Since when this replica has led the job. A replica that does not lead only looks after its own attempt. */
  leadingSince: number | undefined;
  /** Since when one replica or another has led, with no gap of over a minute. */
  ledSince?: number;
  process: SchedulerProcess;
  /** The zone of the job, if its spec names none. */
  defaultTimezone?: string;
  /** Someone has wiped the stored status. The job that is being decided has the status from before that. */
  isStatusWiped?: boolean;
  /** Whether the handler loads and, in Job mode, its PodTemplate exists; and whether its `after` and `needs` hold. */
  specCheck: "ready" | "checking" | Problem;
  /** What is known of the attempt in status, if there is one. */
  observation: Observation | undefined;
  /** The job's Jobs as last seen, which may be stale. */
  kubeJobs: KubeJob[];
  /** A handler of this job is still going in this process, although status has moved on without it. */
  occupied: boolean;
  /** The run of a predecessor (a deleted job of the same name), while that run is still going. */
  predecessor: string | undefined;
  /** The occurrence that a predecessor ran just before it was deleted. */
  predecessorRanFor?: number;
  cronJob?: CronJobState;
  upstream?: Upstream;
  /** The jobs in `after` and `needs`. Set only for a job that has any, and while all of them are valid. */
  above?: JobsAbove;
  /** Where to start from, for a job that has only just come to follow another. */
  joinsAt?: UpstreamPosition;
  followers?: Followers;
  delivery?: Delivery;
  notices?: Notices;
  turn: Turn;
  burst?: BurstFacts;
}

/** The facts that the reconciler itself knows. */
type BasicFacts = Pick<
  Facts,
  "now" | "dueBy" | "leadingSince" | "ledSince" | "process" | "defaultTimezone" | "isStatusWiped"
>;

/**
 * The facts as they are before the controller's features have filled in theirs. Every field is there from the start,
 * because V8 reads objects of one shape much faster.
 */
export function blankFacts(basics: BasicFacts): Facts {
  return {
    now: basics.now,
    dueBy: basics.dueBy,
    leadingSince: basics.leadingSince,
    ledSince: basics.ledSince,
    process: basics.process,
    defaultTimezone: basics.defaultTimezone,
    isStatusWiped: basics.isStatusWiped,
    specCheck: "checking",
    observation: undefined,
    kubeJobs: [],
    occupied: false,
    predecessor: undefined,
    predecessorRanFor: undefined,
    cronJob: undefined,
    upstream: undefined,
    above: undefined,
    joinsAt: undefined,
    followers: undefined,
    delivery: undefined,
    notices: undefined,
    turn: { granted: false },
    burst: undefined,
  };
}

/** Why a scheduler stops, which becomes the error of the attempts that do not finish. */
export interface StopCause {
  why: string;
  /** Whether those runs may go again without using up an attempt. */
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
