import { hasEnded, runsOf, type Run, type TakenRequest } from "../resource/scheduled-job.js";
import { formatInstant } from "../time/instant.js";
import { isHeldBack, keepsPlaceUntil } from "./attempt.js";
import { hasCome, setLastRun, type Draft } from "./draft.js";
import { endRun, moveCursor } from "./history.js";
import { batchJobName, occurrenceId } from "./invocation.js";
import { nextRunOf, openRequests } from "./requests.js";
import { dueOccurrence, type Occurrence } from "./schedule.js";

/** Claims the next attempt, if the job is free and one is due. */
export function claimNext(draft: Draft): void {
  const { lastRun, attempt } = draft.status;
  if (attempt || draft.facts.occupied) return;
  if (lastRun && !hasEnded(lastRun)) return continueRun(draft, lastRun);

  const heldBack = isHeldBack(draft);
  // A person may try a crashing job again at once, but a backfill would only keep crashing.
  const request = openRequests(draft.status).find(({ action }) => !heldBack || action !== "Backfill");
  const occurrence = heldBack || (request && hasWaitedItsTurn(request, lastRun)) ? undefined : dueOccurrence(draft);
  if (occurrence) startOccurrence(draft, occurrence);
  else if (request) startRun(draft, { ...nextRunOf(draft, request), catchUp: false });
}

/** When both wait, requests and occurrences alternate, so that neither starves the other. */
function hasWaitedItsTurn(request: TakenRequest, lastRun: Run | undefined): boolean {
  return lastRun?.trigger === "Schedule" && Date.parse(request.takenAt) <= Date.parse(lastRun.finishedAt ?? "");
}

function continueRun(draft: Draft, run: Run): void {
  const occurrence = givesWay(draft, run) && !isHeldBack(draft) ? dueOccurrence(draft) : undefined;
  const nextAttemptAt = Date.parse(run.nextAttemptAt ?? run.scheduledAt);
  if (occurrence) {
    const expired = { reason: "DeferredTooLong", error: "Still deferred after 24h, when the next occurrence was due." };
    endRun(draft, { ...run, status: "Failed", ...(run.status === "Deferred" && expired) });
    // A job that always fails over to its next occurrence would otherwise never get to a request.
    const [request] = openRequests(draft.status);
    if (request && run.trigger === "Schedule") startRun(draft, { ...nextRunOf(draft, request), catchUp: false });
    else startOccurrence(draft, occurrence);
  } else if (hasCome(draft, nextAttemptAt) && nextAttemptAt <= draft.facts.dueBy) {
    const attempts = (run.attempts ?? 0) + (run.status === "Deferred" ? 0 : 1);
    claim(draft, { ...run, attempts, catchUp: run.catchUp === true || isInherited(draft, run) });
  }
}

/** An occurrence that an earlier leader began also fell due before this one led. */
function isInherited({ facts }: Draft, { trigger, startedAt, scheduledAt }: Run): boolean {
  return trigger === "Schedule" && Date.parse(startedAt ?? scheduledAt) < (facts.leadingSince ?? 0);
}

function givesWay(draft: Draft, run: Run): boolean {
  if (draft.settings.catchUp === "All") return false;
  return run.status === "Deferred" ? hasCome(draft, keepsPlaceUntil(run) + 1) : run.trigger === "Schedule";
}

function startOccurrence(draft: Draft, { scheduledAt, catchUp }: Occurrence): void {
  moveCursor(draft, scheduledAt);
  const id = occurrenceId(draft.job, scheduledAt);
  startRun(draft, { id, trigger: "Schedule", scheduledAt: formatInstant(scheduledAt), catchUp });
}

function startRun(draft: Draft, run: Omit<Run, "status">): void {
  draft.status.history = runsOf(draft.status);
  claim(draft, { ...run, attempts: 1, startedAt: formatInstant(draft.facts.now) });
}

function claim(draft: Draft, run: Omit<Run, "status">): void {
  const { status, settings, facts } = draft;
  const inProcess = settings.mode === "InProcess";
  status.claims = (status.claims ?? 0) + 1;
  status.attempt = {
    claim: status.claims,
    startedAt: formatInstant(facts.now),
    timeoutSeconds: settings.timeoutMs / 1000,
    process: inProcess ? facts.process : undefined,
  };
  setLastRun(draft, {
    ...run,
    status: inProcess ? "Running" : "Claimed",
    runner: facts.process.name,
    batchJob: inProcess ? undefined : batchJobName(draft.job, run.id, status.claims),
    ...{ error: undefined, reason: undefined, nextAttemptAt: undefined, durationMs: undefined },
  });
}
