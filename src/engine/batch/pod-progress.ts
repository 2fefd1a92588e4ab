import { isDeepStrictEqual } from "node:util";
import { backoffMs, type Cancel, type Clock } from "../../lib/clock.js";
import type { FailureLog } from "../../lib/failure-log.js";
import { phaseOf } from "../../resource/phase.js";
import type { Progress, ScheduledJob } from "../../resource/scheduled-job.js";
import type { BatchStore } from "../ports.js";

const FIRST_LOOK_MS = 2000;
const LONGEST_LOOK_MS = 30_000;

interface Watched {
  jobUid: string;
  progress?: Progress;
  cancel?: Cancel;
}

/** Reads the progress of handlers in Pods from their logs: often while it changes, and seldom for one that shows none. */
export class PodProgress {
  private readonly watched = new Map<string, Watched>();

  constructor(
    private readonly ports: { batch: BatchStore; clock: Clock },
    private readonly on: { changed(uid: string): void; logFailure: FailureLog },
  ) {}

  of({ metadata, status }: ScheduledJob): Progress | undefined {
    const watched = this.watched.get(metadata.uid);
    return watched?.jobUid === status.attempt?.batchJobUid ? watched?.progress : undefined;
  }

  track({ metadata: { uid }, spec, status }: ScheduledJob, leads: boolean): void {
    const isShowing = leads && this.ports.batch.progressOf && spec.handler && phaseOf(status)?.name === "inPod";
    const jobUid = isShowing ? status.attempt?.batchJobUid : undefined;
    if (jobUid === this.watched.get(uid)?.jobUid) return;
    this.forget(uid);
    if (!jobUid) return;
    const watched = { jobUid };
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
      const progress = await this.ports.batch
        .progressOf?.(uid, watched.jobUid)
        .catch((error: unknown) => void this.on.logFailure("could not read a Pod's progress", error));
      if (this.watched.get(uid) !== watched) return;
      const isNews = progress !== undefined && !isDeepStrictEqual(progress, watched.progress);
      this.lookLater(uid, watched, isNews ? 1 : round + 1);
      if (!isNews) return;
      watched.progress = progress;
      this.on.changed(uid);
    };
    watched.cancel = this.ports.clock.after(backoffMs(round, FIRST_LOOK_MS, LONGEST_LOOK_MS), () => void look());
  }
}
