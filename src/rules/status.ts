// The parts of status that are for people: conditions, the error line and the next run's time.
import { isDeepStrictEqual } from "node:util";
import { statusLine } from "../lib/error-text.js";
import { isBusy, newestRun, retryError } from "../api/health.js";
import { countOf, lastOf, type OwedEntry } from "../api/owed-entry.js";
import { describeBehind, describeBlocked, describeFailures } from "../api/owed-words.js";
import { countUnlisted, isFailure, owedBy } from "../api/owed.js";
import { deadlineOf, EXPLAIN_AFTER_MS, goneAt, phaseOf, type Phase } from "../api/phase.js";
import {
  cronJobNameOf,
  findCondition,
  openRun,
  runsOf,
  type ScheduledJob,
  type ScheduledJobStatus,
} from "../api/scheduled-job.js";
import { describeGroup, type Problem } from "../api/settings.js";
import { isSuspended } from "../api/suspension.js";
import { displayTiming } from "../api/timing.js";
import { HOUR } from "../schedule/duration.js";
import { formatInstant, optionalTime } from "../schedule/instant.js";
import { blamedCrashes, crashBackoffUntil } from "./crashes.js";
import { cronJobRemarks } from "./jobs/cron-job.js";
import { cursorTimetable, tellsFollowersOfPause } from "./cursor.js";
import { draftedJob, setCondition, type Draft, type Situation } from "./draft.js";
import { HOW_TO_MEND_A_HANG } from "./facts.js";
import { trimHistory } from "./history.js";
import { nextInInbox } from "./chains/inbox.js";
import { awaitedNeed } from "./chains/needs.js";
import { hasNoOccurrenceLeft, nextDueAt } from "./schedule.js";
import { awaitedConsumer } from "./start.js";
import { hasCome, wakeAt } from "./wake.js";

const FORCE = "If it is surely gone, cancel --force frees the job now.";

/** Sets the conditions and `nextRunAt`. `isDue` says that something would start if nothing held it back. */
export function presentSpec(draft: Draft, problem: Problem | undefined, isDue: boolean): void {
  const { status, settings } = draft;
  status.observedGeneration = draft.job.metadata.generation;
  status.schedule = displayTiming(settings);
  status.timezone = settings.timing.timezone;
  status.effectiveMode = settings.isCommand ? "Job" : undefined;
  setCondition(draft, "Ready", !problem, problem ?? readyBecause(draft, isDue));
  if (problem?.reason === "InvalidSchedule") setCondition(draft, "Stalled", true, problem);
  else status.conditions = status.conditions?.filter(({ type }) => type !== "Stalled");

  const isOver = !problem && hasNoOccurrenceLeft(draft) && !isBusy({ ...draft.job, status });
  if (isOver)
    setCondition(draft, "Completed", true, { reason: "NoOccurrenceLeft", message: "The job has no occurrence left." });
  else status.conditions = status.conditions?.filter(({ type }) => type !== "Completed");
  const following = nextInInbox(draft, "scheduled");
  const dueAt =
    problem || status.cronJob?.suspended ? undefined : (optionalTime(following?.endedAt) ?? nextDueAt(draft));
  status.nextRunAt = dueAt === undefined ? undefined : formatInstant(Math.max(dueAt, crashBackoffUntil(draft)));
}

/** Trims the history, and sets the error line and the count of what is owed. Any replica that writes does this. */
export function presentRuns(draft: Draft): void {
  const { status, settings, facts } = draft;
  const history = trimHistory(status, settings.historyLimit);
  status.history = history.length > 0 ? history : undefined;
  const job = draftedJob(draft);
  const owed = owedBy(job, facts.now);
  status.owedCount = countOf(owed) + countUnlisted(job) || undefined;
  if (status.cursor?.owing ?? tellsFollowersOfPause(draft)) wakeAt(draft, recountAt(draft, owed.at(-1)));
  status.error = errorLine(draft, owed);
  status.notRun = status.lastRun ? undefined : newestRun(status)?.status;
}

/** When a paused job's count next grows. At most once an hour, so that a frequent job's pause costs few writes. */
function recountAt(situation: Situation, latest: OwedEntry | undefined): number | undefined {
  const table = cursorTimetable(situation);
  if (!table) return undefined;
  // A pause that is recorded for followers need not be owed.
  const recorded = tellsFollowersOfPause(situation)
    ? runsOf(situation.status).find(({ reason }) => reason === "Suspended" || reason === "ScheduleChanged")
    : undefined;
  const countedThrough = Math.max(...[latest ?? [], recorded ?? []].flat().map(lastOf));
  const endOfHour = Math.floor(countedThrough / HOUR) * HOUR + HOUR - 1;
  return table.nextIncluded(Math.max(situation.facts.now, table.next - 1, endOfHour));
}

/** The most pressing of: why the job is held, the open run's error, what is owed, and how the latest occurrence ended. */
function errorLine(situation: Situation, owed: OwedEntry[]): string | undefined {
  const { status } = situation;
  const ready = findCondition(status, "Ready");
  if (ready?.status === "False" || ready?.reason === "Waiting") return ready.message;
  const run = openRun(status);
  const ofOpenRun = run?.error ?? retryError(status);
  if (ofOpenRun) return ofOpenRun;

  const failures = describeFailures(status, owed);
  if (failures) return statusLine(failures);
  const job = draftedJob(situation);
  const isShown = !isSuspended(job) && !owed.some(isFailure);
  const behind = isShown ? (describeBehind(job, owed) ?? describeBlocked(job, owed)) : undefined;
  const newest = newestRun(status);
  const isPassed = (newest?.status === "Missed" || newest?.reason === "Upstream") && !run;
  return (
    (behind && statusLine(behind)) ??
    status.lastRun?.error ??
    (isPassed ? statusLine(`${newest.status}: ${newest.error}`) : undefined)
  );
}

/** The stored status, changed only to say that the API server refused the next one. Undefined if it says so already. */
export function withRefusal(
  job: ScheduledJob,
  { notice, noticeBudgetFullAt }: ScheduledJobStatus,
  cause: string,
  now: number,
): ScheduledJobStatus | undefined {
  const { generation } = job.metadata;
  const isShown = findCondition(job.status, "Ready")?.reason === "StatusRefused";
  if (isShown && job.status.observedGeneration === generation && isDeepStrictEqual(notice, job.status.notice))
    return undefined;
  const message = statusLine(`The API server refuses this job's next status, so it cannot go on: ${cause}`);
  const status = { ...job.status, observedGeneration: generation, error: message, notice, noticeBudgetFullAt };
  setCondition({ status, facts: { now } }, "Ready", false, { reason: "StatusRefused", message });
  return status;
}

/** When status starts to say that the attempt's runner cannot be seen. A change of leader alone hides it for a while. */
function explainUnseenAt({ facts }: Situation, { attempt }: Phase): number {
  return Math.max(Date.parse(attempt.startedAt), facts.leadingSince ?? 0) + EXPLAIN_AFTER_MS;
}

function readyBecause(situation: Situation, isDue: boolean): { reason: string; message: string } {
  const { crashes } = situation.status;
  const holdup = holdupOf(situation, isDue);
  if (holdup) return { reason: "Waiting", message: statusLine(holdup) };
  if (situation.status.cronJob?.suspended) {
    const both = situation.settings.suspend ? " and in this job" : "";
    const message = `No occurrence starts until suspend is cleared in the CronJob ${cronJobNameOf(situation.job)}${both}.`;
    return { reason: "Suspended", message };
  }
  if (situation.settings.suspend) {
    return { reason: "Suspended", message: "No occurrence starts until suspend is cleared." };
  }
  if (crashes && blamedCrashes(crashes) > 0) {
    const { count, holdUntil, hung } = crashes;
    const message = hung
      ? `The handler ignored its signal, and its process had to be ended, so the next attempt waits until ${holdUntil}. ${HOW_TO_MEND_A_HANG}`
      : `The scheduler died under ${count} attempts in a row, so the next waits until ${holdUntil}. With mode: Job, a crash stays in the job's own Pod.`;
    return { reason: "CrashBackoff", message };
  }
  return { reason: "Scheduled", message: ["The job is valid and scheduled.", ...cronJobRemarks(situation)].join(" ") };
}

/** What the job is waiting for, as a message. */
function holdupOf(situation: Situation, isDue: boolean): string | undefined {
  const phase = phaseOf(situation.status);
  if (phase) return attemptHoldup(situation, phase);
  if (isDue) return startHoldup(situation);
  const consumer = awaitedConsumer(situation);
  if (consumer) return `Waiting for ${consumer} to take the runs that have ended, before more are made.`;
  const need = openRun(situation.status) ? undefined : awaitedNeed(situation);
  return need && `Waiting for ${need.name} to do ${need.date}.`;
}

function startHoldup({ job, status, settings, facts }: Situation): string | undefined {
  if (facts.predecessor) return `Waiting for ${facts.predecessor}, the run of a deleted job of this name, to end.`;
  if (facts.cronJob?.activeJob)
    return `Waiting for ${facts.cronJob.activeJob}, a Job that the CronJob itself started, to end.`;
  if (facts.occupied) return `Waiting for the handler of an earlier run to return, in ${facts.process.name}.`;
  if (!status.waitingSince) return undefined;
  return facts.turn.throttled
    ? `Waiting its turn: the scheduler crashed under many runs of ${job.spec.handler}, so for now fewer go at once. Set concurrency.limit to what fits.`
    : `Waiting its turn: ${describeGroup(job)} is at this job's concurrency limit of ${settings.concurrencyLimit}.`;
}

/** Why an attempt that should be over still blocks the job. Until its Pod starts, the run's own error says why. */
function attemptHoldup(situation: Situation, phase: Phase): string | undefined {
  const { observation } = situation.facts;
  if (!observation) return undefined;
  const isTimeToExplain = hasCome(situation, explainUnseenAt(situation, phase));
  if (phase.name === "creating" || phase.name === "starting") return undefined;
  const { report, callError } = observation;
  const runner = phase.attempt.process?.name ?? `the Job ${phase.run.batchJob}`;
  if (phase.attempt.hungAt) return `${phase.run.error} The job waits for ${runner} to finish its other runs and exit.`;
  const isOverdue = hasCome(situation, deadlineOf(phase, situation.settings));
  if (isOverdue && phase.name === "stopping") {
    return `Waiting for ${runner} to stop${callError ? `: ${callError}` : ""}. ${FORCE}`;
  }
  if (!isTimeToExplain) return undefined;
  if (callError) return `Waiting for news of ${runner}: ${callError}`;
  if (report.state === "pending" && report.cause) return `Waiting for ${runner}: ${report.cause}`;
  if ("seenAlive" in report && !report.seenAlive) {
    return `Waiting for ${runner}, which cannot be seen alive, until ${formatInstant(goneAt(phase.attempt))}. ${FORCE}`;
  }
  // A runner that is not blocked would have written its timeout to the run's error.
  if (isOverdue && !phase.run.error) return `Waiting for ${runner}, which is past the timeout but may be blocked.`;
  return undefined;
}
