import type { KubeJobStore, LogCursor } from "../../controller/ports.js";
import type { Cancel } from "../../lib/clock.js";
import { errorLine } from "../../lib/error-text.js";
import type { FailureLog } from "../../lib/failure-log.js";
import { parseTime } from "../../lib/parse-time.js";
import { homeOf, SCHEDULER_LABEL } from "../../api/names.js";
import { cronJobNameOf, schedulerOf, type ScheduledJob } from "../../api/scheduled-job.js";
import { readSettings } from "../../api/settings.js";
import { isSnapshot } from "../../api/validate.js";
import type { KubeJob, CronJobState, CronJobTimes, Notes } from "../../rules/facts.js";
import type { Invocation } from "../../rules/invocation.js";
import {
  kubeJobManifest,
  DETACHED_LABEL,
  NEVER_UNSUSPENDED,
  OWNER_LABEL,
  reattachPatch,
  UNSUSPENDED_ANNOTATION,
  unsuspendPatch,
  type JobTemplate,
  SNAPSHOT_ANNOTATION,
} from "./job-manifest.js";
import { isSuspendedAgain, JOB_UID_LABEL, toKubeJob, waitingCause } from "./job-report.js";
import { hasCode, ignoring } from "../client/api-error.js";
import { JSON_PATCH, MERGE_PATCH, type Api } from "../client/api.js";
import { listAll } from "../client/watch.js";
import { Informer } from "../informer.js";
import { CronJobs } from "./cron-jobs.js";
import { hasFinished, type Job, type Pod, type PodTemplate } from "../objects.js";
import { readNotes } from "./pod-notes.js";
import { findTemplate, withServiceAccount } from "./pod-templates.js";
import { slimJob, slimPod } from "./slim.js";

type Named = Pick<KubeJob, "namespace" | "name">;

const MAX_REMEMBERED = 200;
/** A Pod can start just after a Warning Event, so for this long such an Event does not show that the Pod is stuck. */
const STUCK_AFTER_MS = 30_000;

/** Runs attempts as Kubernetes Jobs, and reports on them from watches of the Jobs and their Pods. */
export class ClusterKubeJobStore implements KubeJobStore {
  private readonly templates: Informer<PodTemplate>;
  private readonly jobs: Informer<Job>;
  private readonly pods: Informer<Pod>;
  private readonly cronJobs: CronJobs;
  /**
   * Versions that the caches no longer have, by the Job's namespace and UID. Only a deleted Pod's last version says why
   * it went, and a Job that someone suspended may be resumed before the controller looks.
   */
  private readonly lostPods = new Map<string, Pod>();
  private readonly suspendedJobs = new Map<string, Job>();
  private changed: ((ownerUid?: string) => void) | undefined;
  private isInUse = false;
  /** By namespace: the last list of detached Jobs that was asked for, and whether it has yet to begin. */
  private readonly listings = new Map<string, { done: Promise<void>; isWaiting: boolean }>();
  /** Spans all namespaces if one watch serves them all. */
  private readonly api: Api;

  constructor(
    api: Api,
    scheduler: string,
    logFailure: FailureLog,
    /** The ServiceAccount of the scheduler's own Pod. */
    private readonly serviceAccount?: string,
    /** The namespaces to watch, or "" for all. */
    private readonly scopes = [api.namespace],
  ) {
    api = this.api = api.inNamespace(scopes[0]!);
    const groupOf = ({ metadata }: Job | Pod): string => metadata.labels?.[OWNER_LABEL] ?? "";
    const notifyOwner = (object: Job | Pod): void => this.changed?.(groupOf(object));
    const notifyAll = (): void => this.changed?.();
    const failed = (error: unknown): void => {
      // A scheduler of one namespace may lack the permissions of Job mode. That is not logged, since a job that needs
      // them reports it in its own status.
      if (!hasCode(error, 403) || homeOf(scheduler))
        logFailure("could not watch what Job mode needs; will try again", error);
      else if (!this.isInUse) this.jobs.close();
    };
    const ofScheduler = { resource: "podtemplates", labelSelector: `${SCHEDULER_LABEL}=${scheduler}` } as const;
    this.templates = new Informer(api, ofScheduler, { changed: notifyAll, deleted: notifyAll, failed });
    this.cronJobs = new CronJobs(api, { changed: (uid) => this.changed?.(uid), failed });
    this.jobs = new Informer<Job>(
      api,
      { resource: "jobs", labelSelector: OWNER_LABEL, slim: slimJob },
      {
        groupOf,
        failed,
        deleted: notifyOwner,
        changed: (job) => {
          this.pods.open(job.metadata.namespace);
          this.noteSuspension(job);
          notifyOwner(job);
        },
      },
    );
    this.pods = new Informer<Pod>(
      api,
      { resource: "pods", labelSelector: OWNER_LABEL, slim: slimPod },
      {
        groupOf,
        failed,
        changed: notifyOwner,
        deleted: (pod) => {
          remember(this.lostPods, `${pod.metadata.namespace}/${jobUidOf(pod)}`, pod);
          notifyOwner(pod);
        },
      },
    );
  }

  watch(changed: (ownerUid?: string) => void): Cancel {
    this.changed = changed;
    // Jobs are watched even if no job is in Job mode: the last such job may have been deleted while its Job was
    // running.
    for (const namespace of this.scopes) this.jobs.open(namespace);
    return () => [this.templates, this.jobs, this.pods, this.cronJobs].forEach((each) => each.stop());
  }

  async check(job: ScheduledJob): Promise<string | undefined> {
    this.isInUse = true;
    const [{ namespace }, cronJob] = [job.metadata, cronJobNameOf(job)];
    const refusal = refusalOf(job);
    if (refusal) return refusal;
    try {
      const pods = cronJob ? this.cronJobs.watchFor(job, cronJob) : this.templates.listed(namespace);
      await Promise.all([pods, this.jobs.listed(namespace)]);
      const lastStart = parseTime(job.status.lastRun?.startedAt);
      const hasRun = lastStart !== undefined && lastStart > Date.parse(job.metadata.creationTimestamp);
      if (!hasRun) await this.listDetached(this.api.namespace && namespace);
    } catch (error) {
      if (hasCode(error, 403)) return `Job mode needs the permissions of the chart's Role: ${error.message}`;
      return `Job mode cannot list ${cronJob ? "CronJobs" : "PodTemplates"} or Jobs: ${error instanceof Error ? error.message : errorLine(error)}`;
    }
    const template = cronJob ? undefined : findTemplate(this.templates.all(), job);
    return typeof template === "string" ? template : undefined;
  }

  cronJobOf(job: ScheduledJob): CronJobState | undefined {
    const name = cronJobNameOf(job);
    return name ? this.cronJobs.stateOf(job, name) : undefined;
  }

  updateCronJob(job: ScheduledJob, times: CronJobTimes): Promise<void> {
    return this.cronJobs.updateStatus(job, cronJobNameOf(job)!, times);
  }

  cached(ownerUid: string, namespace = this.jobs.group(ownerUid)[0]?.metadata.namespace): KubeJob[] {
    const isThere = ({ metadata }: Job | Pod): boolean => metadata.namespace === namespace;
    const jobs = this.jobs.group(ownerUid).filter(isThere);
    const pods = this.pods.group(ownerUid).filter(isThere);
    const uids = new Set([...jobs.map(({ metadata }) => metadata.uid), ...pods.map(jobUidOf)]);
    return [...uids].flatMap((uid) => {
      const job = jobs.find(({ metadata }) => metadata.uid === uid);
      const kubeJob = this.combine(
        `${namespace}/${uid}`,
        job,
        pods.filter((pod) => jobUidOf(pod) === uid),
      );
      return kubeJob ? { ...kubeJob, inferred: kubeJob.inferred || !job } : [];
    });
  }

  /**
   * Anyone who can create Jobs can write the snapshot annotation, so it is trusted only for the Job's own namespace.
   */
  ownerOf({ uid, namespace }: KubeJob): ScheduledJob | undefined {
    const snapshot: unknown = JSON.parse(this.jobs.get(uid)?.metadata.annotations?.[SNAPSHOT_ANNOTATION] ?? "null");
    return isSnapshot(snapshot) && snapshot.metadata.namespace === namespace ? snapshot : undefined;
  }

  async read(name: string, uid: string, namespace: string): Promise<KubeJob | undefined> {
    // Read the Job before its Pods. Once the Job has failed or gone, no Pod can appear that the list would miss.
    const job = await this.readJob({ namespace, name, uid });
    const pods = await this.podsOf({ namespace, uid });
    const kubeJob = this.combine(`${namespace}/${uid}`, job, pods);
    if (kubeJob?.report.state !== "pending" || kubeJob.report.cause) return kubeJob;
    return {
      ...kubeJob,
      report: { ...kubeJob.report, cause: await this.lastWarning(namespace, pods[0]?.metadata.uid ?? uid) },
    };
  }

  async notesOf(ownerUid: string, jobUid: string, cursor: LogCursor): Promise<Notes | undefined> {
    const pod = this.pods.group(ownerUid).find((each) => jobUidOf(each) === jobUid);
    return pod && readNotes(this.api, this.path(pod.metadata, "pods", "log"), cursor);
  }

  async create(
    job: ScheduledJob,
    name: string,
    claim: number,
    invocation: Invocation,
  ): ReturnType<KubeJobStore["create"]> {
    this.isInUse = true;
    const [{ namespace }, cronJob] = [job.metadata, cronJobNameOf(job)];
    const { trigger, follows, scheduledAt } = job.status.lastRun!;
    const occurrence = trigger === "Schedule" && !follows ? scheduledAt : undefined;
    // The spec may have been edited since the claim.
    const template =
      refusalOf(job) ?? (await (cronJob ? this.cronJobs.claim(job, cronJob, occurrence) : this.chartTemplateOf(job)));
    // A CronJob that has taken the work back runs this occurrence itself, so a retry here could run it twice.
    if (typeof template === "string") return { refused: template, permanent: cronJob !== undefined };
    const body = kubeJobManifest(job, template, { name, claim, invocation });
    let created: Job;
    try {
      created =
        (await this.api
          .send<Job>("POST", this.api.inNamespace(namespace).path("jobs"), { body })
          .catch(ignoring(409))) ?? (await this.api.send<Job>("GET", this.path({ namespace, name }, "jobs")));
    } catch (error) {
      if (hasCode(error, 400, 403, 422)) return { refused: error.message };
      throw error;
    }
    this.jobs.answered(slimJob(created));
    return this.combine(`${namespace}/${created.metadata.uid}`, created, []) ?? { refused: "It vanished." };
  }

  async unsuspend(target: KubeJob): Promise<void> {
    try {
      await this.patch(target, unsuspendPatch(target.uid, this.api.serverTime()), JSON_PATCH);
    } catch (error) {
      if (!hasCode(error, 422)) throw error;
      // A failed test and an admission policy's refusal have the same code.
      const job = await this.readJob(target);
      if (job?.metadata.annotations?.[UNSUSPENDED_ANNOTATION] === NEVER_UNSUSPENDED) throw error;
    }
  }

  reattach(target: KubeJob, owner: ScheduledJob): Promise<void> {
    return this.patch(target, reattachPatch(target.uid, owner), MERGE_PATCH);
  }

  async stop(job: KubeJob): Promise<void> {
    const { report } = job;
    const hasWaitedLong = report.state === "pending" && this.api.serverTime() - report.since > STUCK_AFTER_MS;
    const isStuck = (pod: Pod): boolean =>
      report.state === "pending" && report.cause !== undefined && (hasWaitedLong || waitingCause(pod) !== undefined);
    // A Pod's status lags, so one that has a node may be running although it does not say so.
    const started = (await this.podsOf(job)).filter((pod) => pod.spec.nodeName && !isStuck(pod));
    if (started.length === 0) return this.remove(job);
    // A command whose Pod has this deadline does not count as a success, so a Pod that has finished must not be given
    // it.
    for (const { metadata } of started.filter((pod) => !hasFinished(pod))) {
      // A deadline that has already passed ends the Pod and keeps its logs, which deleting the Pod would not.
      const body = { metadata: { uid: metadata.uid }, spec: { activeDeadlineSeconds: 1 } };
      await this.api
        .send("PATCH", this.path(metadata, "pods"), { body, contentType: MERGE_PATCH })
        .catch(ignoring(404, 409));
    }
  }

  async remove({ namespace, name, uid }: KubeJob): Promise<void> {
    // In the foreground, the Job stays for as long as its Pod does.
    const body = { propagationPolicy: "Foreground", preconditions: { uid } };
    const found = await this.api
      .send("DELETE", this.path({ namespace, name }, "jobs"), { body })
      .catch(ignoring(404, 409));
    const cached = this.jobs.get(uid);
    if (!found && cached) this.jobs.remove(cached);
  }

  /**
   * Lists the detached Jobs afresh. A new job must wait for the running Job of its predecessor, a deleted job of the
   * same name, and a watch that lags may not have shown that Job yet. So only a list that begins after this call will
   * do. Calls that arrive before a list has begun share that list.
   */
  private listDetached(scope: string): Promise<void> {
    const before = this.listings.get(scope);
    if (before?.isWaiting) return before.done;
    const list = async (): Promise<void> => {
      listing.isWaiting = false;
      const selection = { resource: "jobs", labelSelector: DETACHED_LABEL, slim: slimJob } as const;
      for (const job of (await listAll<Job>(this.api.inNamespace(scope), selection)).items) this.jobs.answered(job);
    };
    const listing = { isWaiting: true, done: (before?.done ?? Promise.resolve()).then(list, list) };
    this.listings.set(scope, listing);
    return listing.done;
  }

  private async chartTemplateOf(job: ScheduledJob): Promise<JobTemplate | string> {
    await this.templates.listed(job.metadata.namespace);
    const found = findTemplate(this.templates.all(), job);
    return typeof found === "string"
      ? found
      : { spec: { template: withServiceAccount(found, this.serviceAccount).template } };
  }

  private async readJob(target: Named & { uid: string }): Promise<Job | undefined> {
    const job = await this.api.send<Job>("GET", this.path(target, "jobs")).then(slimJob, ignoring(404));
    if (job?.metadata.uid !== target.uid) return undefined;
    this.noteSuspension(job);
    return job;
  }

  private async patch(target: Named, body: object, contentType: string): Promise<void> {
    const call = this.api.send<Job>("PATCH", this.path(target, "jobs"), { body, contentType });
    const patched = await call.then(slimJob, ignoring(404, 409));
    if (patched) this.jobs.answered(patched);
  }

  private noteSuspension(job: Job): void {
    if (isSuspendedAgain(job)) remember(this.suspendedJobs, `${job.metadata.namespace}/${job.metadata.uid}`, job);
  }

  private combine(key: string, job: Job | undefined, pods: Pod[]): KubeJob | undefined {
    // There is a second Pod only if someone else suspended the Job and resumed it.
    const pod = pods.find((each) => !hasFinished(each)) ?? pods[0];
    const remains = { job, pod, lostPod: this.lostPods.get(key), suspendedJob: this.suspendedJobs.get(key) };
    return toKubeJob(remains, this.api.serverTime());
  }

  private async podsOf({ namespace, uid }: Pick<KubeJob, "namespace" | "uid">): Promise<Pod[]> {
    const selection = { resource: "pods", labelSelector: `${JOB_UID_LABEL}=${uid}` } as const;
    return (await listAll<Pod>(this.api.inNamespace(namespace), selection)).items;
  }

  private path({ namespace, name }: Named, resource: "jobs" | "pods", ...rest: string[]): string {
    return this.api.inNamespace(namespace).path(resource, name, ...rest);
  }

  /**
   * The latest Warning Event of an object. A quota that refuses the Pod, or a volume that cannot be mounted, shows
   * nowhere else.
   */
  private async lastWarning(namespace: string, uid: string): Promise<string | undefined> {
    const fieldSelector = `involvedObject.uid=${uid},type=Warning`;
    const events = await listAll<{ message?: string }>(this.api.inNamespace(namespace), {
      resource: "events",
      fieldSelector,
    }).catch(ignoring(403));
    return events?.items.at(-1)?.message;
  }
}

function refusalOf(job: ScheduledJob): string | undefined {
  const { problem } = readSettings(job);
  return homeOf(schedulerOf(job)) && problem?.reason !== "InvalidSchedule" ? problem?.message : undefined;
}

function remember<T>(memory: Map<string, T>, key: string, object: T): void {
  memory.set(key, object);
  const [oldest = ""] = memory.keys();
  if (memory.size > MAX_REMEMBERED) memory.delete(oldest);
}

function jobUidOf({ metadata }: Pod): string {
  return metadata.labels?.[JOB_UID_LABEL] ?? "";
}
