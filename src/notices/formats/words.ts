// What a message says to people, in whichever format.
import { keyOf } from "../../api/scheduled-job.js";
import { counted } from "../../manifests/problem.js";
import { LIST_UNHEALTHY } from "../../rules/notices/problems.js";
import { isClosing, type Message, type MessageType } from "../message.js";

/** What follows the name of the job or the scheduler. */
const PREDICATES: Record<MessageType, string> = {
  "job.failing": "is failing",
  "job.not_ready": "is not ready, so it does not run",
  "job.overdue": "is overdue",
  "job.missed": "has missed occurrences",
  "job.behind": "is behind",
  "job.blocked": "is blocked by a job above it",
  "job.recovered": "has recovered",
  "job.deleted": "has been deleted, which ends its notice",
  "scheduler.stalled": "can write no status, so none of its jobs run",
  "scheduler.recovered": "can write again",
};
const MENDED = { success: "A run has succeeded.", dismissal: "Work that it had not done was dismissed." };

export const trialText = (name: string): string => `This is a trial of the notices for ${name}. No job is in trouble.`;

/** The message as sentences, without its error. `quote` marks up the name. */
export function describe(message: Message, quote = (name: string): string => name): string {
  const { type, isReminder, owed = 0, heldBack, recoveredBy } = message;
  const name = `${type.startsWith("scheduler.") ? "The scheduler " : ""}${quote(keyOf(message))}`;
  return [
    `${isReminder ? "Reminder: " : ""}${name} ${PREDICATES[type]}.`,
    recoveredBy && MENDED[recoveredBy],
    owed > 1 && `It owes ${owed} runs.`,
    heldBack && `Held back since its last message: ${counted(heldBack, "problem")}.`,
  ]
    .filter(Boolean)
    .join(" ");
}

/** What messages that are sent together have in common. */
export interface Digest {
  /** Undefined for a single message. */
  heading?: string;
  next?: string;
  link?: string;
}

export function digestOf(messages: Message[], dashboardUrl: string | undefined): Digest {
  const [first, ...others] = messages as [Message, ...Message[]];
  if (isClosing(first)) {
    const what = first.type === "job.deleted" ? "have been deleted" : "have recovered";
    return { heading: others.length > 0 ? `${messages.length} jobs ${what}.` : undefined };
  }
  const linkTo = (view: string): string | undefined => dashboardUrl && `${dashboardUrl.replace(/\/+$/, "")}/#${view}`;
  if (others.length === 0)
    return { next: first.next, link: linkTo(first.type.startsWith("job.") ? `job=${keyOf(first)}` : "show=attention") };
  const where = others.every(({ namespace }) => namespace === first.namespace) ? `-n ${first.namespace}` : "-A";
  return {
    heading: `${messages.length} jobs need attention.`,
    next: `scheduledjobs ${LIST_UNHEALTHY} ${where}`,
    link: linkTo("show=attention"),
  };
}

/** So that a message about a thousand jobs can be read, and fits. */
export const MOST_JOBS_NAMED = 5;
