// Which message of a job's notice each destination is still to get.
import { createHash } from "node:crypto";
import type { Notice, ScheduledJob } from "../../api/scheduled-job.js";
import type { Notices } from "../facts.js";

export interface DueMessage {
  /** The same however often it is sent. */
  id: string;
  kind: "problem" | "recovery" | "deletion";
}

/** The next message for a destination: first the latest problem, then the recovery. */
export function nextMessage(job: ScheduledJob, notice: Notice, destination: string): DueMessage | undefined {
  const kind = nextKind(notice, destination);
  return kind && messageOfKind(job, notice, kind);
}

export function messageOfKind({ metadata }: ScheduledJob, notice: Notice, kind: DueMessage["kind"]): DueMessage {
  const { since, raisedAt, problem, isReminder } = notice;
  // A message that version 0.3.0 stored has no `raisedAt`, and keeps the id with which it may have been sent.
  const raised = raisedAt ? [raisedAt, problem, isReminder] : [];
  const hash = createHash("sha256").update([metadata.uid, since, kind, ...raised].join());
  return { id: `msg_${hash.digest("hex").slice(0, 32)}`, kind };
}

/** Whether the destination has had a problem and no recovery, or is still to get one. */
export function isOpenAt(notice: Notice, destination: string): boolean {
  return notice.told.includes(destination) || nextKind(notice, destination) !== undefined;
}

function nextKind({ only, told, untold, recoveredAt }: Notice, destination: string): DueMessage["kind"] | undefined {
  // A later problem that the destination refuses must not keep its incident open.
  if (recoveredAt && told.includes(destination)) return "recovery";
  if (untold?.includes(destination)) return "problem";
  if (told.includes(destination)) return undefined;
  return recoveredAt || (only && !only.includes(destination)) ? undefined : "problem";
}

/** The notice, updated with the messages that have been sent. Undefined once every recovery has been sent. */
export function afterSending(
  job: ScheduledJob,
  stored: Notice,
  { destinations, wasSent }: Notices,
): Notice | undefined {
  let notice = stored;
  for (const name of destinations) {
    const without = (names: string[] = []): string[] => names.filter((each) => each !== name);
    for (
      let next = nextMessage(job, notice, name);
      next && wasSent(name, next.id);
      next = nextMessage(job, notice, name)
    ) {
      const told = next.kind === "problem" ? [...without(notice.told), name] : without(notice.told);
      const untold = without(notice.untold);
      notice = { ...notice, told, untold: untold.length > 0 ? untold : undefined };
    }
  }
  return notice.recoveredAt && !destinations.some((name) => nextMessage(job, notice, name)) ? undefined : notice;
}
