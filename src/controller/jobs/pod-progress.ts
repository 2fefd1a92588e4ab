// Reads the progress and the checkpoints of handlers in Pods from their logs, since such a Pod has no API token.
// It reads often while they change or the log is busy, and seldom for a handler that shows none.
//
// What must always hold: what was read from one attempt's Pod is never shown for another attempt.
import { isDeepStrictEqual } from "node:util";
import { phaseOf } from "../../api/phase.js";
import type { ScheduledJob } from "../../api/scheduled-job.js";
import { backoffMs, type Cancel, type Clock } from "../../lib/clock.js";
import type { Facts, Notes } from "../../rules/facts.js";
import type { Feature, Host } from "../feature.js";
import type { KubeJobStore, LogCursor } from "../ports.js";

const SHORTEST_WAIT_MS = 2000;
/** A checkpoint that has not been read is lost if the Pod's node dies, so a handler that makes any is read more often. */
const LONGEST_WAIT_MS = { usually: 30_000, withCheckpoints: 5000 };

interface FollowedPod {
  kubeJobUid: string;
  cursor: LogCursor;
  notes?: Notes;
  /** How many reads in a row have found nothing new. */
  quietReads: number;
  cancelRead?: Cancel;
}

export class PodProgress implements Feature {
  /** By the UID of the ScheduledJob. */
  private readonly pods = new Map<string, FollowedPod>();

  constructor(
    private readonly ports: { kubeJobs: KubeJobStore; clock: Clock },
    private readonly host: Host,
  ) {}

  track(job: ScheduledJob): void {
    const { metadata, spec, status } = job;
    const hasHandlerInPod = spec.handler !== undefined && phaseOf(status)?.name === "inPod";
    const isFollowed = hasHandlerInPod && this.ports.kubeJobs.notesOf && this.host.leadingSince(job) !== undefined;
    const kubeJobUid = isFollowed ? status.attempt?.batchJobUid : undefined;
    if (kubeJobUid === this.pods.get(metadata.uid)?.kubeJobUid) return;
    this.forget(metadata.uid);
    if (!kubeJobUid) return;
    const pod = { kubeJobUid, cursor: {}, quietReads: 0 };
    this.pods.set(metadata.uid, pod);
    this.readLater(metadata.uid, pod);
  }

  observe({ metadata, status }: ScheduledJob, facts: Facts): void {
    const pod = this.pods.get(metadata.uid);
    const { observation } = facts;
    if (!pod?.notes || pod.kubeJobUid !== status.attempt?.batchJobUid || observation?.report.state !== "running")
      return;
    facts.observation = { ...observation, report: { ...observation.report, notes: pod.notes } };
  }

  forget(uid: string): void {
    this.pods.get(uid)?.cancelRead?.();
    this.pods.delete(uid);
  }

  stop(): void {
    for (const uid of this.pods.keys()) this.forget(uid);
  }

  private readLater(uid: string, pod: FollowedPod): void {
    const longestMs = pod.notes?.checkpoint ? LONGEST_WAIT_MS.withCheckpoints : LONGEST_WAIT_MS.usually;
    const waitMs = backoffMs(pod.quietReads + 1, SHORTEST_WAIT_MS, longestMs);
    pod.cancelRead = this.ports.clock.after(waitMs, () => void this.read(uid, pod));
  }

  private async read(uid: string, pod: FollowedPod): Promise<void> {
    const notes = await this.ports.kubeJobs
      .notesOf?.(uid, pod.kubeJobUid, pod.cursor)
      .catch((error: unknown) => void this.host.logFailure("could not read a Pod's progress", error));
    if (this.pods.get(uid) !== pod) return;
    const isNews = notes !== undefined && !isDeepStrictEqual(notes, pod.notes);
    if (isNews) pod.notes = notes;
    // The kubelet soon rotates a busy log, and what has not been read by then is out of reach.
    pod.quietReads = isNews || pod.cursor.isBusy ? 0 : pod.quietReads + 1;
    this.readLater(uid, pod);
    if (isNews) this.host.wake(uid);
  }
}
