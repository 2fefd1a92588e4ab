import { within } from "../lib/clock.js";
import type { ScheduledJob } from "../api/scheduled-job.js";
import { interrupted, SHUTDOWN, type StopCause } from "../rules/facts.js";
import { Controller, type ControllerPorts } from "./controller.js";
import { LeaderElection } from "./leader-election.js";
import type { LeaseStore } from "./ports.js";
import { Retirement } from "./in-process/retirement.js";

/** After the grace: time for aborted handlers to return, and for their outcomes to be written. */
const LAST_WORDS_MS = 2000;
/** And then for the listeners to hear of them. Together, within the five seconds that the chart adds to the grace. */
const LAST_CALLS_MS = 2500;
const STALLED_MS = 1000;

export interface ReplicaOptions {
  scheduler: string;
  timezone: string | undefined;
}

/** One replica of a scheduler: a controller that works while the election lets it. */
export class Replica {
  /** Resolves when a handler has hung, and the time has come to `stop` with no grace and to end the process. */
  readonly retired: Promise<StopCause>;
  private readonly controller: Controller;
  private readonly election: LeaderElection;
  private retirement: Retirement | undefined;
  private stopping = false;

  constructor(
    private readonly ports: ControllerPorts & { leases: LeaseStore },
    { scheduler, timezone, eligible }: ReplicaOptions & { eligible?: (isEligible: boolean) => void },
  ) {
    this.election = new LeaderElection(ports, { leadershipChanged: () => this.controller.resync(), eligible });
    this.controller = new Controller(ports, {
      scheduler,
      timezoneOf: () => timezone,
      leadingSince: () => this.election.leadingSince(),
      ledSince: () => this.election.ledSince,
      isRetiring: (process) => this.election.isRetiring(process),
    });
    this.retired = new Promise((exit) => void this.retireAfterHang(exit));
  }

  /** Resolves once it has the jobs and stands for election. */
  async start(): Promise<void> {
    await this.controller.start();
    if (!this.stopping) this.election.start();
  }

  get isLeading(): boolean {
    return this.election.leadingSince() !== undefined;
  }

  jobs(): ScheduledJob[] {
    return this.controller.jobs();
  }

  /** Hands over the Lease at once, and gives its handlers the grace to finish. */
  async stop(graceMs: number, cause = SHUTDOWN): Promise<void> {
    this.stopping = true;
    this.retirement?.stop();
    const released = this.election.stop();
    await drain(this.controller, this.ports, graceMs, cause);
    await within(this.ports.clock, LAST_WORDS_MS, released);
  }

  private async retireAfterHang(exit: (cause: StopCause) => void): Promise<void> {
    const { controller, election } = this;
    let jobName: string | undefined;
    await controller.until(() => (jobName = controller.hungJob) !== undefined);
    if (this.stopping) return;
    this.retirement = new Retirement(
      this.ports,
      { election, attempts: () => controller.ownAttempts(), mustExitNow: () => controller.mustExitNow, exit },
      jobName!,
    );
  }
}

/** Stops a controller that no longer leads. */
export async function drain(
  controller: Controller,
  { clock }: Pick<ControllerPorts, "clock">,
  graceMs: number,
  { why, blameless }: StopCause,
): Promise<void> {
  controller.hurryDeliveries();
  controller.resync();
  const drained = controller.until(() => controller.isDrained);
  await within(clock, graceMs, Promise.race([drained, controller.until(() => controller.mustExitNow)]));
  controller.abortAttempts(interrupted(why, { blameless }));
  await within(clock, LAST_WORDS_MS, drained);
  // An outcome that is not written is work done twice, so they get for as long as they keep going through.
  for (let before = Infinity; 0 < controller.pendingWrites && controller.pendingWrites < before;) {
    before = controller.pendingWrites;
    await within(
      clock,
      STALLED_MS,
      controller.until(() => controller.pendingWrites === 0),
    );
  }
  await within(
    clock,
    LAST_CALLS_MS,
    controller.until(() => controller.isAnnounced),
  );
  controller.stop();
}
