import type { Cancel } from "../lib/clock.js";
import type {
  Condition,
  GivenSpec,
  Run,
  ScheduledJob,
  ScheduledJobStatus,
  SchedulerProcess,
} from "../api/scheduled-job.js";
import type {
  KubeJob,
  CronJobState,
  CronJobTimes,
  Ended,
  Failure,
  Notes,
  Observation,
  Running,
} from "../rules/facts.js";
import type { Invocation } from "../rules/invocation.js";

// Any call may reject. A write that rejects may still have happened, or may yet.

export interface Watcher<T> {
  /** Everything that exists: at first, and again after a gap. With `namespace`, everything in that one. */
  replaced(items: T[], namespace?: string): void;
  changed(item: T): void;
  deleted(item: T): void;
  /** The watch is open, so whatever a failure held back comes now. */
  connected?(): void;
}

/** The store will not take this status, however often it is asked. */
export class StatusRefused extends Error {}

export interface JobStore {
  watch(watcher: Watcher<ScheduledJob>): Cancel;
  /** Never stale. */
  read(name: string, namespace: string): Promise<ScheduledJob | undefined>;
  /** Writes only if the job is still at its resourceVersion, and gives undefined if it is not. */
  writeStatus(job: ScheduledJob, status: ScheduledJobStatus): Promise<ScheduledJob | undefined>;
  /** Likewise only if the job is still at its resourceVersion. */
  expire(job: ScheduledJob): Promise<void>;
}

/**
 * How far a replica with a hung handler is on its way to exiting. `finishing`: runs from before the hang are still
 * going. `leaving`: those runs have ended.
 */
export type RetirementStage = "finishing" | "leaving";

export interface Lease {
  /** Undefined once released. */
  holder: string | undefined;
  /** The holder's, so that a standby can see it die. An earlier version gives neither this nor `ledSince`. */
  process?: SchedulerProcess;
  /** Since when one replica or another has held it, with no gap of over a minute. */
  ledSince?: number;
  /** Set by a holder that wants a standby to take the Lease, although it has not expired. */
  retirement?: RetirementStage;
  durationSeconds: number;
  acquiredAt: number;
  renewedAt: number;
  /** Undefined for one that is yet to be created. */
  version: string | undefined;
}

export interface LeaseStore {
  /** A hint, for speed: it may be late or missing. */
  watch(changed: (lease: Lease) => void): Cancel;
  read(): Promise<Lease | undefined>;
  /** Writes only if the Lease is still at its version, and gives undefined if it is not. */
  write(lease: Lease): Promise<Lease | undefined>;
}

/** Calls handlers in this process. */
export interface Runner {
  /** Why the job's handler cannot be called, if it cannot. */
  check(job: ScheduledJob): Promise<string | undefined>;
  /** `changed` is called whenever the report does. */
  start(invocation: Invocation, changed: () => void): LocalAttempt;
}

export interface LocalAttempt {
  report(): Ended | Running;
  abort(why: Failure): void;
}

export type Liveness =
  | { state: "alive" | "unknown" }
  /** `crashed`: nobody had asked it to go. `culprit`: the run that blocked it until it ended itself. */
  | { state: "gone"; cause: string; crashed: boolean; culprit?: string; at?: number };

/** Finds out what has become of another scheduler's process. It says "gone" only on evidence. */
export type LivenessCheck = (process: SchedulerProcess) => Promise<Liveness>;

export interface KubeJobStore {
  /** Called with the UID of the ScheduledJob whose Jobs or Pods changed, and with none when the PodTemplates did. */
  watch(changed: (ownerUid?: string) => void): Cancel;
  /** Why no Pod can be made for the job, if none can. Afterwards `cached` has the Job of any deleted namesake. */
  check(job: ScheduledJob): Promise<string | undefined>;
  /** The CronJob that the job names, as last seen. Call `check` first. */
  cronJobOf?(job: ScheduledJob): CronJobState | undefined;
  /** Raises the times in that CronJob's status. */
  updateCronJob?(job: ScheduledJob, times: CronJobTimes): Promise<void>;
  /** The job's Jobs as last seen, which may be stale. In another namespace than its own, they would be forgeries. */
  cached(ownerUid: string, namespace: string | undefined): KubeJob[];
  /** What a Job knows of its ScheduledJob: a `snapshotOf` it at the claim. */
  ownerOf(job: KubeJob): ScheduledJob | undefined;
  /** Never stale. Undefined when neither that Job nor its Pod is left. */
  read(name: string, uid: string, namespace: string): Promise<KubeJob | undefined>;
  /** The latest progress and checkpoint in the log of a running handler's Pod, from `cursor` on. It moves the cursor. */
  notesOf?(ownerUid: string, jobUid: string, cursor: LogCursor): Promise<Notes | undefined>;
  /** Creates the attempt's Job suspended, or finds it if it exists. */
  create(
    job: ScheduledJob,
    name: string,
    claim: number,
    invocation: Invocation,
  ): Promise<KubeJob | { refused: string; permanent?: boolean }>;
  /** Lets it start, and detaches it. This and the calls below act only on that very Job, never on a namesake. */
  unsuspend(job: KubeJob): Promise<void>;
  reattach(job: KubeJob, owner: ScheduledJob): Promise<void>;
  /** Ends its Pod, keeping the logs if it has any. */
  stop(job: KubeJob): Promise<void>;
  remove(job: KubeJob): Promise<void>;
}

/** What one status write recorded. */
export interface Recorded {
  /** As stored by that write. */
  job: ScheduledJob;
  /** Each change of a run, in order. A stretch holds only the occurrences that were added to it. */
  runs: Run[];
  /** Set when the job has just stopped being Ready, or has a new reason not to be. */
  problem: Condition | undefined;
}

/** Hears of every write that this replica made. It is called in order, and nothing waits for it but a shutdown. */
export type Listener = (recorded: Recorded) => unknown;

/** A change of a run, for a listener outside the scheduler. */
export interface RunChange {
  job: ScheduledJob;
  run: Run;
  /** What the run was given. */
  spec?: GivenSpec;
}

/** Hears of every run that ends at least once, in order for each job. A call that rejects is made again. */
export interface DurableListener {
  name: string;
  /** Also of changes short of an end, at most once. */
  wantsChanges?: boolean;
  deliver(change: RunChange): Promise<unknown>;
}

/** The API server's wall clock, to within a second or two. */
export type ServerTime = () => number;

/** What a call has shown. Its age is on the monotonic clock, so that no step of the wall clock makes it look fresh. */
export type Finding = Omit<Observation, "confirmedAt"> & { ageMs: number };

/** How far the log of one Pod has been read. It begins empty. */
export interface LogCursor {
  /** Where the next look begins, on the clock of the Pod's node. */
  since?: number;
  /** Whether the latest look found much new output. */
  isBusy?: boolean;
}
