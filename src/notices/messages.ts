// The text that is sent to a chat, and the event that is sent to a webhook.
import { createHmac } from "node:crypto";
import { forLog } from "../controller/announcer.js";
import type { OutgoingMessage } from "./notifier.js";
import { statusLine } from "../lib/error-text.js";
import { keyOf, runsOf, type Notice } from "../api/scheduled-job.js";

/** With these limits a message stays under 4,000 characters, past which Slack cuts it in two. */
const JOBS_NAMED = 5;
const ERROR_BYTES = { alone: 500, amongOthers: 200 };

const WORDS: Record<Notice["problem"], string> = {
  failing: "is failing",
  not_ready: "is not ready, so it does not run",
  overdue: "is overdue",
  missed: "has missed occurrences",
};

/** The messages must be all problems or all recoveries. */
export function chatText(messages: OutgoingMessage[], dashboardUrl: string | undefined): string {
  const [first, ...others] = messages as [OutgoingMessage, ...OutgoingMessage[]];
  const isProblem = first.kind === "problem";
  const describe = ({ job, notice: { problem, error } }: OutgoingMessage): string[] => {
    const maxBytes = ERROR_BYTES[others.length > 0 ? "amongOthers" : "alone"];
    const line = `\`${keyOf(job.metadata)}\` ${isProblem ? WORDS[problem] : "has recovered"}.`;
    return isProblem && error ? [line, asPlainText(statusLine(error, maxBytes))] : [line];
  };
  const unnamed = messages.length - JOBS_NAMED;
  const view = others.length > 0 ? "show=attention" : `job=${keyOf(first.job.metadata)}`;
  return [
    others.length > 0 && `${messages.length} jobs ${isProblem ? "need attention" : "have recovered"}.`,
    ...messages.slice(0, JOBS_NAMED).flatMap(describe),
    unnamed > 0 && `And ${unnamed} more.`,
    isProblem && `Next: \`scheduledjobs ${nextCommand(first, others)}\``,
    isProblem && dashboardUrl && `${dashboardUrl.replace(/\/+$/, "")}/#${view}`,
  ]
    .filter(Boolean)
    .join("\n");
}

function nextCommand({ job: { metadata }, notice }: OutgoingMessage, others: OutgoingMessage[]): string {
  const { name, namespace } = metadata;
  if (others.some(({ job }) => job.metadata.namespace !== namespace)) return "list --unhealthy -A";
  if (others.length === 0 && notice.problem === "failing") return `replay ${name} --failed -n ${namespace}`;
  if (others.length === 0 && notice.problem === "missed") return `history ${name} --status missed -n ${namespace}`;
  return `list --unhealthy -n ${namespace}`;
}

/**
 * An error may quote anybody's input. A code block turns Markdown off, but Slack, Mattermost and Google Chat read
 * mentions and links in angle brackets, and do not agree on how to escape those. So they are replaced.
 */
function asPlainText(line: string): string {
  const inert = line
    .replaceAll("`", "'")
    .replaceAll("<", "‹")
    .replaceAll(">", "›")
    .replace(/(?<!\w)@/g, "@\u200b");
  return ["```", inert, "```"].join("\n");
}

export function webhookEvent({ kind, job, notice }: OutgoingMessage): object {
  const { namespace, name, labels = {} } = job.metadata;
  const isProblem = kind === "problem";
  const run = isProblem ? runsOf(job.status).find(({ id }) => id === notice.runId) : job.status.lastRun;
  return {
    type: `job.${isProblem ? notice.problem : "recovered"}`,
    timestamp: isProblem ? notice.since : notice.recoveredAt,
    // A checkpoint is the handler's own data.
    data: {
      namespace,
      name,
      labels,
      error: isProblem ? notice.error : undefined,
      run: run && forLog({ ...run, ...NO_CHECKPOINTS }),
    },
  };
}

const NO_CHECKPOINTS = { checkpoint: undefined, resumedFrom: undefined, earlierAttempts: undefined };

/** As Standard Webhooks has them. */
export function webhookHeaders(id: string, body: string, key: Buffer | undefined, now: number): Record<string, string> {
  const timestamp = String(Math.floor(now / 1000));
  const signature = key && createHmac("sha256", key).update(`${id}.${timestamp}.${body}`).digest("base64");
  return {
    "webhook-id": id,
    "webhook-timestamp": timestamp,
    ...(signature && { "webhook-signature": `v1,${signature}` }),
  };
}
