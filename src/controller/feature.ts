// How a feature of the controller plugs into the reconciler. features.ts lists them all.
//
// What must always hold: no hook waits. A feature does its slow work, such as a call to the API server, in the
// background, keeps the answer, and wakes the job, whose next decision then gets that answer as a fact.
import type { ScheduledJob, ScheduledJobStatus } from "../api/scheduled-job.js";
import type { FailureLog } from "../lib/failure-log.js";
import type { Decision, Write } from "../rules/decide.js";
import type { Facts } from "../rules/facts.js";
import type { Demand } from "./concurrency/limiter.js";
import type { JobCache } from "./job-cache.js";
import type { Recorded } from "./ports.js";

/**
 * What became of a job in one pass: a whole decision, or only a wake time from a shortcut.
 * Undefined where this replica neither leads the job nor has work for it.
 */
export type Verdict = Partial<Decision> | undefined;

/**
 * What a feature is still busy with. A shutdown gives `runs` its grace, and `deliveries` a little longer.
 * It does not wait for `calls` to the API server, which the next leader makes again.
 */
export type PendingWork = "runs" | "deliveries" | "calls";

/**
 * Every hook is optional. A pass calls `track`, `shortcut`, `hasWorkFor`, `observe`, `act` and `afterPass`. A turn in the
 * write queue calls `track`, `hasWorkFor`, `observe`, `beforeWrite` and `writeEnded`, and `recorded` follows once the write is stored.
 */
export interface Feature {
  /** Sees the job before each decision. If it replaces or removes the job in the cache, the job's pass ends. */
  track?(job: ScheduledJob): void;
  /** Whether this process has something of the job to finish, so that it must decide the job even as a standby. */
  hasWorkFor?(job: ScheduledJob): boolean;
  /** Saves the cost of a decision, where the feature knows that it would only be to wait. */
  shortcut?(job: ScheduledJob): Verdict;
  /** Fills in its part of the facts, or corrects those of earlier features. It makes no call, and never throws. */
  observe?(job: ScheduledJob, facts: Facts): void;
  /** Sees a status before it is sent. From then on that write may commit, even if its answer never comes. */
  beforeWrite?(job: ScheduledJob, status: ScheduledJobStatus): void;
  /** The API server has answered a status write, or has not. Not called for a conflict. */
  writeEnded?(job: ScheduledJob, failure: { error: unknown } | undefined): void;
  /** Sees each write of this replica, once it is known to be stored. */
  recorded?(recorded: Recorded): void;
  /** Carries out its part of the decision. */
  act?(job: ScheduledJob, verdict: Verdict): void;
  /** Called once all the jobs that changed together have been reconciled. */
  afterPass?(): void;

  /** Drops what may be out of date, since every job is about to be reconciled afresh. */
  resync?(): void;
  /** Drops all that it keeps of a deleted job. */
  forget?(uid: string): void;
  /** Undefined while it is idle. */
  pending?(): PendingWork | undefined;
  /** Whether it is making time-critical writes of its own, which the reconciler's background writes would slow down. */
  needsFastWrites?(): boolean;
  /** Leaves no timer or watch. */
  stop?(): void;
}

/** What other features may ask of one that starts and ends runs before status shows that. */
export interface RunsAheadOfStatus {
  /** Whether it is not known yet what another process has done with the job. */
  isUnknown(job: ScheduledJob): boolean;
  /** Whether another process may have started a run of a job whose status shows none. */
  mayHaveStarted(job: ScheduledJob): boolean;
  /** Whether a deleted job may have a start or an end that its last status lacks, and has to be kept until that is known. */
  keepsTombstone(job: ScheduledJob): boolean;
  /** Where the outcome of the job's attempt is, if it has one that status lacks. */
  outcomeIn(job: ScheduledJob): "journal" | "next write" | undefined;
  /**
   * Call with every new demand of a job. Gives what the limiter is to be told for now. A start whose time is still to
   * come is taken out of the demand, and the feature puts it in line at that time.
   */
  holdBackEarlyStart(uid: string, demand: Demand): Demand;
  /** The job's turn has been granted. Gives true if that starts its run with no new decision. */
  takesTurn(uid: string): boolean;
}

/** What the reconciler offers its features. */
export interface Host {
  readonly cache: JobCache;
  readonly logFailure: FailureLog;
  /** This scheduler's jobs, as last seen. */
  jobs(): ScheduledJob[];
  /** Whether the job belongs to this scheduler, and not to another one in its namespace. */
  isOurs(job: ScheduledJob): boolean;
  /** Since when this replica has led the job, if it does. */
  leadingSince(job: ScheduledJob): number | undefined;
  /** Whether any feature `hasWorkFor` the job. */
  hasWorkFor(job: ScheduledJob): boolean;
  /** How many of the job's status writes have failed in a row, while it backs off. */
  writeFailuresOf(uid: string): number;
  /** Has the job reconciled, as soon as the code that is running has finished. */
  wake(uid: string): void;
  /** The same for thousands of jobs, a few in each turn of the event loop. */
  wakeGradually(uids: Iterable<string>): void;
  /** Has every job reconciled afresh. */
  resync(): void;
  /** Lets go of a deleted job for good. */
  forget(tombstone: ScheduledJob): void;
  /** Gives a write's changes to the log and the listeners before it is stored. They must be stored elsewhere already, as in the journal. */
  announceEarly(job: ScheduledJob, write: Write): void;
  /** Call when `pending` may have changed and no job was woken. */
  notifyWaiters(): void;
}
