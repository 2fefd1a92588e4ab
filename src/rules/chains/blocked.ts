// Keeps each day that a job owes because of a job above it in step with that job. While the other owes the day, it is
// Blocked. It runs when the other has done it, goes when the other dismisses it, and is Missed if the other just forgets.
import { namesAbove } from "../../api/chain.js";
import { isLetGo, JobsAbove, type Lack, type Part, type ProofFor } from "../../api/jobs-above.js";
import { countOf, firstOf, lastOf, only, partsOutside, type OwedEntry } from "../../api/owed-entry.js";
import { isBlocked, isUnblocked, listedAsOwed } from "../../api/owed.js";
import { isSeries, notBeingReplayed } from "../../api/replays.js";
import { openRequests, openRun } from "../../api/scheduled-job.js";
import { formatInstant } from "../../schedule/instant.js";
import { draftedJob, type Draft, type Situation } from "../draft.js";
import { blockedBy, dismiss, oweUnlisted, relist } from "../owed.js";

/** Undefined while a job that is named is missing or invalid. Nothing can be said of its days then. */
export function jobsAbove({ job, facts }: Situation): JobsAbove | undefined {
  return namesAbove(job).length > 0 ? facts.above : new JobsAbove([], () => undefined, facts.now);
}

/**
 * Lists occurrences that never reached a follower: as Blocked if the upstream job still owes them, and otherwise as Missed.
 * `reviewBlocked` then drops those that were dismissed there.
 */
export function oweGap(draft: Draft, entry: OwedEntry): void {
  const proofFor: ProofFor = ({ field }) => (field === "after" ? "cursor" : undefined);
  const parts = draft.facts.above?.split(draftedJob(draft), entry, proofFor) ?? [{ entry, lack: undefined }];
  for (const { entry: part, lack } of parts) {
    oweUnlisted(draft, lack ? awaiting(part, lack) : part);
  }
}

/** The entry as it is to be listed while a job above lacks its day. */
export function awaiting(entry: OwedEntry, lack: Lack): OwedEntry {
  const blocked = blockedBy(entry, lack);
  return lack.state === "owed" || lack.state === "coming" ? blocked : { ...blocked, reason: "Missed" };
}

export function reviewBlocked(draft: Draft): void {
  const { status, facts } = draft;
  if (!status.owed?.some(({ awaits, reason }) => awaits !== undefined || reason === "Blocked")) return;
  const above = jobsAbove(draft);
  // An outcome that is yet to be taken may be the repair of one of these days.
  const hasUntaken = (facts.upstream?.feed?.count ?? 0) !== (status.upstream?.taken ?? 0);
  if (!above || (facts.upstream && hasUntaken)) return;

  const job = draftedJob(draft);
  const parts = entriesToReview(draft).flatMap((entry) => above.split(job, entry, proofToUnblock(entry, above)));
  const letGo = parts.filter(({ lack }) => lack && isLetGo(lack.state));
  for (const { entry, lack } of letGo) dismiss(draft, [entry], { unlisted: 0, by: `the job ${lack!.atFault}` });

  const changed = parts.flatMap((part) => (letGo.includes(part) ? [] : changedEntries(draft, part)));
  relist(draft, changed);
  startUnblocked(draft, changed.filter(isUnblocked));
}

/** A day whose run is going, or waits in the inbox, is settled by that run. */
function entriesToReview(situation: Situation): OwedEntry[] {
  const job = draftedJob(situation);
  const entries = listedAsOwed(job).filter((entry) => entry.awaits !== undefined || isBlocked(entry));
  const pending = [openRun(job.status) ?? [], job.status.inbox ?? []].flat();
  return pending.reduce((left, run) => partsOutside(job, left, only(firstOf(run))), entries);
}

function proofToUnblock(entry: OwedEntry, { links }: JobsAbove): ProofFor {
  const isRewired = entry.awaits !== undefined && !links.some(({ job }) => job.metadata.name === entry.awaits);
  return ({ field, job }) => {
    const isAwaited = job.metadata.name === entry.awaits;
    // A job in `needs` owes a day until it has done or dismissed it. Any other may simply have stopped owing it.
    if (field === "needs") return isAwaited && !isBlocked(entry) ? "run" : "cursor";
    if (isAwaited) return "run";
    return isRewired ? "cursor" : "noObjection";
  };
}

/** The part as it is to be listed now. Empty if that is as it was. */
function changedEntries(situation: Situation, { entry, lack }: Part): OwedEntry[] {
  const { job, settings } = situation;
  if (lack) {
    const next = awaiting(entry, lack);
    // A job that has forgotten the day has also forgotten where the trouble began.
    if (lack.state === "presumedDone" && lack.awaits === entry.awaits) next.atFault = entry.atFault;
    return next.reason === entry.reason && next.awaits === entry.awaits && next.atFault === entry.atFault ? [] : [next];
  }
  const plain = { ...entry, awaits: undefined, atFault: undefined };
  if (entry.awaits === undefined) {
    // It was unblocked. If nothing is going to run it, its run has been cancelled or has met a suspension.
    const reason = settings.suspend ? "Suspended" : "Cancelled";
    return notBeingReplayed(draftedJob(situation), [entry]).map((part) => ({ ...part, atFault: undefined, reason }));
  }
  // A follower runs only on an outcome. If none has come, the day was repaired with --alone, or `after` was edited.
  if (!job.spec.needs?.includes(entry.awaits) || entry.awaits === job.spec.after)
    return [{ ...plain, reason: "Missed" }];
  return [settings.suspend ? { ...plain, reason: "Suspended" } : { ...entry, reason: "Blocked", awaits: undefined }];
}

/** Opens a catch-up request of the scheduler's own for these days, or widens the open one. */
function startUnblocked({ job, status, facts }: Draft, entries: OwedEntry[]): void {
  if (entries.length === 0) return;
  const open = openRequests(status)
    .filter(isSeries)
    .find(({ scope }) => scope === "Unblocked");
  const request = open ?? {
    id: `unblocked-${job.metadata.resourceVersion}`,
    action: "Replay" as const,
    status: "Waiting" as const,
    scope: "Unblocked" as const,
    takenAt: formatInstant(facts.now),
  };
  const widened = {
    ...request,
    next: formatInstant(Math.min(...entries.map(firstOf), open ? Date.parse(open.next) : Infinity)),
    through: formatInstant(Math.max(...entries.map(lastOf), open ? Date.parse(open.through) : -Infinity)),
    total: (open?.total ?? 0) + countOf(entries),
  };
  status.requests = [...(status.requests ?? []).filter((each) => each !== open), widened];
}
