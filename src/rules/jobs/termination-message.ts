// An attempt's Pod reports its outcome and its progress in its termination message. That needs no API token, and the
// kubelet reads the message even after an out-of-memory kill. The handler could have written it, so nothing in it is
// trusted.
import { statusLine } from "../../lib/error-text.js";
import { fitStack } from "../../lib/stack-top.js";
import type { Progress } from "../../api/scheduled-job.js";
import type { Ended, Notes, Outcome } from "../facts.js";

export const TERMINATION_LOG = "/dev/termination-log";
export const MAX_CHECKPOINT_BYTES = 1024;
const MAX_PROGRESS_BYTES = 200;
/** The kubelet shares 12 KiB among a Pod's containers, and cuts a message that is longer than its share. */
const SAFE_MESSAGE_BYTES = 2048;
/** The `msg` of the log line in which a running Pod reports its progress and its checkpoint. */
export const PROGRESS_MESSAGE = "progress";
/** The checkpoint's field has an unusual name, so that a handler's own log line is not mistaken for a report. */
const NOTES_FIELD = /"progress":\{|"podCheckpoint":\[/;

type Fields = Record<string, unknown>;

/** The checkpoint is embedded as JSON. Escaped as a string it could double in size, and a message has at most 4 KiB. */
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

/** `ended` is undefined if the Pod died before it wrote an outcome. */
export function decodeResult(message: string | undefined): { ended?: Ended; notes?: Notes } {
  const { outcome: fields, startedAt, endedAt, checkpoint, progress } = parse(message);
  const outcome = toOutcome(Object(fields) as Fields);
  return {
    notes: toNotes(checkpoint, progress),
    ended:
      outcome && isCount(startedAt) && isCount(endedAt) ? { state: "ended", outcome, startedAt, endedAt } : undefined,
  };
}

/** The latest progress and checkpoint in a piece of a Pod's log. */
export function notesIn(log: string): Notes | undefined {
  const line = log
    .split("\n")
    .findLast((each) => each.endsWith(`"msg":"${PROGRESS_MESSAGE}"}`) && NOTES_FIELD.test(each));
  return line === undefined ? undefined : toNotes(parse(line).podCheckpoint, parse(line).progress);
}

/** Wraps the checkpoint in a list, so that a checkpoint of null differs from having none. */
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

/** Turns any value into a progress that is valid in status. */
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
    return Object(JSON.parse(text ?? "{}")) as Fields;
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
