// One entry of `notices`: its secrets, and the call that each of its types gets.
import { randomUUID } from "node:crypto";
import { readFile } from "node:fs/promises";
import { formatInstant } from "../schedule/instant.js";
import { chatText } from "./formats/chat.js";
import { pagerDutyEvent, pagerDutyTrial } from "./formats/pagerduty.js";
import { teamsMessage, teamsTrial } from "./formats/teams.js";
import { webhookEvent, webhookHeaders } from "./formats/webhook.js";
import { trialText } from "./formats/words.js";
import { callReceiver, describeAnswer, refusal, type Answer } from "./http.js";
import type { Message } from "./message.js";

const LEAST_KEY_BYTES = 24;
const JSON_HEADERS = { "content-type": "application/json; charset=utf-8" };
/** Healthchecks.io answers 200 with these when it has ignored a ping. */
const IGNORED_PING = /^OK \((not found|rate limited)\)/;
const TEAMS_WORKFLOW_PATH = /\/workflows\/.*\/triggers\//;

/** The value itself, or a key of a Secret with the file in which that is mounted. */
export type SecretSource = string | { secretName: string; key: string; file: string };

export interface ReceiverSettings {
  name: string;
  type: "chat" | "teams" | "pagerduty" | "webhook" | "heartbeat";
  url: SecretSource;
  signingKey?: SecretSource;
  routingKey?: SecretSource;
  selector?: string;
  namespaces?: string[];
}

/** Only a chat and Teams are given several messages at once. */
export function sendMessages(
  receiver: ReceiverSettings,
  messages: Message[],
  dashboardUrl: string | undefined,
): Promise<Answer> {
  const first = messages[0]!;
  if (receiver.type === "chat") return post(receiver, { text: chatText(messages, dashboardUrl) });
  if (receiver.type === "teams") return post(receiver, teamsMessage(messages, dashboardUrl));
  if (receiver.type === "pagerduty") return post(receiver, pagerDutyEvent(first, dashboardUrl));
  return post(receiver, webhookEvent(first), first.id);
}

export async function beat(receiver: ReceiverSettings): Promise<Answer> {
  const answer = await callReceiver({ url: (await secretsOf(receiver)).url });
  if (IGNORED_PING.test(answer.text)) throw refusal(describeAnswer(answer));
  return answer;
}

export async function sendTrial(receiver: ReceiverSettings): Promise<Answer> {
  const { name, type } = receiver;
  if (type === "heartbeat") return beat(receiver);
  if (type === "chat") return tryChat(receiver);
  if (type === "teams") return post(receiver, teamsTrial(name));
  if (type === "webhook")
    return post(
      receiver,
      { type: "notice.test", timestamp: formatInstant(Date.now()), data: { name } },
      `msg_${randomUUID()}`,
    );
  const [trigger, resolve] = pagerDutyTrial(name);
  await post(receiver, trigger!);
  return post(receiver, resolve!);
}

/** A Teams workflow accepts any body, and then drops one that has no card. */
async function tryChat(receiver: ReceiverSettings): Promise<Answer> {
  const answer = await post(receiver, { text: trialText(`\`${receiver.name}\``) });
  if (answer.status === 202 && TEAMS_WORKFLOW_PATH.test((await secretsOf(receiver)).url.pathname))
    throw new Error("it answered 202, as a Teams workflow does for a text that it then drops: use type: teams");
  return answer;
}

interface Secrets {
  url: URL;
  signingKey: Buffer | undefined;
  routingKey: string | undefined;
}

/** Read for each call, so that a Secret can be rotated, or come late. Throws for one that cannot be used. */
export async function secretsOf(receiver: ReceiverSettings): Promise<Secrets> {
  const address = await read("url", receiver.url);
  if (!/^https?:\/\/\S+$/i.test(address) || !URL.canParse(address))
    throw new Error("its url is not an http or https URL");
  const base64 = receiver.signingKey && (await read("signingKey", receiver.signingKey)).replace(/^whsec_/, "");
  const signingKey = base64 === undefined ? undefined : Buffer.from(base64, "base64");
  if (signingKey && (!/^[A-Za-z0-9+/]+=*$/.test(base64!) || signingKey.length < LEAST_KEY_BYTES))
    throw new Error("its signingKey is not whsec_ and at least 24 bytes in base64, as from: openssl rand -base64 32");
  const routingKey = receiver.routingKey && (await read("routingKey", receiver.routingKey));
  if (routingKey !== undefined && !/^\S{32}$/.test(routingKey))
    throw new Error("its routingKey is not the 32 characters of an Events API v2 integration key");
  return { url: new URL(address), signingKey, routingKey };
}

async function read(field: string, source: SecretSource): Promise<string> {
  if (typeof source === "string") return source.trim();
  const { secretName, key, file } = source;
  const text = await readFile(file, "utf8").catch((cause: unknown) => {
    throw new Error(`its ${field} is missing: there is no Secret ${secretName} with the key ${key}, as ${file}`, {
      cause,
    });
  });
  return text.trim();
}

/** With an `id`, the call gets a webhook's headers. */
async function post(receiver: ReceiverSettings, payload: object, id?: string): Promise<Answer> {
  const { url, signingKey, routingKey } = await secretsOf(receiver);
  const body = JSON.stringify({ routing_key: routingKey, ...payload });
  const headers = { ...JSON_HEADERS, ...(id && webhookHeaders(id, body, signingKey, Date.now())) };
  return callReceiver({ url, headers, body, secret: routingKey });
}
