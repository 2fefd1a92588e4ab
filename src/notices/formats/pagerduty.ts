// An event of PagerDuty's Events API v2, without its routing key. All events about one subject have one `dedup_key`, so
// a new problem joins the open incident, and a closing message resolves it.
import { randomUUID } from "node:crypto";
import { keyOf } from "../../api/scheduled-job.js";
import { cutMiddle } from "../../lib/error-text.js";
import { isClosing, type Message } from "../message.js";
import { describe, digestOf, trialText } from "./words.js";

export const PAGERDUTY_URL = "https://events.pagerduty.com/v2/enqueue";
const MAX_SUMMARY_LENGTH = 1024;

export function pagerDutyEvent(message: Message, dashboardUrl: string | undefined): object {
  const { type, subject, timestamp, namespace, name, error, next, owed, labels, run } = message;
  const dedup_key = `scheduledjobs/${subject}`;
  if (isClosing(message)) return { event_action: "resolve", dedup_key };
  const { link } = digestOf([message], dashboardUrl);
  return {
    event_action: "trigger",
    dedup_key,
    payload: {
      summary: cutMiddle([describe(message), error].filter(Boolean).join(" "), MAX_SUMMARY_LENGTH),
      source: keyOf(message),
      severity: type === "scheduler.stalled" ? "critical" : "error",
      timestamp,
      component: name,
      group: namespace,
      class: type,
      custom_details: { error, next, owed, run: run?.id, labels },
    },
    links: link && [{ href: link, text: "Dashboard" }],
  };
}

/** An incident of the lowest severity, and its end. */
export function pagerDutyTrial(name: string): object[] {
  const dedup_key = `scheduledjobs/trial/${randomUUID()}`;
  const payload = { summary: trialText(name), source: "scheduledjobs", severity: "info" };
  return [
    { event_action: "trigger", dedup_key, payload },
    { event_action: "resolve", dedup_key },
  ];
}
