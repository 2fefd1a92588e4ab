// One entry of `notices`, over HTTP. Its URL is a secret, so no error here names any part of that.
import { randomUUID } from "node:crypto";
import { readFile } from "node:fs/promises";
import { request as httpRequest, type IncomingMessage } from "node:http";
import { request as httpsRequest } from "node:https";
import type { OutgoingMessage } from "./notifier.js";
import { formatInstant } from "../schedule/instant.js";
import { proxyAgents, proxyFromEnvironment } from "../kube/client/proxy.js";
import { chatText, webhookEvent, webhookHeaders } from "./messages.js";
import { parseTime } from "../lib/parse-time.js";

const TIMEOUT_MS = 15_000;
const LEAST_KEY_BYTES = 24;

/** The value itself, or a key of a Secret with the file in which that is mounted. */
export type SecretSource = string | { secretName: string; key: string; file: string };

export interface ReceiverSettings {
  name: string;
  type: "chat" | "webhook" | "heartbeat";
  url: SecretSource;
  signingKey?: SecretSource;
  selector?: string;
  namespaces?: string[];
}

export function sendMessages(
  receiver: ReceiverSettings,
  messages: OutgoingMessage[],
  dashboardUrl: string | undefined,
): Promise<void> {
  if (receiver.type === "chat") return post(receiver, { text: chatText(messages, dashboardUrl) });
  return post(receiver, webhookEvent(messages[0]!), messages[0]!.id);
}

export function beat(receiver: ReceiverSettings): Promise<void> {
  return call(receiver, "GET", {});
}

export function sendTrial(receiver: ReceiverSettings): Promise<void> {
  if (receiver.type === "heartbeat") return beat(receiver);
  if (receiver.type === "chat")
    return post(receiver, { text: `This is a trial of the notices for \`${receiver.name}\`. No job is in trouble.` });
  const event = { type: "notice.test", timestamp: formatInstant(Date.now()), data: { name: receiver.name } };
  return post(receiver, event, `msg_${randomUUID()}`);
}

/** Read for each call, so that a Secret can be rotated, or come late. Throws for one that cannot be used. */
export async function secretsOf({ url, signingKey }: ReceiverSettings): Promise<{ url: URL; key: Buffer | undefined }> {
  const [address, text] = [await read("url", url), signingKey && (await read("signingKey", signingKey))];
  if (!/^https?:\/\/\S+$/i.test(address) || !URL.canParse(address))
    throw new Error("its url is not an http or https URL");
  const base64 = text?.replace(/^whsec_/, "");
  const key = base64 === undefined ? undefined : Buffer.from(base64, "base64");
  if (key && (!/^[A-Za-z0-9+/]+=*$/.test(base64!) || key.length < LEAST_KEY_BYTES))
    throw new Error("its signingKey is not whsec_ and at least 24 bytes in base64, as from: openssl rand -base64 32");
  return { url: new URL(address), key };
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

async function post(receiver: ReceiverSettings, payload: object, id?: string): Promise<void> {
  const body = JSON.stringify(payload);
  const signed = id && webhookHeaders(id, body, (await secretsOf(receiver)).key, Date.now());
  return call(receiver, "POST", { "content-type": "application/json; charset=utf-8", ...(signed || {}) }, body);
}

async function call(receiver: ReceiverSettings, method: string, headers: object, body?: string): Promise<void> {
  const { url } = await secretsOf(receiver);
  const proxy = proxyFromEnvironment(url);
  const agent = proxy ? (await proxyAgents(proxy))() : false;
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const options = {
    method,
    agent,
    signal,
    timeout: TIMEOUT_MS,
    headers: { "user-agent": "scheduledjobs", ...headers },
  };
  const answer = await new Promise<IncomingMessage>((resolve, reject) => {
    (url.protocol === "https:" ? httpsRequest : httpRequest)(url, options, resolve)
      .on("error", ({ code }: NodeJS.ErrnoException) =>
        reject(new Error(signal.aborted ? "it did not answer in 15s" : `it cannot be reached: ${code ?? "no cause"}`)),
      )
      .end(body);
  });
  answer.destroy();
  const { statusCode = 0 } = answer;
  if (statusCode < 300) return;
  const retryAfterMs = retryAfterMsOf(answer.headers["retry-after"]);
  const advice = statusCode < 400 ? ", and no redirect is followed: give the final URL" : "";
  throw Object.assign(new Error(`it answered ${statusCode}${advice}`), { retryAfterMs });
}

/** The header holds either a number of seconds or a date. */
function retryAfterMsOf(header: string | undefined): number {
  if (header === undefined) return 0;
  const seconds = Number(header);
  if (!Number.isNaN(seconds)) return seconds * 1000;
  const time = parseTime(header);
  return time === undefined ? 0 : time - Date.now();
}
