import { statusLine } from "../lib/error-text.js";
import { findCondition, type Condition } from "../resource/scheduled-job.js";
import { displayTiming, type Problem } from "../resource/settings.js";
import { formatInstant } from "../time/instant.js";
import type { Draft } from "./draft.js";
import { trimHistory } from "./history.js";
import { planNextOccurrence } from "./schedule.js";

export function setCondition(
  { status, facts }: Draft,
  type: "Ready" | "Stalled" | "LastRunSucceeded",
  holds: boolean,
  { reason, message }: Pick<Condition, "reason" | "message">,
): void {
  const value = holds ? "True" : "False";
  const before = findCondition(status, type);
  const condition: Condition = {
    type,
    status: value,
    reason,
    message: statusLine(message),
    lastTransitionTime:
      before?.status === value ? before.lastTransitionTime : formatInstant(Math.floor(facts.now / 1000) * 1000),
  };
  const conditions = status.conditions ?? [];
  status.conditions = before ? conditions.with(conditions.indexOf(before), condition) : [...conditions, condition];
}

export function removeCondition({ status }: Draft, type: "Stalled"): void {
  status.conditions = status.conditions?.filter((condition) => condition.type !== type);
}

/** The leader's verdict on the spec, and what comes next. */
export function presentSpec(draft: Draft, problem: Problem | undefined): void {
  const { status, settings } = draft;
  status.observedGeneration = draft.job.metadata.generation;
  status.schedule = displayTiming(settings.timing);
  status.timezone = settings.timing.timezone;
  setCondition(draft, "Ready", !problem, problem ?? readyBecause(draft));
  if (problem?.reason === "InvalidSchedule") setCondition(draft, "Stalled", true, problem);
  else removeCondition(draft, "Stalled");

  const dueAt = planNextOccurrence(draft);
  const heldUntil = status.crashes && status.crashes.count > 1 ? Date.parse(status.crashes.holdUntil) : 0;
  status.nextRunAt = problem || dueAt === undefined ? undefined : formatInstant(Math.max(dueAt, heldUntil));
}

function readyBecause({ settings, status: { crashes } }: Draft): { reason: string; message: string } {
  if (settings.suspend) return { reason: "Suspended", message: "No occurrence starts until suspend is cleared." };
  if (crashes && crashes.count > 1) {
    return {
      reason: "CrashBackoff",
      message: `The scheduler died under ${crashes.count} attempts in a row, so the next waits until ${crashes.holdUntil}. With mode: Job, a crash stays in the job's own Pod.`,
    };
  }
  return { reason: "Scheduled", message: "The job is valid and scheduled." };
}

/** What any replica keeps right when it writes. */
export function presentRuns({ status, settings }: Draft): void {
  const history = trimHistory(status.history ?? [], settings.historyLimit);
  status.history = history.length > 0 ? history : undefined;
  const ready = findCondition(status, "Ready");
  status.error = ready?.status === "False" ? ready.message : status.lastRun?.error;
}
