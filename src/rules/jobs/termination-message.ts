// How an attempt's Pod tells the scheduler how far it got, and its outcome. That needs no API token, and the kubelet
// reads it after an out-of-memory kill too. The handler could have written it, so nothing in it is trusted.
import { statusLine } from "../../lib/error-text.js";
import { fitStack } from "../../lib/stack-top.js";
import type { Progress } from "../../api/scheduled-job.js";
import type { Ended, Notes, Outcome } from "../facts.js";

export const TERMINATION_LOG = "/dev/termination-log";
export const MAX_CHECKPOINT_BYTES = 1024;
const MAX_PROGRESS_BYTES = 200;
/** The kubelet shares 12 KiB among a Pod's containers, and cuts a message that is longer than its share. */
const SAFE_MESSAGE_BYTES = 2048;
/** The `msg` of the log line by which a Pod shows its progress and its checkpoint meanwhile. */
export const PROGRESS_MESSAGE = "progress";
/** The checkpoint has a name that no handler would give a field of its own line. */
const NOTES_FIELD = /"progress":\{|"podCheckpoint":\[/;

type Fields = Record<string, unknown>;

/** The checkpoint goes in as it is: escaped as text, it could double in size, and a message has at most 4 KiB. */
export function encodeResult({ outcome, startedAt, endedAt, notes = {} }: Partial<Ended>): string {
  const checkpoint = encodeCheckpoint(notes.checkpoint);
  const encode = (stack: string | undefined): string =>
    JSON.stringify({
      outcome: outcome && { ...outcome, stack },
      startedAt,
      endedAt,
      checkpoint,
      progress: notes.progress,
    });
  // A message that is cut loses the whole outcome, so the stack gets only the room that is left.
  const lines = (outcome?.kind === "failed" ? outcome.stack?.split("\n") : undefined) ?? [];
  while (lines.length > 0 && Buffer.byteLength(encode(lines.join("\n"))) > SAFE_MESSAGE_BYTES) lines.pop();
  return encode(lines.join("\n") || undefined);
}

/** `ended` is undefined for a Pod that died first. */
export function decodeResult(message: string | undefined): { ended?: Ended; notes?: Notes } {
  const { outcome: fields, startedAt, endedAt, checkpoint, progress } = parse(message);
  const outcome = toOutcome(Object(fields) as Fields);
  return {
    notes: toNotes(checkpoint, progress),
    ended:
      outcome && isCount(startedAt) && isCount(endedAt) ? { state: "ended", outcome, startedAt, endedAt } : undefined,
  };
}

/** The latest that a piece of a Pod's log has. */
export function notesIn(log: string): Notes | undefined {
  const line = log
    .split("\n")
    .findLast((each) => each.endsWith(`"msg":"${PROGRESS_MESSAGE}"}`) && NOTES_FIELD.test(each));
  return line === undefined ? undefined : toNotes(parse(line).podCheckpoint, parse(line).progress);
}

/** In a list, so that a checkpoint of null is one too. */
export function encodeCheckpoint(json: string | undefined): unknown[] | undefined {
  return json === undefined ? undefined : [JSON.parse(json)];
}

function toNotes(checkpoint: unknown, progress: unknown): Notes {
  const json = Array.isArray(checkpoint) ? JSON.stringify(checkpoint[0]) : undefined;
  return {
    ...(json && Buffer.byteLength(json) <= MAX_CHECKPOINT_BYTES && { checkpoint: json }),
    ...(progress !== undefined && { progress: toProgress(progress) }),
  };
}

/** Fit for status, whatever it was given. */
export function toProgress(given: unknown): Progress {
  const { text, done, total } = Object(given) as Fields;
  const count = (value: unknown): number | undefined =>
    typeof value === "number" && isCount(Math.floor(value)) ? Math.floor(value) : undefined;
  return {
    text: statusLine(typeof text === "string" ? text : "", MAX_PROGRESS_BYTES),
    done: count(done),
    total: count(total),
  };
}

function parse(text: string | undefined): Fields {
  try {
    return Object(JSON.parse(text ?? "")) as Fields;
  } catch {
    return {};
  }
}

function toOutcome({ kind, deferMs, why, reason, error, stack, permanent }: Fields): Outcome | undefined {
  if (kind === "succeeded") return { kind };
  if (kind === "skipped") return { kind, why: toProgress({ text: why }).text };
  if (kind === "deferred" && isCount(deferMs)) return { kind, deferMs };
  const isKnown = reason === "HandlerError" || reason === "TimedOut" || reason === "Interrupted";
  if (kind === "failed" && isKnown && typeof error === "string") {
    return {
      kind,
      reason,
      error,
      stack: typeof stack === "string" ? fitStack(stack) : undefined,
      permanent: permanent === true,
    };
  }
  return undefined;
}

function isCount(value: unknown): value is number {
  return typeof value === "number" && Number.isInteger(value) && value >= 0 && value < 1e13;
}
