// An event and its headers, as Standard Webhooks has them.
import { createHmac } from "node:crypto";
import { forLog } from "../../controller/announcer.js";
import type { Message } from "../message.js";

/** A checkpoint is the handler's own data. */
const NO_CHECKPOINTS = { checkpoint: undefined, resumedFrom: undefined, earlierAttempts: undefined };

export function webhookEvent(message: Message): object {
  const { type, timestamp, namespace, name, labels, error, run, next, owed, heldBack, isReminder, recoveredBy } =
    message;
  const shown = run && forLog({ ...run, ...NO_CHECKPOINTS });
  return {
    type,
    timestamp,
    data: { namespace, name, labels, error, run: shown, next, owed, heldBack, isReminder, recoveredBy },
  };
}

export function webhookHeaders(id: string, body: string, key: Buffer | undefined, now: number): Record<string, string> {
  const timestamp = String(Math.floor(now / 1000));
  const signature = key && createHmac("sha256", key).update(`${id}.${timestamp}.${body}`).digest("base64");
  return {
    "webhook-id": id,
    "webhook-timestamp": timestamp,
    ...(signature && { "webhook-signature": `v1,${signature}` }),
  };
}
