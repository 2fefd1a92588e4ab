// The in-process attempts of this replica, from the claim that is sent until the outcome is recorded.
//
// What must always hold: a handler is called at most once for a claim, and only by the process that sent that claim.
import { goneAt, phaseOf, START_WINDOW_MS } from "../../api/phase.js";
import {
  isDeleted,
  isInitialised,
  type ScheduledJob,
  type ScheduledJobStatus,
  type SchedulerProcess,
} from "../../api/scheduled-job.js";
import { readSettings } from "../../api/settings.js";
import type { Clock } from "../../lib/clock.js";
import { CANCELLED, interrupted, type Ended, type Facts, type Failure, type Report } from "../../rules/facts.js";
import { invocationOf } from "../../rules/invocation.js";
import { canRepeatForFree } from "../../rules/outcome.js";
import type { Feature, Host, PendingWork, Verdict } from "../feature.js";
import type { LocalAttempt, Runner } from "../ports.js";

/** Longer than a process takes from the decision to exit until it is gone, and a second more for a timer that is early. */
const EXIT_TAKES_MS = 16_000;

const endedWith = (ended: Ended): LocalAttempt => ({ report: () => ended, abort() {} });
const UNSTARTED = endedWith({ state: "ended", outcome: { kind: "unstarted" } });

/** An attempt that this process has started, and whose outcome status does not have yet. */
export interface OwnAttempt {
  readonly jobName: string;
  /** `hung`: its handler is still going 30 s after the timeout, so only the end of the process can stop it. */
  state: "running" | "hung" | "ended";
  /** Whether its run would go again at no cost, if the process exited now. */
  readonly isRepeatable: boolean;
}

interface Started extends OwnAttempt {
  claim: number;
  attempt: LocalAttempt;
  /** By the stored status: from when a replica that cannot see this process counts the attempt as over. */
  goneAt: number;
  /** Of a handler that has hung: the first and the latest time at which it was seen still going. */
  hang?: { firstAt: number; latestAt: number };
}

export class LocalAttempts implements Feature {
  /** By UID, the number of the latest claim that was sent. Only that claim can start, and starting removes it. */
  private readonly sentClaims = new Map<string, number>();
  private readonly started = new Map<string, Started>();
  private readonly hung = new Set<Started>();
  private isClosed = false;

  constructor(
    private readonly ports: { runner: Runner; clock: Clock; process: SchedulerProcess },
    private readonly host: Host,
  ) {}

  /** Lets go of an attempt that has ended, once status no longer waits for its outcome. */
  track(job: ScheduledJob): void {
    const started = this.started.get(job.metadata.uid);
    if (!started) return;
    const attempt = this.current(job) && job.status.attempt;
    started.goneAt = attempt ? goneAt(attempt) : Infinity;
    if (!attempt && !this.isOccupied(job)) this.started.delete(job.metadata.uid);
  }

  hasWorkFor(job: ScheduledJob): boolean {
    return this.owns(job) || this.isOccupied(job);
  }

  observe(job: ScheduledJob, facts: Facts): void {
    facts.occupied = this.isOccupied(job);
    if (this.owns(job) && phaseOf(job.status)) facts.observation = { report: this.report(job), confirmedAt: facts.now };
  }

  /** Notes a claim before it is sent, because the watch may show it although the write's answer is lost. */
  beforeWrite({ metadata, status: before }: ScheduledJob, { attempt }: ScheduledJobStatus): void {
    const isOwnClaim = attempt?.process?.id === this.ports.process.id && attempt.claim !== before.attempt?.claim;
    if (isOwnClaim) this.sentClaims.set(metadata.uid, attempt.claim);
  }

  act(job: ScheduledJob, verdict: Verdict): void {
    for (const { kind } of verdict?.effects ?? []) {
      if (kind === "start") this.start(job);
      if (kind === "abort") this.started.get(job.metadata.uid)?.attempt.abort({ kind: "failed", ...CANCELLED });
    }
  }

  forget(uid: string): void {
    this.sentClaims.delete(uid);
  }

  /** There is no use in waiting for an attempt that has hung. */
  pending(): PendingWork | undefined {
    return this.started.size > this.hung.size ? "runs" : undefined;
  }

  /** The name of a job whose handler has hung in this process, if there is one. */
  get hungJob(): string | undefined {
    const [first] = this.hung;
    return first?.jobName;
  }

  /**
   * A replica that cannot see this process counts a hung attempt as over a minute after the last `hungAt` that was
   * stored. If those writes fail, only an exit keeps the job's next attempt from overlapping the hung handler.
   */
  get mustExitNow(): boolean {
    const now = this.ports.clock.now();
    // A hang is confirmed every 15 s, which wakes whoever waits for this. Its first report gets that long to be stored.
    return [...this.hung].some(({ goneAt, hang }) => hang?.latestAt !== hang?.firstAt && now >= goneAt - EXIT_TAKES_MS);
  }

  all(): OwnAttempt[] {
    return [...this.started.values()];
  }

  /** Whether status says that this process runs the job's attempt. */
  owns(job: ScheduledJob): boolean {
    return job.status.attempt?.process?.id === this.ports.process.id && isInitialised(job);
  }

  /** Whether a handler of the job is still going here although status has moved on, as after `cancel --force`. */
  isOccupied(job: ScheduledJob): boolean {
    return !this.current(job) && this.started.get(job.metadata.uid)?.attempt.report().state === "running";
  }

  /** How far the attempt of a job that this process `owns` has got. */
  report(job: ScheduledJob): Report {
    const current = this.current(job);
    if (current) return current.report();
    if (this.sentClaims.get(job.metadata.uid) === job.status.attempt?.claim) return { state: "claimed" };
    // Another leader made this attempt out of a reservation of ours, because it could not rule out that we had started it.
    if (job.status.attempt?.journal) return UNSTARTED.report();
    return { state: "ended", outcome: interrupted("The scheduler has no record of its own claim") };
  }

  /** Calls the handler for the claim in the job's status, if this process sent that claim and has not started it. */
  start(job: ScheduledJob): void {
    const { uid, name } = job.metadata;
    const phase = phaseOf(job.status);
    if (!phase || !this.sentClaims.delete(uid)) return;
    const { run, attempt } = phase;
    // If this process was paused for long after its claim, other replicas may soon count the attempt as gone.
    const isTooLate = Math.abs(this.ports.clock.now() - Date.parse(attempt.startedAt)) > START_WINDOW_MS;
    const mayStart = !isTooLate && !attempt.stopping && !isDeleted(job) && !this.isClosed;
    const changed = (): void => this.reportChanged(uid);
    this.started.set(uid, {
      claim: attempt.claim,
      attempt: mayStart ? this.ports.runner.start(invocationOf(job, run, attempt), changed) : UNSTARTED,
      jobName: name,
      state: "running",
      isRepeatable: canRepeatForFree(run, readSettings(job).maxAttempts),
      goneAt: goneAt(attempt),
    });
    if (!mayStart) changed();
  }

  /** Aborts every attempt that is going, and starts none after. */
  close(why: Failure): void {
    this.isClosed = true;
    for (const { attempt } of this.started.values()) attempt.abort(why);
  }

  private reportChanged(uid: string): void {
    const started = this.started.get(uid);
    const report = started?.attempt.report();
    if (started && report?.state === "ended") {
      // Thousands of ended runs may wait for their writes. Only their reports are kept, so that the rest can be freed.
      started.attempt = endedWith(report);
      started.state = "ended";
      this.hung.delete(started);
    } else if (started && report?.state === "running" && report.hungAt !== undefined) {
      started.state = "hung";
      started.hang = { firstAt: started.hang?.firstAt ?? report.hungAt, latestAt: report.hungAt };
      this.hung.add(started);
    }
    this.host.wake(uid);
  }

  /** The attempt that the job's status names, if this process has started it. */
  private current(job: ScheduledJob): LocalAttempt | undefined {
    const started = this.started.get(job.metadata.uid);
    return this.owns(job) && started?.claim === job.status.attempt?.claim ? started?.attempt : undefined;
  }
}
