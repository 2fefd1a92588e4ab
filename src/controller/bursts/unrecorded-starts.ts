// A reserved run starts before its job's status says so. This overlay makes the cache show such a run as an ordinary
// attempt, so that the rules and the other features need no case of their own for it.
//
// What must always hold: the attempt is shown for exactly as long as the stored status still has its reservation.
import { recordDeadline, reservationOf } from "../../api/phase.js";
import type { JournalPlace, ScheduledJob } from "../../api/scheduled-job.js";
import { startReserved, type ReservedStart } from "../../rules/reservation.js";
import type { JobCache, Overlay } from "../job-cache.js";

interface UnrecordedStart extends JournalPlace {
  start: ReservedStart;
  deadline: number;
}

export class UnrecordedStarts implements Overlay {
  private readonly starts = new Map<string, UnrecordedStart>();

  constructor(private readonly cache: JobCache) {
    cache.addOverlay(this);
  }

  has(uid: string): boolean {
    return this.starts.has(uid);
  }

  /** By when readers of the job's stored reservation expect to find its run in status. */
  recordDeadlineOf(uid: string): number | undefined {
    return this.starts.get(uid)?.deadline;
  }

  /** Notes that the job's reserved run has started, and gives the job as the cache now shows it. The caller wakes it. */
  add(job: ScheduledJob, start: ReservedStart): ScheduledJob {
    const { uid } = job.metadata;
    const { cache } = this;
    if (cache.isTombstone(uid)) return cache.writeTombstone(job, startReserved(job, start));
    const reservation = job.status.reservation!;
    this.starts.set(uid, {
      page: reservation.page,
      slot: reservation.slot,
      start,
      deadline: recordDeadline(reservation),
    });
    cache.overlayChanged(uid);
    return cache.get(uid)!;
  }

  apply(job: ScheduledJob): ScheduledJob {
    const known = this.starts.get(job.metadata.uid);
    if (!known) return job;
    const reservation = reservationOf(job);
    if (reservation?.page === known.page && reservation.slot === known.slot) {
      return { ...job, status: startReserved(job, known.start) };
    }
    this.forget(job.metadata.uid);
    return job;
  }

  forget(uid: string): void {
    this.starts.delete(uid);
  }
}
