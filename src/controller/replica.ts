// One replica of a scheduler: a controller that works while the leader election lets it.
//
// What must always hold: a replica gives up the Lease before it waits for its runs, so that a deploy delays no job.
import type { ScheduledJob } from "../api/scheduled-job.js";
import { within } from "../lib/clock.js";
import { SHUTDOWN, type StopCause } from "../rules/facts.js";
import { AFTER_ABORT_MS, Controller, type ControllerPorts } from "./controller.js";
import { Retirement } from "./in-process/retirement.js";
import { LeaderElection } from "./leader-election.js";
import type { LeaseStore } from "./ports.js";

export interface ReplicaOptions {
  scheduler: string;
  /** The zone of the jobs that name none. */
  timezone: string | undefined;
}

export class Replica {
  /** Resolves when a handler has hung, and the time has come to `stop` with no grace and to end the process. */
  readonly retired: Promise<StopCause>;
  private readonly controller: Controller;
  private readonly election: LeaderElection;
  private retirement: Retirement | undefined;
  private isStopping = false;

  /** `eligible` is called when this replica's clock has become too wrong for it to lead, or right again. */
  constructor(
    private readonly ports: ControllerPorts & { leases: LeaseStore },
    { scheduler, timezone, eligible }: ReplicaOptions & { eligible?: (isEligible: boolean) => void },
  ) {
    this.controller = new Controller(ports, {
      scheduler,
      timezoneOf: () => timezone,
      leadingSince: () => this.election.leadingSince(),
      ledSince: () => this.election.ledSince,
      isRetiring: (process) => this.election.isRetiring(process),
    });
    this.election = new LeaderElection(ports, this.controller.processes, {
      leadershipChanged: () => this.controller.resync(),
      eligible,
    });
    this.retired = new Promise((exit) => void this.retireAfterHang(exit));
  }

  /** Resolves once the replica has listed the jobs and stands for election. */
  async start(): Promise<void> {
    await this.controller.start();
    if (!this.isStopping) this.election.start();
  }

  get isLeading(): boolean {
    return this.election.leadingSince() !== undefined;
  }

  jobs(): ScheduledJob[] {
    return this.controller.jobs();
  }

  /** Hands over the Lease at once, and gives its handlers the grace to finish. */
  async stop(graceMs: number, cause = SHUTDOWN): Promise<void> {
    this.isStopping = true;
    this.retirement?.stop();
    const released = this.election.stop();
    await this.controller.drain(graceMs, cause);
    await within(this.ports.clock, AFTER_ABORT_MS, released);
  }

  private async retireAfterHang(exit: (cause: StopCause) => void): Promise<void> {
    const { controller, election } = this;
    await controller.until(() => controller.hungJob !== undefined);
    const jobName = controller.hungJob;
    if (this.isStopping) return;
    // The handler may have returned in the very moment that it was found to hang.
    if (jobName === undefined) return this.retireAfterHang(exit);
    this.retirement = new Retirement(
      this.ports,
      { election, attempts: () => controller.ownAttempts(), mustExitNow: () => controller.mustExitNow, exit },
      jobName,
    );
  }
}
