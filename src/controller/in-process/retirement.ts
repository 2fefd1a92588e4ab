// A handler that ignores its timeout can be stopped only by ending its process. Retirement is how a replica gets
// there at no cost to other jobs: it offers its Lease to a standby, lets its other runs finish, and then exits.
//
// What must always hold: while a standby may still come, this replica leads until that standby has taken the Lease.
import type { Logger } from "pino";
import type { Cancel, Clock } from "../../lib/clock.js";
import type { StopCause } from "../../rules/facts.js";
import { MINUTE, SECOND } from "../../schedule/duration.js";
import type { LeaderElection } from "../leader-election.js";
import type { OwnAttempt } from "./local-attempts.js";

const CHECK_EVERY_MS = 250;
/** A standby sees the offer on its watch at once, or else at its next read of the Lease, within two seconds. */
const WAIT_FOR_STANDBY_MS = 3 * SECOND;
/** The kubelet waits up to five minutes to restart a container that has often exited, and the app then has to boot. */
const WAIT_FOR_RESTARTING_PEER_MS = 6 * MINUTE;

interface Replica {
  election: LeaderElection;
  attempts(): OwnAttempt[];
  mustExitNow(): boolean;
  /** The process is to exit now, with no grace for the runs that are left. */
  exit(cause: StopCause): void;
}

/** Begins when a handler has hung. It goes on even if that handler returns, since other replicas expect the exit. */
export class Retirement {
  /** The "earlier runs": those that were going when the handler hung. Runs that started since are the "later runs". */
  private readonly earlier: Set<OwnAttempt>;
  private readonly cause: StopCause;
  /** On the monotonic clock: since when this replica has led with none of the earlier runs left. */
  private readyToLeaveSince: number | undefined;
  /** The first later runs to hold up the exit because they cannot be repeated. The list is made once, and never grows. */
  private unrepeatable: OwnAttempt[] | undefined;
  private cancelCheck: Cancel | undefined;

  constructor(
    private readonly ports: { clock: Clock; log: Logger },
    private readonly replica: Replica,
    jobName: string,
  ) {
    this.earlier = new Set(replica.attempts());
    this.cause = { why: `The scheduler was ended because ${jobName} ignored its timeout`, blameless: true };
    ports.log.warn({ job: jobName }, "retiring: this process will exit once its other runs have finished");
    this.check();
  }

  stop(): void {
    this.cancelCheck?.();
  }

  private check(): void {
    const others = this.replica.attempts().filter(({ state }) => state !== "hung");
    const hasEarlierRuns = others.some((attempt) => this.earlier.has(attempt));
    this.replica.election.retire(hasEarlierRuns ? "finishing" : "leaving");

    const isLeading = this.replica.election.leadingSince() !== undefined;
    if (isLeading && !hasEarlierRuns) this.readyToLeaveSince ??= this.ports.clock.monotonic();
    else this.readyToLeaveSince = undefined;

    const isDone = isLeading ? this.mayLeaveAsLeader(others) : others.length === 0;
    if (isDone || this.replica.mustExitNow()) return this.replica.exit(this.cause);
    this.cancelCheck = this.ports.clock.after(CHECK_EVERY_MS, () => this.check());
  }

  /** No standby has taken the Lease, so nothing runs from the exit until this process is started again. */
  private mayLeaveAsLeader(laterRuns: OwnAttempt[]): boolean {
    if (this.readyToLeaveSince === undefined) return false;
    // Replicas that take turns to hang would otherwise soon both be waiting for the kubelet, with nobody leading.
    const waitMs = this.replica.election.hasSwappedWithAnotherPod ? WAIT_FOR_RESTARTING_PEER_MS : WAIT_FOR_STANDBY_MS;
    if (this.ports.clock.monotonic() < this.readyToLeaveSince + waitMs) return false;
    const unrepeatable = laterRuns.filter(({ state, isRepeatable }) => state === "running" && !isRepeatable);
    if (unrepeatable.length === 0) return true;
    // Unrepeatable runs may follow each other with no gap, and so hold up the exit for good. So once the runs
    // in `this.unrepeatable` have ended and others are going, this replica gives up the Lease and starts no more.
    this.unrepeatable ??= unrepeatable;
    if (this.unrepeatable.every(({ state }) => state !== "running")) void this.replica.election.stop();
    return false;
  }
}
