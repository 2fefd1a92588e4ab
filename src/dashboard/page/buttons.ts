// What each button says and does.
import type { JobFacts, JobRow, Run, TakenRequest } from "../views.js";
import type { ButtonProps, Intent } from "./actions.js";
import { counted, dateIn } from "./format.js";

/** The list knows less of a job than its own page does. */
type Job = JobRow & Partial<JobFacts>;

function button(
  { name, mayAct }: { name: string; mayAct: boolean },
  label: string,
  intent: Intent | undefined,
  more: Partial<ButtonProps> = {},
): ButtonProps {
  const refused = !mayAct && { intent: undefined, why: "You may look at this job, but not steer it." };
  return { label, of: name, intent, ...more, ...refused };
}

const alone = ({ followers }: Job): "alone" | false => !!followers?.length && "alone";

export function runNow(job: Job): ButtonProps {
  const { id, name, health, isManual, timezone = "UTC" } = job;
  const extra =
    health === "failing"
      ? `This runs for ${dateIn(Date.now(), timezone)}, and not for the date that failed. To repair that, replay it.`
      : "This is an extra run, with an idempotency key of its own. The scheduled runs still come. To repeat one of those, replay it.";
  const question: Intent["question"] = {
    title: `Run ${name} now?`,
    text: isManual ? "This job runs only on request." : extra,
    confirm: "Start a run",
    choices: [job.maySendArgs !== false && "args", alone(job)],
  };
  const isReady = health !== "not-ready" && health !== "unseen";
  return button(job, "Run now", isReady ? { action: "trigger", job: id, question } : undefined);
}

export function suspendOrResume(job: Job): ButtonProps {
  if (job.suspended) return button(job, "Resume", { action: "resume", job: job.id });
  const question: Intent["question"] = {
    title: `Suspend ${job.name}?`,
    text: "Its occurrences are skipped until it is resumed. A run that is going is not stopped.",
    confirm: "Suspend the job",
    choices: ["reason"],
  };
  return button(job, "Suspend", { action: "suspend", job: job.id, question });
}

/** To repair a failure takes one click. To repeat work that has been done asks first. */
export function replay(job: Job, run: Pick<Run, "id" | "status" | "repairedBy">): ButtonProps {
  if (job.replaying.includes(run.id)) {
    const isGoing = job.lastRun?.retryOf === run.id && !job.lastRun.finishedAt;
    return button(job, isGoing ? "Replaying" : "Replay waits", undefined);
  }
  const primary = run.status === "Failed" && !run.repairedBy;
  const done = run.repairedBy ? "A later run has already done its work." : `Its status is ${run.status}.`;
  const question = {
    title: `Replay ${run.id}?`,
    text: `${done} A replay has the same time and idempotency key.`,
    confirm: "Start the replay",
    choices: [alone(job)],
  };
  const how = primary ? { seen: "unrepaired" } : { question };
  return button(job, "Replay", { action: "replay", job: job.id, target: run.id, ...how }, { primary });
}

export function replayFromCheckpoint(job: Job, { id }: Run): ButtonProps {
  const intent: Intent = { action: "replay", job: job.id, target: id, seen: "unrepaired", resume: true };
  return button(job, "Go on from there", job.replaying.includes(id) ? undefined : intent);
}

export function replayFailed(job: Job, count: number): ButtonProps {
  const question: Intent["question"] = {
    title: `Replay ${counted(count, "failure")} of ${job.name}?`,
    text: "Each runs again for its own date, oldest first.",
    confirm: "Start the replays",
    choices: ["resume", alone(job)],
  };
  return button(job, "Replay all", count > 0 ? { action: "replay-failed", job: job.id, question } : undefined);
}

/** `id` is the set's namespace and name. */
export function replaySet(id: string, mayAct: boolean): ButtonProps {
  const name = `the set ${id.split("/").at(-1)}`;
  const question: Intent["question"] = {
    title: `Replay every failure in ${name}?`,
    text: "Each failure that stands runs again, once, for its own date. That is so for the whole set, whatever the list shows.",
    confirm: "Start the replays",
    choices: ["resume"],
  };
  return button({ name, mayAct }, "Replay failed", { action: "replay-set", job: id, question });
}

/** Of one failure, or of all. */
export function dismiss(job: Job, runId?: string): ButtonProps {
  const question = {
    title: `Dismiss ${runId ?? `every failure of ${job.name}`}?`,
    text: "That work stays undone, and no longer keeps the job failing. The record says who let it go.",
    confirm: "Let it go",
  };
  const intent: Intent = { action: "dismiss", job: job.id, target: runId, question };
  return button(job, runId ? "Dismiss" : "Dismiss all", intent, { of: runId ?? job.name });
}

/** `shown` is the run that is open on the page. These two act on no other. */
export function retryNow(job: Job, shown: string | undefined): ButtonProps {
  const { id, nextAttemptAt: seen } = job.lastRun ?? {};
  return button(
    job,
    "Retry now",
    seen && id === shown ? { action: "retry", job: job.id, target: id, seen } : undefined,
  );
}

export function cancelRun(job: Job, shown: string | undefined): ButtonProps {
  const { lastRun } = job;
  if (!lastRun || lastRun.finishedAt) return button(job, "Cancel", undefined);
  if (lastRun.id !== shown) return button(job, "Cancel", undefined, { why: "First open the run that is going." });
  const text = "This stops that run, and no other. It is not tried again.";
  const question: Intent["question"] = {
    title: `Cancel ${lastRun.id}?`,
    text,
    confirm: "Cancel the run",
    dismiss: "Keep running",
    choices: ["force"],
  };
  return button(job, "Cancel", { action: "cancel", job: job.id, target: lastRun.id, question });
}

export function cancelRequest(job: Job, { id, action }: TakenRequest): ButtonProps {
  const what = action === "Trigger" ? "request" : action.toLowerCase();
  const question: Intent["question"] = {
    title: `Cancel this ${what} of ${job.name}?`,
    text: "This drops what is left of it, and stops its run if one is going.",
    confirm: `Cancel the ${what}`,
    dismiss: "Keep it",
    choices: ["force"],
  };
  return button(job, "Cancel", { action: "cancel", job: job.id, target: id, question }, { of: `the ${what}` });
}
