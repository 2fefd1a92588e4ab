import { isDeepStrictEqual } from "node:util";
import { reservationOf } from "../api/phase.js";
import { isInitialised, keyOf, type ScheduledJob, type ScheduledJobStatus } from "../api/scheduled-job.js";
import type { ReservedStart } from "../rules/facts.js";
import { startReserved } from "../rules/reservation.js";
import type { JobStore, Watcher } from "./ports.js";
import { versionOf, InformerCache } from "./informer-cache.js";

/**
 * The ScheduledJobs by UID, with three things that the store lacks: a job that is deleted stays, as a tombstone, until
 * its run has been seen to its end; a job whose status is wiped keeps the status that it had; and a reserved run that
 * has started is an attempt like any other.
 */
export class JobCache implements Watcher<ScheduledJob> {
  private readonly stored: InformerCache<ScheduledJob>;
  private readonly tombstones = new InformerCache<ScheduledJob>({ groupOf: ({ metadata }) => keyOf(metadata) });
  /** Those whose next turn must ask the store. */
  private readonly invalid = new Set<string>();
  /** Those that a read found gone, with their namespaces. Until the watch shows that too, it may still show older versions. */
  private readonly gone = new Map<string, string>();
  private readonly wiped = new Set<string>();
  /** The starts of reserved runs, until the store has their attempts. */
  private readonly unstored = new Map<string, ReservedStart>();

  constructor(
    private readonly store: JobStore,
    private readonly on: { changed(job: ScheduledJob): void; watched(job: ScheduledJob): void; listed(): void },
  ) {
    this.stored = new InformerCache({
      groupOf: ({ metadata }) => keyOf(metadata),
      merge: (job, held) => this.merge(job, held),
      changed: (job) => {
        this.tombstones.remove(job);
        on.changed(job);
      },
      deleted: (job) => this.bury(job),
    });
  }

  get(uid: string): ScheduledJob | undefined {
    return this.stored.get(uid) ?? this.tombstones.get(uid);
  }

  /** Without the tombstones. */
  existing(): ScheduledJob[] {
    return this.stored.all();
  }

  all(): ScheduledJob[] {
    return [...this.stored.all(), ...this.tombstones.all()];
  }

  /** By `keyOf` its namespace and name. */
  named(key: string): ScheduledJob[] {
    return this.stored.group(key);
  }

  isTombstone(uid: string): boolean {
    return this.tombstones.get(uid) !== undefined;
  }

  tombstonesNamed(key: string): ScheduledJob[] {
    return this.tombstones.group(key);
  }

  /** Whether the status held here has yet to be put back in the store. */
  isWiped(uid: string): boolean {
    return this.wiped.has(uid);
  }

  isUnstored(uid: string): boolean {
    return this.unstored.has(uid);
  }

  /** Gives the job with an attempt in place of its reservation, as it is held from now on. */
  startReserved(job: ScheduledJob, start: ReservedStart): ScheduledJob {
    const { uid } = job.metadata;
    if (this.isTombstone(uid)) return job;
    this.unstored.set(uid, start);
    this.stored.replace({ ...job, status: startReserved(job, start) });
    return this.stored.get(uid)!;
  }

  isInvalid(uid: string): boolean {
    return this.invalid.has(uid);
  }

  invalidate(uid: string): void {
    this.invalid.add(uid);
  }

  /** Asks the store for a job that is invalid. */
  async refresh(before: ScheduledJob): Promise<void> {
    const { name, namespace, uid } = before.metadata;
    const read = await this.store.read(name, namespace);
    this.invalid.delete(uid);
    if (read?.metadata.uid !== uid) {
      if (this.stored.get(uid)) this.gone.set(uid, namespace);
      this.stored.remove(before);
    } else if (this.get(uid) !== before) {
      this.written(read);
    } else if (versionOf(read) !== versionOf(before)) {
      // A read that began after `before` was seen is the truth even at a lower version: etcd was restored.
      this.stored.set(read);
    }
  }

  /** The answer to a write. */
  written(job: ScheduledJob): void {
    const tombstone = this.tombstones.get(job.metadata.uid);
    if (this.stored.get(job.metadata.uid)) this.stored.answered(job);
    else if (tombstone && versionOf(job) > versionOf(tombstone)) this.bury(this.withStart(job, tombstone));
  }

  /** A job that this replica has never seen, and that is deleted unless the watch merely lags. */
  recall(job: ScheduledJob): void {
    this.invalidate(job.metadata.uid);
    this.bury(job);
  }

  /** A tombstone's status has nowhere else to be stored. */
  writeTombstone(job: ScheduledJob, status: ScheduledJobStatus): ScheduledJob {
    const written = { ...job, status };
    this.unstored.delete(job.metadata.uid);
    this.tombstones.set(written);
    return written;
  }

  forget(tombstone: ScheduledJob): void {
    this.tombstones.remove(tombstone);
    this.invalid.delete(tombstone.metadata.uid);
    this.unstored.delete(tombstone.metadata.uid);
  }

  replaced(jobs: ScheduledJob[], namespace?: string): void {
    for (const [uid, itsOwn] of this.gone) if (!namespace || itsOwn === namespace) this.gone.delete(uid);
    this.stored.replaced(jobs, namespace);
    for (const job of jobs) {
      this.on.watched(job);
      const held = this.stored.get(job.metadata.uid);
      if (!held || versionOf(held) <= versionOf(job)) continue;
      this.invalidate(job.metadata.uid);
      this.on.changed(held);
    }
    this.on.listed();
  }

  changed(job: ScheduledJob): void {
    if (!this.gone.has(job.metadata.uid)) this.stored.changed(job);
    this.on.watched(job);
  }

  deleted(job: ScheduledJob): void {
    this.gone.delete(job.metadata.uid);
    this.stored.deleted(job);
  }

  private bury(job: ScheduledJob): void {
    const { uid, creationTimestamp, deletionTimestamp = creationTimestamp } = job.metadata;
    const tombstone = { ...job, metadata: { ...job.metadata, deletionTimestamp } };
    this.wiped.delete(uid);
    this.tombstones.set(tombstone);
    this.on.changed(tombstone);
  }

  private merge(job: ScheduledJob, held: ScheduledJob): ScheduledJob {
    // Initialising it anew would count every occurrence since its creation as still to run.
    if (isInitialised(held) && !isInitialised(job)) {
      this.wiped.add(job.metadata.uid);
      return { ...job, status: held.status };
    }
    this.wiped.delete(job.metadata.uid);
    return sharingHistory(this.withStart(job, held), held);
  }

  /** A new version that still has the reservation of the attempt that is held gets that attempt too. */
  private withStart(job: ScheduledJob, held: ScheduledJob): ScheduledJob {
    const start = this.unstored.get(job.metadata.uid);
    if (!start) return job;
    const [reservation, place] = [reservationOf(job), held.status.attempt?.journal];
    if (reservation?.page === place?.page && reservation?.slot === place?.slot)
      return { ...job, status: startReserved(job, start) };
    this.unstored.delete(job.metadata.uid);
    return job;
  }
}

/** History is most of a job, and hardly changes. A new copy with each version would fill the heap in a burst. */
function sharingHistory(job: ScheduledJob, held: ScheduledJob): ScheduledJob {
  const known = held.status.history;
  if (!known || !job.status.history) return job;
  const history = job.status.history.map(
    (run) => known.find((each) => each.id === run.id && isDeepStrictEqual(each, run)) ?? run,
  );
  return { ...job, status: { ...job.status, history } };
}
