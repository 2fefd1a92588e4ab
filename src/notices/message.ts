// What is sent, before it is put into a destination's format.
import { runsOf, type Notice, type Run, type ScheduledJob } from "../api/scheduled-job.js";
import type { DueMessage } from "../rules/notices/delivery.js";
import { LIST_UNHEALTHY } from "../rules/notices/problems.js";

export type MessageType =
  `job.${Notice["problem"] | "recovered" | "deleted"}` | "scheduler.stalled" | "scheduler.recovered";

export interface Message {
  /** The same however often it is sent. */
  id: string;
  type: MessageType;
  timestamp: string;
  /** The same for all messages about one job, or about one scheduler. */
  subject: string;
  /** The job's, or the scheduler's. */
  namespace: string;
  name: string;
  labels?: Record<string, string>;
  error?: string;
  run?: Run;
  /** The whole command to run next. */
  next?: string;
  /** How many runs the job owes. */
  owed?: number;
  /** How many new problems the job has had since its last message, for which its budget had no room. */
  heldBack?: number;
  /** Set for the daily message about a problem that stands unchanged. */
  isReminder?: boolean;
  /** For a recovery. Absent if it took neither a success nor a dismissal, as when an edit has made a job ready. */
  recoveredBy?: Notice["mendedBy"];
}

/** Whether the message ends an incident. */
export function isClosing({ type }: Message): boolean {
  return type === "job.recovered" || type === "job.deleted" || type === "scheduler.recovered";
}

/** `now` is the time of a deletion, which is stored nowhere. */
export function messageAbout(job: ScheduledJob, notice: Notice, { id, kind }: DueMessage, now: string): Message {
  const { uid, namespace, name, labels = {} } = job.metadata;
  const about = { id, subject: uid, namespace, name, labels };
  if (kind === "deletion") return { ...about, type: "job.deleted", timestamp: now };
  if (kind === "recovery") {
    const { recoveredAt = now, mendedBy: recoveredBy, heldBack } = notice;
    return { ...about, type: "job.recovered", timestamp: recoveredAt, run: job.status.lastRun, recoveredBy, heldBack };
  }
  const { problem, raisedAt = notice.since, error, runId, next = LIST_UNHEALTHY, owed, summedUp, isReminder } = notice;
  return {
    ...about,
    type: `job.${problem}`,
    timestamp: raisedAt,
    error,
    run: runsOf(job.status).find((run) => run.id === runId),
    next: `scheduledjobs ${next} -n ${namespace}`,
    owed,
    heldBack: summedUp,
    isReminder,
  };
}
