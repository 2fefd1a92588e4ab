import { isInitialised, openRun, type ScheduledJob } from "../resource/scheduled-job.js";
import type { BatchAttempts } from "./batch/batch-attempts.js";
import type { LocalAttempts } from "./in-process/local-attempts.js";
import type { JobCache } from "./job-cache.js";
import type { BatchStore } from "./ports.js";

interface Dependencies {
  cache: JobCache;
  local: LocalAttempts;
  batch: BatchAttempts;
  isOurs(job: ScheduledJob): boolean;
  leadingSince(job: ScheduledJob): number | undefined;
  changed(uid: string): void;
}

/** Deleting a job stops its schedule, not its run. Its tombstone stays until that run has ended, and a namesake waits. */
export class DeletedJobs {
  constructor(
    private readonly ports: { batch: BatchStore },
    private readonly on: Dependencies,
  ) {}

  /** A Job may have outlived a deleted ScheduledJob whose last versions this replica never saw. Says whether one has. */
  recall(uid: string): boolean {
    const { cache, batch } = this.on;
    const tombstone = cache.get(uid);
    if (tombstone && !cache.isTombstone(uid)) return false;
    const job = batch.recall(uid, tombstone);
    const isOurs = job?.metadata.uid === uid && this.on.isOurs(job) && isInitialised(job);
    if (isOurs) cache.recall(job);
    return isOurs;
  }

  /** Whether this replica may yet have to see the run to its end. Another process sees to its own. */
  hasRunLeft(tombstone: ScheduledJob): boolean {
    const { metadata, status } = tombstone;
    if (!this.on.isOurs(tombstone) || !isInitialised(tombstone)) return false;
    if (this.ports.batch.cached(metadata.uid).some(({ detached }) => detached)) return true;
    return this.on.leadingSince(tombstone) !== undefined && openRun(status) !== undefined && !status.attempt?.process;
  }

  /** The run of a deleted job of the same name, while that is still going. */
  predecessorOf({ metadata }: ScheduledJob): string | undefined {
    const { cache, local } = this.on;
    const going = cache.tombstonesNamed(metadata.name).find((each) => each.status.attempt ?? local.isOccupied(each));
    return going?.status.lastRun?.id;
  }

  wakeNamesake({ metadata }: ScheduledJob): void {
    for (const job of this.on.cache.named(metadata.name)) {
      if (job.metadata.uid !== metadata.uid) this.on.changed(job.metadata.uid);
    }
  }
}
