import { createHash, timingSafeEqual } from "node:crypto";
import type { IncomingHttpHeaders, IncomingMessage } from "node:http";

/** Any port, so that the page works through an SSH tunnel. */
const LOOPBACK_HOST = /^(127\.0\.0\.1|localhost|\[::1\])(:\d+)?$/;

export const SECURITY_HEADERS = {
  "content-security-policy":
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
  "cross-origin-opener-policy": "same-origin",
  "cross-origin-resource-policy": "same-origin",
  "x-content-type-options": "nosniff",
  "referrer-policy": "same-origin",
  "cache-control": "no-store",
};

export class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** A site can point its own name at 127.0.0.1, or make the browser send a request there. Either shows in a header. */
export function assertOwnOrigin({ host = "", origin }: IncomingHttpHeaders): void {
  if (!LOOPBACK_HOST.test(host)) throw new Refusal(403, "The dashboard answers only as 127.0.0.1 or localhost.");
  if (origin !== undefined && origin !== `http://${host}`) {
    throw new Refusal(403, "The dashboard answers only its own page.");
  }
}

/** Every user of the machine can reach the port. Not a cookie, which the browser would send to their ports too. */
export function assertToken({ authorization = "" }: IncomingHttpHeaders, token: string): void {
  const digest = (text: string): Buffer => createHash("sha256").update(text).digest();
  if (timingSafeEqual(digest(authorization), digest(`Bearer ${token}`))) return;
  throw new Refusal(401, "Open the link that the command printed in your terminal. Each start has a new one.");
}

/** How the team's dashboard learns from its proxy who is there. */
export interface SignIn {
  /** The address that people open. */
  url: string;
  userHeader: string;
  groupsHeader?: string;
  userPrefix?: string;
  groupsPrefix?: string;
}

export interface Person {
  user: string;
  groups: string[];
}

/** The proxy's cookie goes along with a request that another site makes. Only a link may lead here from there. */
export function assertTeamOrigin({ method, headers }: IncomingMessage, url: string): void {
  const { origin, "sec-fetch-site": site = "same-origin", "sec-fetch-mode": mode } = headers;
  const isOwn =
    origin === undefined
      ? method === "GET" && (site === "same-origin" || mode === "navigate")
      : origin === new URL(url).origin;
  if (!isOwn) throw new Refusal(403, `The dashboard answers only its own page, at ${url}.`);
}

export function personOf({ headersDistinct }: IncomingMessage, signIn: SignIn): Person {
  const { userHeader, groupsHeader = "", userPrefix = "", groupsPrefix = "" } = signIn;
  // Node reads a header's bytes as Latin-1.
  const values = (header: string): string[] =>
    (headersDistinct[header.toLowerCase()] ?? []).map((value) => Buffer.from(value, "latin1").toString().trim());
  const [name, ...others] = values(userHeader);
  // A second one would be the client's own, which the proxy has let through.
  if (!name || others.length > 0) throw new Refusal(401, `The proxy must name exactly one user, in ${userHeader}.`);
  const names = values(groupsHeader).flatMap((list) => list.split(/\s*,\s*/).filter(Boolean));
  const person = { user: userPrefix + name, groups: names.map((group) => groupsPrefix + group) };
  if ([name, ...names, person.user, ...person.groups].some((each) => each.startsWith("system:")))
    throw new Refusal(403, 'Users and groups that begin with "system:" are Kubernetes\' own, and are refused here.');
  return person;
}
