import { followedOf } from "../../api/cron-job.js";
import { validateHandover, type Handover } from "../../api/handover.js";
import { handoverOf } from "../../api/read-handover.js";
import { keyOf, type Followed, type ScheduledJob } from "../../api/scheduled-job.js";
import { laterTimes } from "../../rules/jobs/handover.js";
import type { CronJobState, CronJobTimes } from "../../rules/facts.js";
import { OWNER_LABEL, type JobTemplate } from "./job-manifest.js";
import { hasCode, ignoring } from "../client/api-error.js";
import { MERGE_PATCH, type Api } from "../client/api.js";
import { Informer, type InformerHooks } from "../informer.js";
import { conditionOf, identityOf, type Job, type StoredCronJob } from "../objects.js";
import { parseTime } from "../../lib/parse-time.js";

const SCHEDULED_AT_ANNOTATION = "batch.kubernetes.io/cronjob-scheduled-timestamp";

/** The part of a CronJob that is cached. */
type KnownCronJob = Pick<StoredCronJob, "metadata" | "status"> & { handover: Handover; followed: Followed };

/** The cached part of a Job that a CronJob started itself. */
export interface OwnJob extends Pick<Job, "metadata"> {
  cronJob: string;
  scheduledAt: string | undefined;
  hasEnded: boolean;
}

export const OWN_JOBS = { resource: "jobs", labelSelector: `!${OWNER_LABEL}`, slim: toOwnJob } as const;

/**
 * The adopted CronJobs, and the Jobs that they started themselves. A namespace is watched once a job there names a
 * CronJob.
 */
export class CronJobs {
  private readonly cronJobs: Informer<KnownCronJob>;
  private readonly ownJobs: Informer<OwnJob>;
  /** The UIDs of the jobs that name a CronJob, by the CronJob's key and then by the job's name. */
  private readonly named = new Map<string, Map<string, string>>();
  /**
   * The refused writes of each CronJob's status, by its key. Their times count as written, so that a write is tried
   * again only when there is a later time to store.
   */
  private readonly refusals = new Map<string, { times: CronJobTimes; message: string }>();

  constructor(
    private readonly api: Api,
    private readonly on: { changed(uid: string): void; failed(this: void, error: unknown): void },
  ) {
    const watching = <T>(groupOf: (item: T) => string): InformerHooks<T> => {
      const changed = (item: T): void => this.notifyJobs(groupOf(item));
      return { groupOf, changed, deleted: changed, failed: on.failed };
    };
    this.cronJobs = new Informer(
      api,
      { resource: "cronjobs", slim: toKnown },
      watching<KnownCronJob>(({ metadata }) => keyOf(metadata)),
    );
    this.ownJobs = new Informer(
      api,
      OWN_JOBS,
      // An orphaned Job no longer names its CronJob, so the cached version's owner is kept.
      {
        ...watching<OwnJob>(({ metadata, cronJob }) => keyOf({ ...metadata, name: cronJob })),
        merge: (job, held) => ({ ...held, ...job }),
      },
    );
  }

  async watchFor({ metadata: { namespace, name: jobName, uid } }: ScheduledJob, name: string): Promise<void> {
    const key = keyOf({ namespace, name });
    this.named.set(key, (this.named.get(key) ?? new Map<string, string>()).set(jobName, uid));
    await Promise.all([this.cronJobs.listed(namespace), this.ownJobs.listed(namespace)]);
  }

  stateOf({ metadata, status }: ScheduledJob, name: string): CronJobState {
    const key = keyOf({ ...metadata, name });
    const [cronJob] = this.cronJobs.group(key);
    const validationError = validateHandover(cronJob?.handover, name, metadata.name);
    if (!cronJob) return { validationError };
    const { uid, generation = 0 } = cronJob.followed;
    // Another replica has stored a newer generation than this cache has. Going back to the older one would count as an
    // edit.
    const isBehind = uid === status.followed?.uid && generation < (status.followed?.generation ?? 0);
    const refusal = this.refusals.get(key);
    const { activeJob, through } = progressOf(cronJob, this.ownJobs.group(key));
    // An @every counts from the CronJob's creation. But one that was created again has not run what fell due before that.
    const createdAt = Date.parse(cronJob.metadata.creationTimestamp);
    return {
      activeJob,
      through: through ?? (createdAt <= Date.parse(metadata.creationTimestamp) ? createdAt : undefined),
      handover: cronJob.handover,
      validationError,
      followed: isBehind ? status.followed : cronJob.followed,
      times: { ...cronJob.status, ...refusal?.times },
      refusal: refusal?.message,
    };
  }

  /**
   * Reads the CronJob afresh and gives its Job template, or a string that says why it may not be run.
   *
   * It also raises the CronJob's `lastScheduleTime` to `occurrence`, in a write that succeeds only while the CronJob is
   * still handed over. So a CronJob that takes the work back does not run the same occurrence again.
   */
  async claim({ metadata }: ScheduledJob, name: string, occurrence?: string): Promise<JobTemplate | string> {
    const api = this.api.inNamespace(metadata.namespace);
    const cronJob = await api.send<StoredCronJob>("GET", api.path("cronjobs", name)).catch(ignoring(404));
    const validationError = validateHandover(cronJob && handoverOf(cronJob), name, metadata.name);
    if (validationError !== undefined || !cronJob) return validationError ?? "";
    const { activeJob } = progressOf(cronJob, this.ownJobs.group(keyOf(cronJob.metadata)));
    if (activeJob) throw new Error(`${activeJob}, a Job that the CronJob itself started, has not ended.`);
    // Only a conflict stops the run. After any other failure the run goes on, and `updateStatus` stores the time later.
    const isRaised = await this.raise(cronJob, { lastScheduleTime: occurrence }).catch(() => true);
    if (!isRaised) throw new Error(`The CronJob ${name} has just changed.`);
    return cronJob.spec.jobTemplate;
  }

  async updateStatus({ metadata }: ScheduledJob, name: string, times: CronJobTimes): Promise<void> {
    const [cronJob] = this.cronJobs.group(keyOf({ ...metadata, name }));
    if (cronJob) await this.raise(cronJob, times);
  }

  stop(): void {
    this.cronJobs.stop();
    this.ownJobs.stop();
  }

  /**
   * Moves the times in a CronJob's status forward. The write is guarded by resourceVersion, so that it cannot move a
   * time back. False if the CronJob has changed or gone meanwhile.
   */
  private async raise(
    { metadata, status }: Pick<StoredCronJob, "metadata" | "status">,
    wanted: CronJobTimes,
  ): Promise<boolean> {
    const times = laterTimes(wanted, status);
    if (!times) return true;
    const [api, key] = [this.api.inNamespace(metadata.namespace), keyOf(metadata)];
    const body = { metadata: { resourceVersion: metadata.resourceVersion }, status: times };
    try {
      const path = api.path("cronjobs", metadata.name, "status");
      const patched = await api.send<StoredCronJob>("PATCH", path, { body, contentType: MERGE_PATCH });
      this.refusals.delete(key);
      this.cronJobs.answered(toKnown(patched));
    } catch (error) {
      if (hasCode(error, 404, 409)) return false;
      if (!hasCode(error, 400, 403, 422)) throw error;
      this.refusals.set(key, { times: { ...this.refusals.get(key)?.times, ...times }, message: error.message });
    }
    this.notifyJobs(key);
    return true;
  }

  private notifyJobs(key: string): void {
    this.named.get(key)?.forEach((uid) => this.on.changed(uid));
  }
}

function toKnown(cronJob: StoredCronJob): KnownCronJob {
  const { metadata, status } = cronJob;
  return { metadata: identityOf(metadata), status, handover: handoverOf(cronJob), followed: followedOf(cronJob) };
}

function toOwnJob(job: Job): OwnJob | undefined {
  const { ownerReferences, annotations } = job.metadata;
  const cronJob = ownerReferences?.find(({ kind }) => kind === "CronJob")?.name;
  if (!cronJob) return undefined;
  const hasEnded = (conditionOf(job, "Complete") ?? conditionOf(job, "Failed")) !== undefined;
  return { metadata: identityOf(job.metadata), cronJob, scheduledAt: annotations?.[SCHEDULED_AT_ANNOTATION], hasEnded };
}

/**
 * How far a CronJob has run by itself. Its Jobs count as well as its status, because the status misses a Job that was
 * started just as the CronJob was handed over.
 */
export function progressOf(
  { status }: Pick<StoredCronJob, "status">,
  jobs: OwnJob[],
): { activeJob?: string; through?: number } {
  const times = [status?.lastScheduleTime, ...jobs.map(({ scheduledAt }) => scheduledAt)].flatMap(
    (time) => parseTime(time) ?? [],
  );
  return {
    activeJob: jobs.find(({ hasEnded }) => !hasEnded)?.metadata.name ?? status?.active?.[0]?.name,
    through: times.length > 0 ? Math.max(...times) : undefined,
  };
}
