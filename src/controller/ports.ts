// The ports: all that the controller needs of the world. kube/ has them for a cluster, and memory/ for `dev` and the tests.
//
// What must always be assumed: any call may reject, and a write that rejects may have happened all the same, or may yet.
import type { Cancel } from "../lib/clock.js";
import type {
  Condition,
  GivenSpec,
  Run,
  ScheduledJob,
  ScheduledJobStatus,
  SchedulerProcess,
} from "../api/scheduled-job.js";
import type { KubeJob, CronJobState, CronJobTimes, Ended, Failure, Notes, Running } from "../rules/facts.js";
import type { Invocation } from "../rules/invocation.js";

/** What this replica is to work on. It only saves wasted effort: the guarded writes are what keep runs apart. */
export interface Ownership {
  scheduler: string;
  /** The zone of the job, if its spec names none. */
  timezoneOf(job: ScheduledJob): string | undefined;
  /** Since when this replica has led the job, if it does. */
  leadingSince(job: ScheduledJob): number | undefined;
  /** Since when one replica or another has led, with no gap of over a minute. */
  ledSince?(): number | undefined;
  /** Whether that process has a hung handler, and is going to exit. */
  isRetiring?(process: SchedulerProcess): boolean;

  // Only a single run has these three.

  /** Nothing starts that is due after this time. */
  dueBy?: number;
  /** The job was decided, and needs neither a write, nor an answer, nor room in its group. */
  finished?(this: void, job: ScheduledJob): void;
  /** Another job of its chain has given the job more to do. */
  woken?(uid: string): void;
}

export interface Watcher<T> {
  /** Gives everything that exists: at first, and again after a gap in the watch. With `namespace`, everything in that one. */
  replaced(items: T[], namespace?: string): void;
  changed(item: T): void;
  deleted(item: T): void;
  /** The watch has been refused for a while, as after its namespace was deleted. A whole list follows, if anything. */
  forbidden?(namespace?: string): void;
  /** The watch is open again after a failure, and the changes that it missed follow. */
  connected?(): void;
}

/** The API server will not take this status, however often it is asked. */
export class StatusRefused extends Error {}

/** The ScheduledJobs. */
export interface JobStore {
  watch(watcher: Watcher<ScheduledJob>): Cancel;
  /** Asks the API server, and never a cache. */
  read(name: string, namespace: string): Promise<ScheduledJob | undefined>;
  /** Writes only if the job is still at its resourceVersion, and gives undefined if it is not. */
  writeStatus(job: ScheduledJob, status: ScheduledJobStatus): Promise<ScheduledJob | undefined>;
  /** Deletes the job, but only if it is still at its resourceVersion. */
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
  /** The holder's process, so that a standby can find out that it has died, and need not wait for the Lease to expire. */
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
  /** Only makes a handover quicker. A change may be shown late, or never. */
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
  /** `crashed`: nobody had asked the process to stop. `culprit`: the id of the run that blocked it until it was ended. */
  | { state: "gone"; cause: string; crashed: boolean; culprit?: string; at?: number };

/** Finds out what has become of another scheduler's process. It says "gone" only on evidence. */
export type LivenessCheck = (process: SchedulerProcess) => Promise<Liveness>;

/** The Kubernetes Jobs of Job mode, with their Pods and what they are made from. */
export interface KubeJobStore {
  /** `changed` gets the UID of the ScheduledJob whose Jobs or Pods have changed, or nothing if the PodTemplates have. */
  watch(changed: (ownerUid?: string) => void): Cancel;
  /** Why no Pod can be made for the job, if none can. Afterwards `cached` has the Jobs of any deleted job of that name. */
  check(job: ScheduledJob): Promise<string | undefined>;
  /** The CronJob that the job names, as last seen. Call `check` first. */
  cronJobOf?(job: ScheduledJob): CronJobState | undefined;
  /** Moves the times in that CronJob's status forward. */
  updateCronJob?(job: ScheduledJob, times: CronJobTimes): Promise<void>;
  /** A ScheduledJob's Jobs as last seen, which may be stale. A Job in another namespace that names it is forged, and left out. */
  cached(ownerUid: string, namespace: string | undefined): KubeJob[];
  /** The snapshot of its ScheduledJob that a Job carries, from the time of the claim. */
  ownerOf(job: KubeJob): ScheduledJob | undefined;
  /** Asks the API server, and never a cache. Undefined when neither that Job nor its Pod is left. */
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
  /**
   * Lets the Job start, and takes its owner reference away, so that it outlives a deletion of its ScheduledJob.
   * This call and those below act only on the Job with that UID, never on a later one of the same name.
   */
  unsuspend(job: KubeJob): Promise<void>;
  /** Gives the Job its owner reference back. */
  reattach(job: KubeJob, owner: ScheduledJob): Promise<void>;
  /** Ends the Job's Pod, and keeps the Pod's log if it has one. */
  stop(job: KubeJob): Promise<void>;
  remove(job: KubeJob): Promise<void>;
}

/** What one status write recorded. */
export interface Recorded {
  /** As stored by that write. */
  job: ScheduledJob;
  /** The version that the write replaced. Absent where the change is stored elsewhere than in status. */
  before?: ScheduledJob;
  /** Each change of a run, in order. A range of occurrences that did not run holds only those that this write added. */
  runs: Run[];
  /** Set when the job has just stopped being Ready, or has a new reason not to be. */
  problem: Condition | undefined;
}

/** Is called for each write of this replica, in order. Nothing waits for it but a shutdown. */
export type Listener = (recorded: Recorded) => unknown;

/** A change of a run, for a listener outside the scheduler. */
export interface RunChange {
  job: ScheduledJob;
  run: Run;
  /** The handler and the arguments that the run was given, whatever has been edited since. */
  spec?: GivenSpec;
}

/** Gets every run that ends at least once, in order for each job. A call that rejects is made again. */
export interface DurableListener {
  name: string;
  /** Whether it also gets the changes short of a run's end. Those are delivered at most once. */
  wantsChanges?: boolean;
  deliver(change: RunChange): Promise<unknown>;
}

/** The API server's wall clock, to within a second or two. */
export type ServerTime = () => number;

/** How far the log of one Pod has been read. It begins empty. */
export interface LogCursor {
  /** Where the next read begins, on the clock of the Pod's node. */
  since?: number;
  /** Whether the latest read found much new output. */
  isBusy?: boolean;
}
