// The ScheduledJobs as this replica knows them, by UID.
//
// At the bottom is a plain informer cache, which holds only what the API server has sent. Three things are laid over it:
//
//   tombstones     A job that is deleted stays, until its last run has been seen to its end.
//   wiped status   A job whose status someone has wiped keeps the status that it had, until that is written back.
//   overlays       A feature may know more of a job than its stored status does, such as that a run has started.
//
// What must always hold: `get` never goes back to an older version of a job, unless a read shows that etcd was restored.
import { isDeepStrictEqual } from "node:util";
import { isInitialised, keyOf, type ScheduledJob, type ScheduledJobStatus } from "../api/scheduled-job.js";
import { InformerCache, versionOf } from "./informer-cache.js";
import type { JobStore, Watcher } from "./ports.js";

/** What a feature knows of a job beyond its stored status. */
export interface Overlay {
  /** Gives the job as it really is, or the same job if there is nothing to add. Called with each stored version. */
  apply(job: ScheduledJob): ScheduledJob;
  /** The job's status will never be stored again, so there is nothing left to lay anything over. */
  forget(uid: string): void;
}

export interface Subscriber {
  /** `get` gives a new version of the job or its tombstone, or a list has made the job stale. */
  changed?(job: ScheduledJob): void;
  /** The watch itself has shown this version. The answer to a write can be ahead of the watch. */
  watched?(job: ScheduledJob): void;
  /** The job can no longer be seen. It may still exist, so nothing of it is to be cancelled or cleaned up. */
  lost?(tombstone: ScheduledJob): void;
  /** All jobs have been listed for the first time. */
  listed?(): void;
}

export class JobCache implements Watcher<ScheduledJob> {
  private readonly stored = new InformerCache<ScheduledJob>({
    groupOf: ({ metadata }) => keyOf(metadata),
    merge: (job, before) => this.merge(job, before),
    changed: (job) => this.show(job),
    deleted: (job) => this.bury(this.withOverlays(job)),
  });
  private readonly tombstones = new InformerCache<ScheduledJob>({ groupOf: ({ metadata }) => keyOf(metadata) });
  private readonly wipedStatuses = new Map<string, ScheduledJobStatus>();
  private readonly overlays: Overlay[] = [];
  /** The stored jobs that look different with all that laid over them. */
  private readonly overlaid = new Map<string, ScheduledJob>();
  private readonly revisions = new Map<string, number>();
  private lastRevision = 0;
  private readonly stale = new Set<string>();
  /** The namespaces of jobs that a read found gone, by UID. The watch may still show older versions of those jobs. */
  private readonly goneAheadOfWatch = new Map<string, string>();
  private readonly subscribers: Subscriber[] = [];
  private hasListed = false;

  constructor(private readonly store: JobStore) {}

  subscribe(subscriber: Subscriber): void {
    this.subscribers.push(subscriber);
  }

  get(uid: string): ScheduledJob | undefined {
    return this.overlaid.get(uid) ?? this.stored.get(uid) ?? this.tombstones.get(uid);
  }

  /** A number that changes whenever what `get` gives for that job does. */
  revisionOf(uid: string): number | undefined {
    return this.revisions.get(uid);
  }

  /** All jobs but the tombstones. */
  existing(): ScheduledJob[] {
    return this.stored.all().map((job) => this.overlaid.get(job.metadata.uid) ?? job);
  }

  all(): ScheduledJob[] {
    return [...this.existing(), ...this.tombstones.all()];
  }

  /** The jobs whose namespace and name have this `keyOf`. There are two only while the watch lags behind a read. */
  named(key: string): ScheduledJob[] {
    return this.stored.group(key).map((job) => this.overlaid.get(job.metadata.uid) ?? job);
  }

  // Overlays.

  addOverlay(overlay: Overlay): void {
    this.overlays.push(overlay);
  }

  /** Call when an overlay has learnt something new of a job. The subscribers are not told, so the caller wakes the job. */
  overlayChanged(uid: string): void {
    const job = this.stored.get(uid);
    if (!job) return;
    this.overlaid.set(uid, this.withOverlays(job));
    this.revisions.set(uid, ++this.lastRevision);
  }

  /** Whether the status that `get` gives has yet to be written back. */
  isWiped(uid: string): boolean {
    return this.wipedStatuses.has(uid);
  }

  // Tombstones.

  isTombstone(uid: string): boolean {
    return this.tombstones.get(uid) !== undefined;
  }

  tombstonesNamed(key: string): ScheduledJob[] {
    return this.tombstones.group(key);
  }

  /** Adds a job that this replica never saw. It is stale, because the job may exist and the watch merely lag. */
  addTombstone(job: ScheduledJob): void {
    this.stale.add(job.metadata.uid);
    this.bury(job);
  }

  /** A tombstone's status has nowhere else to be stored. The subscribers are not told, so the caller wakes the job. */
  writeTombstone(job: ScheduledJob, status: ScheduledJobStatus): ScheduledJob {
    const written = { ...job, status };
    for (const overlay of this.overlays) overlay.forget(job.metadata.uid);
    this.tombstones.set(written);
    this.revisions.set(job.metadata.uid, ++this.lastRevision);
    return written;
  }

  forget(tombstone: ScheduledJob): void {
    const { uid } = tombstone.metadata;
    this.tombstones.remove(tombstone);
    this.stale.delete(uid);
    this.revisions.delete(uid);
    for (const overlay of this.overlays) overlay.forget(uid);
  }

  // Reads and writes.

  /** Whether the job must be read from the API server before anything is decided about it. */
  isStale(uid: string): boolean {
    return this.stale.has(uid);
  }

  markStale(uid: string): void {
    if (this.get(uid)) this.stale.add(uid);
  }

  /** Reads a stale job from the API server. */
  async refresh(uid: string): Promise<void> {
    const before = this.get(uid)!;
    const revision = this.revisionOf(uid);
    const { name, namespace } = before.metadata;
    const read = await this.store.read(name, namespace);
    this.stale.delete(uid);
    if (read?.metadata.uid !== uid) {
      if (this.stored.get(uid)) this.goneAheadOfWatch.set(uid, namespace);
      this.stored.remove(before);
    } else if (this.revisionOf(uid) !== revision) {
      this.written(read);
    } else if (versionOf(read) !== versionOf(before)) {
      // The read began after the cached version was seen, so it is the truth even at a lower version: etcd was restored.
      this.stored.set(read);
    }
  }

  /** Takes in the answer to a write. */
  written(job: ScheduledJob): void {
    const tombstone = this.tombstones.get(job.metadata.uid);
    if (this.stored.get(job.metadata.uid)) this.stored.answered(job);
    else if (tombstone && versionOf(job) > versionOf(tombstone)) this.bury(this.withOverlays(job));
  }

  // The watch.

  replaced(jobs: ScheduledJob[], namespace?: string): void {
    const foundGone = jobs.filter(({ metadata }) => this.goneAheadOfWatch.has(metadata.uid));
    for (const [uid, itsNamespace] of this.goneAheadOfWatch) {
      const isListed = foundGone.some(({ metadata }) => metadata.uid === uid);
      if (!isListed && (!namespace || itsNamespace === namespace)) this.goneAheadOfWatch.delete(uid);
    }
    this.stored.replaced(
      jobs.filter(({ metadata }) => !this.goneAheadOfWatch.has(metadata.uid)),
      namespace,
    );
    for (const job of foundGone) void this.takeBackIfRestored(job);
    for (const job of jobs) {
      for (const subscriber of this.subscribers) subscriber.watched?.(job);
      this.suspectRestore(job);
    }
    if (this.hasListed) return;
    this.hasListed = true;
    for (const subscriber of this.subscribers) subscriber.listed?.();
  }

  changed(job: ScheduledJob): void {
    if (!this.goneAheadOfWatch.has(job.metadata.uid)) this.stored.changed(job);
    for (const subscriber of this.subscribers) subscriber.watched?.(job);
  }

  deleted(job: ScheduledJob): void {
    this.goneAheadOfWatch.delete(job.metadata.uid);
    this.stored.deleted(job);
  }

  /** Deleting a namespace can take away the scheduler's rights there before the watch has shown its jobs go. */
  forbidden(namespace?: string): void {
    this.stored.replaced([], namespace);
    for (const tombstone of this.tombstones.all().filter(({ metadata }) => metadata.namespace === namespace))
      for (const subscriber of this.subscribers) subscriber.lost?.(tombstone);
  }

  /**
   * A list that has a job which a read found gone is most likely older than that read. It may also come from a restored
   * etcd, and only another read can tell. If that fails, the next list asks again.
   */
  private async takeBackIfRestored({ metadata: { name, namespace, uid } }: ScheduledJob): Promise<void> {
    const read = await this.store.read(name, namespace).catch(() => undefined);
    if (read?.metadata.uid === uid && this.goneAheadOfWatch.delete(uid)) this.stored.set(read);
  }

  /** A listed version that is older than the cached one may come from a restored etcd. Only a read can tell. */
  private suspectRestore(listed: ScheduledJob): void {
    const cached = this.stored.get(listed.metadata.uid);
    if (!cached || versionOf(cached) <= versionOf(listed)) return;
    const { uid } = cached.metadata;
    this.markStale(uid);
    // The revision stays, or a read that is under way would count as overtaken, and its proof would be thrown away.
    for (const subscriber of this.subscribers) subscriber.changed?.(this.get(uid)!);
  }

  private merge(job: ScheduledJob, before: ScheduledJob): ScheduledJob {
    const { uid } = job.metadata;
    // To initialise a wiped job anew would count every occurrence since its creation as still to run.
    if (isInitialised(job)) this.wipedStatuses.delete(uid);
    else if (isInitialised(before)) this.wipedStatuses.set(uid, before.status);
    return sharingWith(job, before);
  }

  private withOverlays(stored: ScheduledJob): ScheduledJob {
    const status = this.wipedStatuses.get(stored.metadata.uid);
    return this.overlays.reduce((job, overlay) => overlay.apply(job), status ? { ...stored, status } : stored);
  }

  private show(stored: ScheduledJob): void {
    const job = this.withOverlays(stored);
    if (job === stored) this.overlaid.delete(job.metadata.uid);
    else this.overlaid.set(job.metadata.uid, job);
    this.tombstones.remove(job);
    this.announce(job);
  }

  private bury(job: ScheduledJob): void {
    const { uid, creationTimestamp, deletionTimestamp = creationTimestamp } = job.metadata;
    const tombstone = { ...job, metadata: { ...job.metadata, deletionTimestamp } };
    this.wipedStatuses.delete(uid);
    this.overlaid.delete(uid);
    this.tombstones.set(tombstone);
    this.announce(tombstone);
  }

  private announce(job: ScheduledJob): void {
    this.revisions.set(job.metadata.uid, ++this.lastRevision);
    for (const subscriber of this.subscribers) subscriber.changed?.(job);
  }
}

/**
 * The spec and the history are most of a job, and hardly change. A new copy of them with each version would fill the heap
 * in a burst, and the spec would have to be parsed again.
 */
function sharingWith(job: ScheduledJob, before: ScheduledJob): ScheduledJob {
  const spec = isDeepStrictEqual(job.spec, before.spec) ? before.spec : job.spec;
  const known = before.status.history;
  if (!known || !job.status.history) return spec === job.spec ? job : { ...job, spec };
  const history = job.status.history.map(
    (run) => known.find((each) => each.id === run.id && isDeepStrictEqual(each, run)) ?? run,
  );
  return { ...job, spec, status: { ...job.status, history } };
}
