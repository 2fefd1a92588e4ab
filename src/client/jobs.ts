import type { Watcher } from "../controller/ports.js";
import type { Cancel } from "../lib/clock.js";
import { nearMiss } from "../lib/near-miss.js";
import { REQUEST_ANNOTATION } from "../api/names.js";
import type { Manifest, ScheduledJob, ScheduledJobSpec } from "../api/scheduled-job.js";
import { quote } from "../schedule/errors.js";

/** What a user can do to the jobs of one namespace. A write that rejects may still have happened. */
export interface Jobs {
  /** Empty for all namespaces, in which case only `list` and `watch` work. */
  namespace: string;
  /** The kubeconfig's, if one is in use. */
  context?: string;
  inNamespace(namespace: string): Jobs;
  /** With `set`, only those that a client made in that set. */
  list(set?: string, selector?: string): Promise<ScheduledJob[]>;
  /** The names of all jobs, for a hint. They come sooner than a list, but may be out of date. */
  names(): Promise<string[]>;
  read(name: string): Promise<ScheduledJob | undefined>;
  watch(watcher: Watcher<ScheduledJob>, failed: (error: unknown) => void): Cancel;
  /** Undefined if the name is taken. */
  create(manifest: Manifest): Promise<ScheduledJob | undefined>;
  /** Undefined if the job has been edited or deleted since it was seen. */
  replaceSpec(
    seen: ScheduledJob,
    spec: ScheduledJobSpec,
    labels?: Record<string, string>,
  ): Promise<ScheduledJob | undefined>;
  /** Deletes only the job that was seen, and not a later job of the same name. */
  delete(seen: ScheduledJob): Promise<void>;
  /** Sets or removes the request annotation, and says whether it did: only if `hasSameRequest` still holds. */
  swapRequest(seen: ScheduledJob, annotation: string | undefined): Promise<boolean>;
  /** `note` is the suspension annotation: null removes it, and undefined leaves it. */
  setSuspended(name: string, suspend: boolean, note?: string | null): Promise<void>;
  /** A value that keeps changing while that scheduler has a leader. Undefined where the user cannot know. */
  heartbeat(scheduler: string): Promise<string | undefined>;
  /** The user's name, where there is one to be had. */
  user(): Promise<string | undefined>;
  close(): void;
}

export function requestOf(job: ScheduledJob): string | undefined {
  return job.metadata.annotations?.[REQUEST_ANNOTATION];
}

/** Whether no request has been placed, withdrawn or taken between two versions of a job. */
export function hasSameRequest(seen: ScheduledJob, current: ScheduledJob | undefined): boolean {
  return (
    current?.metadata.uid === seen.metadata.uid &&
    requestOf(current) === requestOf(seen) &&
    current.status.lastRequest === seen.status.lastRequest
  );
}

export async function findJob(jobs: Jobs, name: string): Promise<ScheduledJob> {
  const job = await jobs.read(name);
  if (job) return job;
  // Only for the hint, which a user who may not list goes without.
  const names = await jobs.names().catch(() => undefined);
  const near = nearMiss(name, names ?? []) ?? names?.find((each) => name && each.includes(name));
  const hint = near
    ? `Did you mean "${near}"?`
    : names?.length === 0
      ? "It has none: pick another with -n."
      : "See `scheduledjobs list`.";
  throw new Error(`There is no ScheduledJob ${quote(name)} in the namespace ${jobs.namespace}. ${hint}`);
}
