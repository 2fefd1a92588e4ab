// How a rule asks for its job to be decided again later, as a reconciler does with controller-runtime's RequeueAfter.
// A rule that compares the time with a deadline uses `hasCome`, so that the job cannot sleep through that deadline.
import type { Situation } from "./draft.js";

/** Asks the leader to decide again at `time`. The earliest request wins, and a time that has passed is ignored. */
export function wakeAt({ alarm, facts }: Situation, time: number | undefined): void {
  if (time !== undefined && time > facts.now && time < alarm.at) alarm.at = time;
}

/** Whether the deadline has come. If it has not, asks for another decision when it does. */
export function hasCome(situation: Situation, deadline: number): boolean {
  wakeAt(situation, deadline);
  return deadline <= situation.facts.now;
}
