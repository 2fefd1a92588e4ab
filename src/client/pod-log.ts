import { hasCode } from "../kube/client/api-error.js";
import type { Api } from "../kube/client/api.js";
import { formatInstant } from "../schedule/instant.js";
import type { ReadPositions } from "./run-log.js";

/** Over three times what a kubelet keeps by default. */
const MAX_SCANNED_BYTES = 32 * 1024 * 1024;
const STAMPED = /^(\d{4}-\d\d-\d\dT\S+) (.*)$/s;

export interface PodLogQuery {
  pod: string;
  container: string;
  previous?: boolean;
  since?: number;
  until?: number;
  positions?: ReadPositions;
}

/** Hands over each line of a container's log. Gives the reason if some or all of it could not be had. */
export async function scanPodLog(
  api: Api,
  { pod, container, previous, since, until = Infinity, positions }: PodLogQuery,
  take: (time: string, line: string) => void,
): Promise<string | undefined> {
  const key = `${pod}/${container}`;
  const known = positions?.get(key) ?? { stamp: "", lines: 0 };
  let position = { stamp: "", lines: 0 };
  if (known.stamp) since = Date.parse(known.stamp);
  const sinceTime = since === undefined ? undefined : formatInstant(Math.floor(since / 1000) * 1000);
  const query = { container, previous, sinceTime, timestamps: true, limitBytes: MAX_SCANNED_BYTES };
  const response = await api.open("GET", api.path("pods", pod, "log"), { query }).catch((error: unknown) => {
    // A container that has not started, a Pod that has just gone, or a node that cannot be reached.
    if (hasCode(error, 400, 404, 500)) return error;
    throw error;
  });
  if (response instanceof Error) return `The log of Pod ${pod} cannot be read: ${response.message}`;

  let bytes = 0;
  for await (const line of splitAtCarriageReturns(api.lines(response))) {
    const [, stamp, text = ""] = STAMPED.exec(line) ?? [];
    // The kubelet says so in the body, with no timestamp, when it has cleaned the container up.
    if (!stamp && bytes === 0) return `The log of Pod ${pod} is gone: ${line}`;
    bytes += Buffer.byteLength(line) + 1;
    if (stamp) since = Date.parse(stamp);
    if (since! > until) return undefined;
    // The kubelet's timestamps all have nine decimals, so they sort as text.
    position = stamp && stamp > position.stamp ? { stamp, lines: 1 } : { ...position, lines: position.lines + 1 };
    if (position.stamp < known.stamp || (position.stamp === known.stamp && position.lines <= known.lines)) continue;
    positions?.set(key, position);
    // A carriage return, as progress bars print, starts a line that has no timestamp of its own.
    take(new Date(since!).toISOString(), stamp ? text : line);
  }
  return bytes >= MAX_SCANNED_BYTES ? `Only the first 32 MiB of the log of Pod ${pod} were read.` : undefined;
}

/** A progress bar redraws itself with a carriage return. Each of its states is shown as a line. */
async function* splitAtCarriageReturns(lines: AsyncIterable<string>): AsyncGenerator<string> {
  for await (const line of lines) yield* line.replace(/\r$/, "").split("\r");
}
