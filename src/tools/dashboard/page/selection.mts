import type { JobDetail, Run, RunLog } from "../views.js";
import { call } from "./api.mjs";

const LOG_POLL_MS = 3000;

/** The run that a job's page shows in full, with its log. */
export class Selection {
  run: Run | undefined;
  log: RunLog | undefined;
  /** The run has left the history. What was known of it stays on screen. */
  isGone = false;
  /** The state of the run when its log was last read, and how many reads in a row have found it so. */
  private lastRead = { state: "", times: 0, at: 0 };
  private reading: string | undefined;

  constructor(private readonly changed: () => void) {}

  /** With no run in the address: the failure to be understood, else the latest run. */
  update({ job, runs }: JobDetail, wanted: string | undefined): void {
    const id = wanted ?? job.failedRunId ?? job.lastRun?.id ?? runs[0]?.id;
    if (id !== this.run?.id) this.run = this.log = undefined;
    const run = runs.find((each) => each.id === id);
    this.isGone = id !== undefined && !run;
    if (!run) return;
    this.run = run;
    void this.readLog(job.name, run);
  }

  private async readLog(job: string, { id, status, attempts, finishedAt }: Run): Promise<void> {
    const state = `${id} ${status} ${attempts}`;
    const times = this.log && state === this.lastRead.state ? this.lastRead.times : 0;
    // An ended run is read twice, because its last lines can reach the log after its status.
    const isFresh = times > 0 && (Date.now() - this.lastRead.at < LOG_POLL_MS || (finishedAt && times >= 2));
    if (isFresh || this.reading === id) return;

    this.reading = id;
    const log = await call<RunLog>("GET", [job, "log"], { run: id }).catch((error: Error) => ({
      lines: this.log?.lines ?? [],
      notes: [`The log cannot be read: ${error.message}`],
    }));
    if (this.reading === id) this.reading = undefined;
    if (this.run?.id !== id) return;
    this.log = log;
    this.lastRead = { state, times: times + 1, at: Date.now() };
    this.changed();
  }
}
