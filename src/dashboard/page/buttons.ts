// What each button says and does.
import type {
  BulkAction,
  JobFacts,
  JobRow,
  Overview,
  OwedOccurrence,
  PlannedAction,
  Run,
  TakenRequest,
} from "../views.js";
import { THE_LIST, type ButtonProps } from "./actions.js";
import { urlOf } from "./api.js";
import { counted, dateIn, moment } from "./format.js";
import type { Intent } from "./intent.js";
import type { Route } from "./route.js";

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

function describeExtraRun({ health, nextRunAt, after, suspended, timezone = "UTC" }: Job): string {
  const what = `This is an extra run for ${dateIn(Date.now(), timezone)}, with an idempotency key of its own.`;
  if (health === "failing") return `${what} To repeat the run that failed, with its own date and key, replay it.`;
  const hasMoreToCome = !suspended && (nextRunAt ?? after) !== undefined;
  return `${what}${hasMoreToCome ? " The scheduled runs still come." : ""} To repeat an earlier run, replay it.`;
}

export function runNow(job: Job): ButtonProps {
  const { id, name, health, isManual } = job;
  const question: Intent["question"] = {
    title: `Run ${name} now?`,
    text: isManual ? "This job runs only on request." : describeExtraRun(job),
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
    text: "No occurrence starts until it is resumed. A run that is going is not stopped.",
    confirm: "Suspend the job",
    choices: ["reason"],
  };
  return button(job, "Suspend", { action: "suspend", job: job.id, question });
}

/** To repair a failure takes one click. To repeat work that has been done asks first. */
export function replay(job: Job, run: Pick<Run, "id" | "status" | "repairedBy" | "atFault">): ButtonProps {
  if (job.replaying.includes(run.id)) {
    const isGoing = job.lastRun?.retryOf === run.id && !job.lastRun.finishedAt;
    return button(job, isGoing ? "Replaying" : "Replay waits", undefined);
  }
  const primary = run.status === "Failed" && !run.repairedBy;
  const standing = run.atFault
    ? `It was skipped because ${run.atFault} had not done that day, and it runs only once that job has.`
    : `Its status is ${run.status}.`;
  const done = run.repairedBy ? "A later run has already done its work." : standing;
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
    text: "Each failure that stands when you confirm runs again for its own date, oldest first.",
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

type Days = { from: string; to: string };

const DISMISSAL = "That work stays undone, and is no longer owed. The record says who let it go.";

/** A button whose question lists what it will do: for all that the job owes, or for the chosen days. */
function planned(
  job: Job,
  label: string,
  action: PlannedAction,
  days: Days | undefined,
  question: Intent["question"],
): ButtonProps {
  const intent = { action, job: job.id, planUrl: urlOf("plan", { job: job.id, action, ...days }), question };
  return button(job, label, intent, days && { of: "the chosen days" });
}

export function catchUp(job: Job, days?: Days): ButtonProps {
  return planned(job, "Catch up", "catch-up", days, {
    title: `Catch up ${job.name}?`,
    text: "Each of these runs once, for its own date, oldest first.",
    confirm: "Start the runs",
    choices: [alone(job)],
  });
}

export function dismiss(job: Job, days?: Days): ButtonProps {
  return planned(job, days ? "Dismiss" : "Dismiss all", "dismiss", days, {
    title: `Dismiss what ${job.name} owes${days ? " for those days" : ""}?`,
    text: DISMISSAL,
    confirm: "Let it go",
  });
}

export function backfill(job: Job, days: Days): ButtonProps {
  return planned(job, "Backfill", "backfill", days, {
    title: `Backfill ${job.name} ${days.from === days.to ? `for ${days.from}` : `from ${days.from} to ${days.to}`}?`,
    text: "This runs every occurrence of those days, also one that has been done. To run only what is owed, catch up.",
    confirm: "Start the runs",
    choices: [alone(job)],
  });
}

export function runOwed(
  job: Job,
  { scheduledAt, atFault, isBeingReplayed }: OwedOccurrence,
  zone: string,
): ButtonProps {
  const intent: Intent = { action: "catch-up", job: job.id, period: { from: scheduledAt, to: scheduledAt } };
  const why = atFault && `${atFault} has to do that day first.`;
  return button(job, "Run", atFault || isBeingReplayed ? undefined : intent, { of: moment(scheduledAt, zone), why });
}

export function dismissOne(job: Job, { scheduledAt }: OwedOccurrence, zone: string): ButtonProps {
  const of = moment(scheduledAt, zone);
  const question = { title: `Dismiss the run for ${of}?`, text: DISMISSAL, confirm: "Let it go" };
  return button(
    job,
    "Dismiss",
    { action: "dismiss", job: job.id, seen: `${scheduledAt}/${scheduledAt}`, question },
    { of },
  );
}

const FOR_THE_LIST: Record<BulkAction, { label: string } & NonNullable<Intent["question"]>> = {
  suspend: {
    label: "Suspend",
    title: "Suspend these jobs?",
    text: "No occurrence starts until they are resumed. A run that is going is not stopped.",
    confirm: "Suspend the jobs",
    choices: ["reason"],
  },
  resume: {
    label: "Resume",
    title: "Resume these jobs?",
    text: "They go on from their next occurrence.",
    confirm: "Resume the jobs",
    choices: ["catchUp"],
  },
  "catch-up": {
    label: "Catch up",
    title: "Catch up these jobs?",
    text: "Each of these runs once, for its own date, oldest first.",
    confirm: "Start the runs",
  },
};

/** For every job of the list, on all its pages. */
export function steerList(action: BulkAction, { steerable, rows }: Overview, { q, ns, set, show }: Route): ButtonProps {
  const { label, ...question } = FOR_THE_LIST[action];
  const intent = { action, job: THE_LIST, planUrl: urlOf("plan-for-list", { action, q, ns, set, show }), question };
  const mayAct = rows.some((row) => row.mayAct);
  return button({ name: THE_LIST, mayAct }, label, steerable[action] > 0 ? intent : undefined);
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
    decline: "Keep running",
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
    decline: "Keep it",
    choices: ["force"],
  };
  return button(job, "Cancel", { action: "cancel", job: job.id, target: id, question }, { of: `the ${what}` });
}
