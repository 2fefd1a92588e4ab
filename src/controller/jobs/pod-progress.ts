import { isDeepStrictEqual } from "node:util";
import { backoffMs, type Cancel, type Clock } from "../../lib/clock.js";
import type { FailureLog } from "../../lib/failure-log.js";
import { phaseOf } from "../../api/phase.js";
import type { ScheduledJob } from "../../api/scheduled-job.js";
import type { Notes } from "../../rules/facts.js";
import type { KubeJobStore, LogCursor } from "../ports.js";

const FIRST_LOOK_MS = 2000;
/** A checkpoint that has not been read is lost with its node. */
const LONGEST_LOOK_MS = { usually: 30_000, withCheckpoints: 5000 };

interface Watched {
  jobUid: string;
  cursor: LogCursor;
  notes?: Notes;
  cancel?: Cancel;
}

/**
 * Reads the progress and checkpoints of handlers in Pods from their logs. It looks often while they change or the log
 * is busy, and seldom at a handler that shows none.
 */
export class PodProgress {
  private readonly watched = new Map<string, Watched>();

  constructor(
    private readonly ports: { kubeJobs: KubeJobStore; clock: Clock },
    private readonly on: { changed(uid: string): void; logFailure: FailureLog },
  ) {}

  of({ metadata, status }: ScheduledJob): Notes | undefined {
    const watched = this.watched.get(metadata.uid);
    return watched?.jobUid === status.attempt?.batchJobUid ? watched?.notes : undefined;
  }

  track({ metadata: { uid }, spec, status }: ScheduledJob, leads: boolean): void {
    const isShowing = leads && this.ports.kubeJobs.notesOf && spec.handler && phaseOf(status)?.name === "inPod";
    const jobUid = isShowing ? status.attempt?.batchJobUid : undefined;
    if (jobUid === this.watched.get(uid)?.jobUid) return;
    this.forget(uid);
    if (!jobUid) return;
    const watched = { jobUid, cursor: {} };
    this.watched.set(uid, watched);
    this.lookLater(uid, watched, 1);
  }

  forget(uid: string): void {
    this.watched.get(uid)?.cancel?.();
    this.watched.delete(uid);
  }

  stop(): void {
    for (const uid of this.watched.keys()) this.forget(uid);
  }

  private lookLater(uid: string, watched: Watched, round: number): void {
    const look = async (): Promise<void> => {
      const notes = await this.ports.kubeJobs
        .notesOf?.(uid, watched.jobUid, watched.cursor)
        .catch((error: unknown) => void this.on.logFailure("could not read a Pod's progress", error));
      if (this.watched.get(uid) !== watched) return;
      const isNews = notes !== undefined && !isDeepStrictEqual(notes, watched.notes);
      if (isNews) watched.notes = notes;
      // The kubelet soon rotates a busy log, and what has not been read by then is out of reach.
      this.lookLater(uid, watched, isNews || watched.cursor.isBusy ? 1 : round + 1);
      if (isNews) this.on.changed(uid);
    };
    const longestMs = LONGEST_LOOK_MS[watched.notes?.checkpoint ? "withCheckpoints" : "usually"];
    watched.cancel = this.ports.clock.after(backoffMs(round, FIRST_LOOK_MS, longestMs), () => void look());
  }
}
