import { createHash, timingSafeEqual } from "node:crypto";
import type { IncomingHttpHeaders } from "node:http";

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
