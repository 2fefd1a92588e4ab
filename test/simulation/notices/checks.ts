// The checks of an on-call world. They compare what the receivers have been told with what has happened to the jobs.
import type { Message } from "../../../src/notices/message.js";
import { DAY, HOUR, MINUTE } from "../../../src/schedule/duration.js";
import type { JobRecord } from "./job-record.js";
import type { Office } from "./office.js";
import type { Receiver } from "./receivers.js";

export const NOTICE_CHECKS = {
  told: "every problem that lasts is told in time",
  laterOutage: "an old failure hides no later outage",
  recalled: "a problem that stands is recalled once a day",
  closed: "each job that is well or deleted has had its notice closed",
  true: "no recovery is untrue",
  flood: "no job makes over 10 messages a day",
  stalled: "a scheduler that cannot write says so",
};

/** Time to see a problem, to gather it with others and to send it, under any leader. */
const SOON_MS = 3 * MINUTE;
const REGAIN_MS = 4 * HOUR;
const NOT_READY_AFTER_MS = 15 * MINUTE;
const RECOVERED_AFTER_MS = 5 * MINUTE;

/** The checks of what should have come by now. They wait while the scheduler or the receiver is in no state to do that. */
export function checkDue(office: Office, receiver: Receiver, record: JobRecord): void {
  const { now } = office;
  const { uid, name } = record.job.metadata;
  if (receiver.refuses(name) || now - Math.max(office.workingSince, receiver.upSince) < SOON_MS) return;
  const open = receiver.openIncident(uid);
  const violate = (check: string): void =>
    office.violate(check, `${receiver.name} has ${open?.type ?? "nothing open"} for ${name}`);

  if (record.deletedAt !== undefined) {
    if (open && now - record.deletedAt > SOON_MS) violate(NOTICE_CHECKS.closed);
    return;
  }
  const toldAt = open ? Date.parse(open.timestamp) : -Infinity;
  const graceMs = record.job.status.unrepaired ? SOON_MS : NOT_READY_AFTER_MS + SOON_MS;
  if (now - record.troubledSince > graceMs) {
    if (!open) violate(NOTICE_CHECKS.told);
    else if (now > Math.max(toldAt + DAY, record.activeSince + DAY, inHandAt(office, uid, 1)) + SOON_MS)
      violate(NOTICE_CHECKS.recalled);
  }
  const untoldSince = record.laterOutages.find((time) => time > toldAt) ?? Infinity;
  if (record.laterOutages[0]! <= toldAt) office.note("later outage told");
  if (now > Math.max(untoldSince, inHandAt(office, uid, 1)) + SOON_MS) violate(NOTICE_CHECKS.laterOutage);

  const quietSince = Math.max(record.wellSince, office.workingSince);
  if (open && now > Math.max(quietSince + RECOVERED_AFTER_MS, inHandAt(office, uid, 2)) + SOON_MS)
    violate(NOTICE_CHECKS.closed);
}

/** From when the job has so many of its four messages in hand, by the times of those that it has made. */
function inHandAt(office: Office, uid: string, count: number): number {
  const fullAt = office.madeBy(uid).reduce((soFar, time) => Math.max(soFar, time) + REGAIN_MS, -Infinity);
  return fullAt - (4 - count) * REGAIN_MS;
}

export function checkTaken(office: Office, receiver: Receiver, message: Message, record: JobRecord): void {
  const time = Date.parse(message.timestamp);
  const isInLastDay = (each: Message): boolean =>
    each.type !== "job.deleted" && time - Date.parse(each.timestamp) <= DAY;
  if (receiver.about(message.subject).filter(isInLastDay).length > 10)
    office.violate(NOTICE_CHECKS.flood, message.name);
  if (
    message.type === "job.recovered" &&
    record.unwell.some(({ from, to }) => from < time && to > time - RECOVERED_AFTER_MS)
  )
    office.violate(NOTICE_CHECKS.true, `${message.name} at ${message.timestamp}`);
}

export function checkStall(office: Office, isStalled: boolean): void {
  for (const receiver of office.receivers.filter(({ upSince }) => office.now - upSince > 2 * SOON_MS)) {
    const latest = receiver.taken.findLast(({ type }) => type.startsWith("scheduler."));
    if ((latest?.type === "scheduler.stalled") !== isStalled)
      office.violate(NOTICE_CHECKS.stalled, `${receiver.name} has ${latest?.type ?? "nothing"}`);
  }
}
