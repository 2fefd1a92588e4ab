// What one listener has yet to get of one job, in order, and the runs that it has got which are still in `status.outbox`.
// A run that was announced early counts as in the outbox for as long as status shows it as going.
//
// What must always hold: a run that has ended leaves the line only when it is delivered, or is no longer in the outbox.
import { hasEnded, type Run, type ScheduledJob } from "../../api/scheduled-job.js";
import type { DurableListener, RunChange } from "../ports.js";

/** Changes short of a run's end are stored nowhere, and must not fill the heap behind a listener that is slow. */
const MAX_OPEN_CHANGES = 100;

export class Channel {
  readonly key: string;
  /** Whether the listener failed to take the last run that it was given. */
  isFailing = false;
  private line: RunChange[] = [];
  /** Whether the listener is being called with the first of the line. */
  private isCalling = false;
  /** The runs that the listener has got, by their fingerprints, for as long as the outbox still has them. */
  private readonly delivered = new Map<string, Run>();

  constructor(
    readonly uid: string,
    readonly listener: DurableListener,
  ) {
    this.key = `${uid}/${listener.name}`;
  }

  get next(): RunChange | undefined {
    return this.line[0];
  }

  /** Whether a delivery waits for the status write that acknowledges it. */
  get hasDelivered(): boolean {
    return this.delivered.size > 0;
  }

  isDelivered(run: Run): boolean {
    return this.delivered.has(fingerprintOf(run));
  }

  /** The runs in the job's outbox that this listener has not got. */
  undelivered(job: ScheduledJob): Run[] {
    return this.inOutbox(job).filter((run) => !this.isDelivered(run));
  }

  /** Those of the undelivered runs that are not in line either. */
  unqueued(job: ScheduledJob): Run[] {
    const queued = new Set(this.line.map(({ run }) => fingerprintOf(run)));
    return this.undelivered(job).filter((run) => !queued.has(fingerprintOf(run)));
  }

  /** Puts the changes that this replica has just recorded in line. */
  addRecorded(job: ScheduledJob, changes: Run[]): void {
    const waiting = this.unqueued(job);
    const wantsChanges = this.listener.wantsChanges && !this.isFailing;
    const own = changes.flatMap((change) => {
      if (hasEnded(change)) return waiting.filter((run) => fingerprintOf(run) === fingerprintOf(change));
      return wantsChanges ? [change] : [];
    });
    const hasNewSummary = waiting.some((run) => run.foldedSince);
    if (own.length === 0 && !hasNewSummary) return;
    // What another replica left undelivered is older, so it goes first.
    this.add(job, [...waiting.filter((run) => !own.includes(run)), ...own]);
  }

  /** Puts all of the job's outbox in line. */
  addAll(job: ScheduledJob): void {
    this.add(job, this.unqueued(job));
  }

  /** Lets go of the runs that this version of the job no longer has in its outbox. */
  dropAcknowledged(job: ScheduledJob): void {
    const stored = new Set(this.inOutbox(job).map(fingerprintOf));
    const goingId = job.status.attempt && job.status.lastRun?.id;
    const isKept = (run: Run): boolean => run.id === goingId || stored.has(fingerprintOf(run));
    for (const [fingerprint, run] of this.delivered) if (!isKept(run)) this.delivered.delete(fingerprint);
    this.line = this.line.filter(({ run }, index) => (index === 0 && this.isCalling) || !hasEnded(run) || isKept(run));
  }

  /** Gives the change with which to call the listener, if there is one. */
  beginCall(): RunChange | undefined {
    this.isCalling = this.next !== undefined;
    return this.next;
  }

  /** A change short of a run's end is tried only once. */
  endCall(wasDelivered: boolean): void {
    const { run } = this.next!;
    this.isCalling = false;
    if (!hasEnded(run)) {
      this.line.shift();
    } else if (wasDelivered) {
      this.line.shift();
      this.delivered.set(fingerprintOf(run), run);
      this.isFailing = false;
    } else {
      this.line = this.line.filter((change) => hasEnded(change.run));
      this.isFailing = true;
    }
  }

  private add(job: ScheduledJob, runs: Run[]): void {
    // The job's status is left out, or a long line would keep a hundred versions of it in memory.
    const slimJob = { ...job, status: {} };
    const hasRoom = this.line.filter(({ run }) => !hasEnded(run)).length < MAX_OPEN_CHANGES;
    const added = runs
      .filter((run) => hasRoom || hasEnded(run))
      .map((run) => ({
        job: slimJob,
        run,
        spec: job.status.specs?.find((spec) => spec.generation === run.generation),
      }));
    // A summary stands for the oldest runs of the outbox, so it goes to the front.
    this.line.splice(this.isCalling ? 1 : 0, 0, ...added.filter(({ run }) => run.foldedSince));
    this.line.push(...added.filter(({ run }) => !run.foldedSince));
  }

  private inOutbox({ status: { outbox = [] } }: ScheduledJob): Run[] {
    return outbox.filter(({ unheardBy }) => unheardBy.includes(this.listener.name)).map(({ run }) => run);
  }
}

/** The id alone would not do, since a range of skipped occurrences has the id of its first. */
function fingerprintOf({ id, status, finishedAt, count }: Run): string {
  return `${id} ${status} ${finishedAt} ${count}`;
}
