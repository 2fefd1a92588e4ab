import { handoverFault } from "../../resource/cron-job.js";
import type { ScheduledJob } from "../../resource/scheduled-job.js";
import type { CronJobState } from "../../runs/facts.js";
import { OWNER_LABEL, type JobTemplate } from "./batch-manifest.js";
import { ignoring } from "./client/api-error.js";
import type { Api } from "./client/api.js";
import { Collection, type CollectionHooks } from "./collection.js";
import { conditionOf, type Job, type StoredCronJob } from "./objects.js";

const SCHEDULED_AT_ANNOTATION = "batch.kubernetes.io/cronjob-scheduled-timestamp";
export const OTHERS_JOBS = { resource: "jobs", labelSelector: `!${OWNER_LABEL}` } as const;

/** The CronJobs that jobs run in place of, with the Jobs that those started themselves. Watched once a job names one. */
export class CronJobs {
  private readonly cronJobs: Collection<StoredCronJob>;
  private readonly ownJobs: Collection<Job>;
  /** By a CronJob's name, and then by the names of the jobs that name it: their UIDs. */
  private readonly named = new Map<string, Map<string, string>>();

  constructor(
    private readonly api: Api,
    on: { changed(uid: string): void; failed(this: void, error: unknown): void },
  ) {
    const watching = <T>(groupOf: (item: T) => string | undefined): CollectionHooks<T> => {
      const tell = (item: T): void => this.named.get(groupOf(item) ?? "")?.forEach((uid) => on.changed(uid));
      return { groupOf, changed: tell, deleted: tell, failed: on.failed };
    };
    this.cronJobs = new Collection(
      api,
      { resource: "cronjobs" },
      watching<StoredCronJob>(({ metadata }) => metadata.name),
    );
    this.ownJobs = new Collection(api, OTHERS_JOBS, watching(cronJobNameOf));
  }

  async follow({ metadata }: ScheduledJob, name: string): Promise<void> {
    this.named.set(name, (this.named.get(name) ?? new Map<string, string>()).set(metadata.name, metadata.uid));
    await Promise.all([this.cronJobs.listed(), this.ownJobs.listed()]);
  }

  stateOf({ metadata }: ScheduledJob, name: string): CronJobState {
    const [cronJob] = this.cronJobs.group(name);
    return {
      fault: handoverFault(cronJob, name, metadata.name),
      ...(cronJob && progressOf(cronJob, this.ownJobs.group(name))),
    };
  }

  /** Never stale. A string says why it may not be run. */
  async templateOf({ metadata }: ScheduledJob, name: string): Promise<JobTemplate | string> {
    const cronJob = await this.api.send<StoredCronJob>("GET", this.api.path("cronjobs", name)).catch(ignoring(404));
    const fault = handoverFault(cronJob, name, metadata.name);
    if (fault !== undefined || !cronJob) return fault ?? "";
    const { activeJob } = progressOf(cronJob, this.ownJobs.group(name));
    if (activeJob) throw new Error(`${activeJob}, a Job that the CronJob itself started, has not ended.`);
    return cronJob.spec.jobTemplate;
  }

  stop(): void {
    this.cronJobs.stop();
    this.ownJobs.stop();
  }
}

export function cronJobNameOf({ metadata }: Job): string | undefined {
  return metadata.ownerReferences?.find(({ kind }) => kind === "CronJob")?.name;
}

/** From its Jobs as well as its status, which misses a Job that was started just as the CronJob was suspended. */
export function progressOf({ metadata, status }: StoredCronJob, jobs: Job[]): { activeJob?: string; through: number } {
  const times = jobs.map((job) => job.metadata.annotations?.[SCHEDULED_AT_ANNOTATION]);
  const active = jobs.find((job) => !(conditionOf(job, "Complete") ?? conditionOf(job, "Failed")));
  return {
    activeJob: active?.metadata.name ?? status?.active?.[0]?.name,
    through: Math.max(
      ...[metadata.creationTimestamp, status?.lastScheduleTime, ...times].map((time) => Date.parse(time ?? "") || 0),
    ),
  };
}
