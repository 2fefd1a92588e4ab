// One call to a receiver. Its URL is a secret, so it and its tokens are masked in all that is given back or thrown here.
import { request as httpRequest, type Agent, type IncomingMessage } from "node:http";
import { request as httpsRequest, type RequestOptions } from "node:https";
import { checkServerIdentity } from "node:tls";
import { proxyAgents, proxyFromEnvironment } from "../kube/client/proxy.js";
import { statusLine } from "../lib/error-text.js";
import { MASK } from "../lib/mask.js";
import { parseTime } from "../lib/parse-time.js";
import type { SendFailure } from "./outlet.js";

const TIMEOUT_MS = 15_000;
const RATE_LIMIT_PAUSE_MS = 30_000;
const STATUSES_ABOUT_CONTENT = [400, 403, 413, 422];
const ANSWER_CHARACTERS = { read: 2000, shown: 200 };
/** A shorter part of a URL, such as "api", is no token, and would be masked inside ordinary words. */
const SHORTEST_TOKEN = 6;

export interface Call {
  url: URL;
  headers?: Record<string, string>;
  /** With a body the call is a POST, and otherwise a GET. */
  body?: string;
  /** What else to keep out of the answer. */
  secret?: string;
}

export interface Answer {
  status: number;
  /** The start of its body, on one line. */
  text: string;
}

export function describeAnswer({ status, text }: Answer): string {
  return `it answered ${status}${text && `: ${text}`}`;
}

export function refusal(message: string, retryAfterMs = 0): Error & SendFailure {
  return Object.assign(new Error(message), { isRefusal: true, retryAfterMs });
}

/** Rejects unless the answer is a success. */
export async function callReceiver(call: Call): Promise<Answer> {
  const response = await request(call);
  const answer = { status: response.statusCode ?? 0, text: shownOf(await startOf(response), call) };
  if (answer.status < 300) return answer;
  // The body of a redirect would only repeat a URL.
  if (answer.status < 400)
    throw refusal(`it answered ${answer.status}, and no redirect is followed: give the final URL`);
  const mayBlameContent = STATUSES_ABOUT_CONTENT.includes(answer.status);
  throw Object.assign(refusal(describeAnswer(answer), retryAfterMsOf(response)), { mayBlameContent });
}

async function request({ url, headers, body }: Call): Promise<IncomingMessage> {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const host = url.hostname.replace(/^\[|\]$/g, "");
  const options: RequestOptions = {
    method: body === undefined ? "GET" : "POST",
    agent: await agentFor(url),
    signal,
    timeout: TIMEOUT_MS,
    headers: { "user-agent": "scheduledjobs", ...headers },
    // Through a tunnel, Node would check the certificate of an IP address against "localhost".
    checkServerIdentity: (_name, certificate) => checkServerIdentity(host, certificate),
  };
  return new Promise((resolve, reject) => {
    (url.protocol === "https:" ? httpsRequest : httpRequest)(url, options, resolve)
      // The agent would pass a proxy's refusal on as if it were the receiver's answer.
      .on("proxyConnect", ({ statusCode }: { statusCode: number }) => {
        if (statusCode !== 200) reject(new Error(`it cannot be reached: the proxy answered ${statusCode}`));
      })
      .on("error", ({ code }: NodeJS.ErrnoException) =>
        reject(new Error(signal.aborted ? "it did not answer in 15s" : `it cannot be reached: ${code ?? "no cause"}`)),
      )
      .end(body);
  });
}

async function agentFor(url: URL): Promise<Agent | false> {
  const proxy = proxyFromEnvironment(url);
  if (!proxy) return false;
  if (url.protocol === "https:" || proxy.startsWith("socks5")) return (await proxyAgents(proxy))();
  // Many proxies open a tunnel only to port 443, so plain HTTP is passed on as a request.
  const { HttpProxyAgent } = await import("http-proxy-agent");
  return new HttpProxyAgent(proxy);
}

/** The status has come by now, and says whether the message was taken. So a body that breaks off is no failure. */
async function startOf(response: IncomingMessage): Promise<string> {
  let text = "";
  try {
    for await (const chunk of response.setEncoding("utf8") as AsyncIterable<string>) {
      text += chunk;
      if (text.length >= ANSWER_CHARACTERS.read) break;
    }
    return text;
  } catch {
    return text;
  }
}

/** An error page often quotes the path that was asked for. */
function shownOf(text: string, { url, secret = "" }: Call): string {
  const parts = [url.hostname, secret, ...url.href.split(/[/?&=:@]/), ...url.searchParams.values()];
  const tokens = parts.filter((part) => part.length >= SHORTEST_TOKEN).sort((a, b) => b.length - a.length);
  const masked = tokens.reduce(
    (rest, token) => rest.replaceAll(token, MASK),
    text.replace(/https?:\\?\/[^\s"'<]+/gi, MASK),
  );
  return [...statusLine(masked, ANSWER_CHARACTERS.read * 4)].slice(0, ANSWER_CHARACTERS.shown).join("");
}

/** The header holds either a number of seconds or a date. A 429 without it still asks for a pause. */
function retryAfterMsOf({ statusCode, headers }: IncomingMessage): number {
  const header = headers["retry-after"];
  if (header === undefined) return statusCode === 429 ? RATE_LIMIT_PAUSE_MS : 0;
  const seconds = Number(header);
  if (!Number.isNaN(seconds)) return seconds * 1000;
  const time = parseTime(header);
  return time === undefined ? 0 : time - Date.now();
}
