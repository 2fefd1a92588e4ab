import type { BatchJob, BatchStore } from "../../engine/ports.js";
import type { Cancel } from "../../lib/clock.js";
import type { FailureLog } from "../../lib/failure-log.js";
import { runsOf, type ScheduledJob } from "../../resource/scheduled-job.js";
import type { Invocation } from "../../runs/invocation.js";
import { formatInstant } from "../../time/instant.js";
import { batchManifest, NOT_RELEASED, OWNER_ANNOTATION, OWNER_LABEL, RELEASED_ANNOTATION } from "./batch-manifest.js";
import { JOB_UID_LABEL, toBatchJob } from "./batch-report.js";
import { hasCode, ignoring } from "./client/api-error.js";
import { JSON_PATCH, MERGE_PATCH, type Api } from "./client/api.js";
import { listAll, slim, watch } from "./client/watch.js";
import { Mirror } from "./mirror.js";
import type { Job, Pod } from "./objects.js";
import { PodTemplates } from "./pod-templates.js";

const MAX_LOST_PODS = 200;

/** Attempts as Jobs. It watches nothing until a job uses Job mode, so a scheduler without one needs no permission for it. */
export class KubeBatchStore implements BatchStore {
  private readonly templates: PodTemplates;
  private readonly jobs: Mirror<Job>;
  private readonly pods: Mirror<Pod>;
  /** By the UID of their Job. Only a Pod's last version says why it went. */
  private readonly lostPods = new Map<string, Pod>();
  private changed: ((jobName?: string) => void) | undefined;
  private watches: Cancel[] | undefined;

  constructor(
    private readonly api: Api,
    scheduler: string,
    private readonly logFailure: FailureLog,
  ) {
    const owner = ({ metadata }: Job): string | undefined => metadata.labels?.[OWNER_LABEL];
    const changed = ({ metadata }: Job): void => this.changed?.(metadata.annotations?.[OWNER_ANNOTATION] ?? "");
    this.templates = new PodTemplates(api, scheduler, () => this.changed?.());
    this.jobs = new Mirror<Job>(owner, { changed });
    this.pods = new Mirror<Pod>(owner, { changed, deleted: (pod) => this.rememberLost(pod) });
  }

  watch(changed: (jobName?: string) => void): Cancel {
    this.changed = changed;
    return () => {
      this.templates.stop();
      for (const cancel of this.watches ?? []) cancel();
      this.watches = [];
    };
  }

  async check(job: ScheduledJob): Promise<string | undefined> {
    this.startWatching();
    const template = await this.templates.find(job);
    return typeof template === "string" ? template : undefined;
  }

  cached(job: ScheduledJob): BatchJob[] {
    if (!this.watches && runsOf(job.status).some((run) => run.batchJob)) this.startWatching();
    const jobs = this.jobs.group(job.metadata.uid);
    const pods = this.pods.group(job.metadata.uid);
    const uids = new Set([...jobs.map(({ metadata }) => metadata.uid), ...pods.map(jobUidOf)]);
    return [...uids].flatMap((uid) => {
      const found = jobs.find(({ metadata }) => metadata.uid === uid);
      const batchJob = this.combine(
        uid,
        found,
        pods.filter((pod) => jobUidOf(pod) === uid),
      );
      return batchJob ? { ...batchJob, inferred: batchJob.inferred || !found } : [];
    });
  }

  async read(name: string, uid: string): Promise<BatchJob | undefined> {
    // The Job first: once it has failed or gone, no Pod can appear that the list would miss.
    const job = await this.api.send<Job>("GET", this.api.path("jobs", name)).catch(ignoring(404));
    const pods = await this.podsOf(uid);
    const batchJob = this.combine(uid, job?.metadata.uid === uid ? job : undefined, pods);
    if (batchJob?.report.state !== "pending" || batchJob.report.cause) return batchJob;
    return { ...batchJob, report: { ...batchJob.report, cause: await this.lastWarning(pods[0]?.metadata.uid ?? uid) } };
  }

  async create(
    job: ScheduledJob,
    name: string,
    claim: number,
    invocation: Invocation,
  ): ReturnType<BatchStore["create"]> {
    const template = await this.templates.find(job);
    if (typeof template === "string") return { refused: template };
    const body = batchManifest(job, template, { name, claim, invocation });
    let created: Job;
    try {
      created =
        (await this.api.send<Job>("POST", this.api.path("jobs"), { body }).catch(ignoring(409))) ??
        (await this.api.send<Job>("GET", this.api.path("jobs", name)));
    } catch (error) {
      if (hasCode(error, 400, 403, 422)) return { refused: error.message };
      throw error;
    }
    return this.combine(created.metadata.uid, slim(created), []) ?? { refused: "It vanished." };
  }

  async release({ name, uid }: BatchJob): Promise<void> {
    const releasedAt = `/metadata/annotations/${RELEASED_ANNOTATION.replace("/", "~1")}`;
    const body = [
      { op: "test", path: "/metadata/uid", value: uid },
      { op: "test", path: releasedAt, value: NOT_RELEASED },
      { op: "replace", path: releasedAt, value: formatInstant(Date.now()) },
      { op: "replace", path: "/spec/suspend", value: false },
    ];
    const released = await this.api
      .send<Job>("PATCH", this.api.path("jobs", name), { body, contentType: JSON_PATCH })
      .catch(ignoring(404, 422));
    if (released) this.jobs.written(slim(released));
  }

  async stop(job: BatchJob): Promise<void> {
    const isStuck = job.report.state === "pending" && job.report.cause !== undefined;
    // A Pod's status lags, so one that has a node may be running although it does not say so.
    const started = isStuck ? [] : (await this.podsOf(job.uid)).filter((pod) => pod.spec.nodeName);
    if (started.length === 0) return this.remove(job);
    for (const { metadata } of started) {
      // Unlike deleting it, a deadline that has passed ends the Pod and leaves its logs.
      const body = { metadata: { uid: metadata.uid }, spec: { activeDeadlineSeconds: 1 } };
      await this.api
        .send("PATCH", this.api.path("pods", metadata.name), { body, contentType: MERGE_PATCH })
        .catch(ignoring(404, 409));
    }
  }

  async remove({ name, uid }: BatchJob): Promise<void> {
    // In the foreground, the Job stays for as long as its Pod does.
    const body = { propagationPolicy: "Foreground", preconditions: { uid } };
    await this.api.send("DELETE", this.api.path("jobs", name), { body }).catch(ignoring(404, 409));
  }

  private startWatching(): void {
    const failed = (error: unknown): void =>
      this.logFailure("could not watch Jobs and their Pods; will try again", error);
    this.watches ??= [
      watch(this.api, { resource: "jobs", labelSelector: OWNER_LABEL }, this.jobs, failed),
      watch(this.api, { resource: "pods", labelSelector: OWNER_LABEL }, this.pods, failed),
    ];
  }

  private combine(uid: string, job: Job | undefined, [pod]: Pod[]): BatchJob | undefined {
    return toBatchJob({ job, pod, lostPod: this.lostPods.get(uid) }, this.api.serverTime());
  }

  private async podsOf(jobUid: string): Promise<Pod[]> {
    return (await listAll<Pod>(this.api, { resource: "pods", labelSelector: `${JOB_UID_LABEL}=${jobUid}` })).items;
  }

  /** A quota that refuses the Pod, or a volume that cannot be mounted, shows nowhere else. */
  private async lastWarning(uid: string): Promise<string | undefined> {
    const fieldSelector = `involvedObject.uid=${uid},type=Warning`;
    const events = await listAll<{ message?: string }>(this.api, { resource: "events", fieldSelector }).catch(
      ignoring(403),
    );
    return events?.items.at(-1)?.message;
  }

  private rememberLost(pod: Pod): void {
    this.lostPods.set(jobUidOf(pod), pod);
    const [oldest = ""] = this.lostPods.keys();
    if (this.lostPods.size > MAX_LOST_PODS) this.lostPods.delete(oldest);
  }
}

function jobUidOf({ metadata }: Pod): string {
  return metadata.labels?.[JOB_UID_LABEL] ?? "";
}
