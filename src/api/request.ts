// The request annotation, by which a client asks the scheduler to trigger, replay, backfill or cancel runs.
import { createHash, randomUUID } from "node:crypto";
import { messageOf } from "../lib/error-text.js";
import { validateArgs, validateJsonText } from "../lib/exact-json.js";
import type { TimeRange } from "../schedule/cadence.js";
import { quote } from "../schedule/errors.js";
import { formatInstant, parseInstant } from "../schedule/instant.js";

/** An admission policy can verify `requestedBy`. `onBehalfOf` is only that user's claim, so it is never kept alone. */
export type Requester = { requestedBy?: string; onBehalfOf?: string };

export function requesterOf({ requestedBy, onBehalfOf }: Requester): Requester {
  return { requestedBy, onBehalfOf: requestedBy && onBehalfOf };
}

export function describeRequester({ requestedBy, onBehalfOf }: Requester): string | undefined {
  return requestedBy && onBehalfOf ? `${requestedBy}, for ${onBehalfOf}` : requestedBy;
}

/** What the request annotation can ask for. Any value that is not a JSON object is a Trigger. */
export type Request = Requester & {
  /** For a request that makes runs: no follower runs after them. */
  alone?: true;
  /** For a replay, a backfill or a catch-up: also run the days that a job above lacks. */
  ignoresAbove?: true;
} & (
    | { action: "Trigger" }
    /** `args` is merged over the spec's. */
    | { action: "TriggerWith"; args: Record<string, unknown> }
    /** A Retrying or Deferred run goes now. With `runId`, only that one. */
    | { action: "Retry"; runId?: string }
    /** With `resume`, from the run's last checkpoint. */
    | { action: "Replay"; runId: string; resume?: true }
    /** Replays each failure that stands when the request is taken, oldest first. */
    | { action: "ReplayFailed"; resume?: true }
    /** Runs each occurrence that is owed when the request is taken, oldest first. The ends are included. */
    | { action: "CatchUp"; from?: string; to?: string }
    /** Runs what fell in a suspension, as far as the job's `catchUp` asks. */
    | { action: "CatchUpSuspension" }
    /**
     * Dismisses what one run left owed, or what the sender saw: the entries with these `periods`, and so many `unlisted`
     * occurrences. With neither, it dismisses all that is owed.
     */
    | { action: "Dismiss"; runId?: string; periods?: string; unlisted?: number }
    /**
     * Replays a run that only the archive has. The scheduler never reads the archive, so the client describes the run.
     */
    | {
        action: "ReplayArchived";
        runId: string;
        scheduledAt: string;
        args?: Record<string, unknown>;
        checkpoint?: string;
      }
    /** `from` and `to` are ISO instants, both included. */
    | { action: "Backfill"; from: string; to: string }
    /** `CancelBacklog` also drops the occurrences that are due. */
    | { action: "Cancel" | "CancelBacklog"; force?: boolean }
    /** Cancels requested runs, and no scheduled one. With `following`, only those that follow an upstream job's. */
    | { action: "CancelRequests"; following?: true; force?: boolean }
    /** Cancels one run or one request. Refused if that has ended meanwhile. */
    | { action: "CancelOne"; id: string; force?: boolean }
  );

export type RequestOf<Action extends Request["action"]> = Request & { action: Action };

export const MAX_BACKFILL_RUNS = 10_000;
export const MAX_WAITING_REQUESTS = 100;
/** Each run in the history may hold this much, and all must fit in one resource. */
export const MAX_REQUEST_ARGS_BYTES = 2048;

/** A new annotation value. The nonce makes the same request, asked again, a new one. */
export function encodeRequest({ requestedBy, ...request }: Request, nonce: string = randomUUID()): string {
  // The admission policy cannot parse JSON, and looks for the user at the very end.
  return JSON.stringify({ ...request, nonce, requestedBy });
}

/** As ISO 8601 writes periods, with a space between two. */
export function encodePeriods(periods: TimeRange[]): string {
  return periods.map(({ from, to }) => `${formatInstant(from)}/${formatInstant(to)}`).join(" ");
}

/** Throws a ScheduleError for text that `encodePeriods` would not give. */
export function decodePeriods(text: string): TimeRange[] {
  return (text.match(/\S+/g) ?? []).map((period) => {
    const [from = "", to = ""] = period.split("/");
    return { from: parseInstant(from), to: parseInstant(to) };
  });
}

/** How `status.lastRequest` and `status.requests` refer to an annotation value, which may be of any length. */
export function requestId(annotation: string): string {
  return createHash("sha256").update(annotation).digest("hex").slice(0, 16);
}

type FieldTypes = Record<string, "string" | "object" | "boolean?" | "number?" | "string?" | "object?">;

const OF_PAST_DAYS: FieldTypes = { alone: "boolean?", ignoresAbove: "boolean?" };

/**
 * The fields of each action. A scheduler refuses a field that it does not know, so clients leave out those they do not
 * use.
 */
const FIELDS: Record<Request["action"], FieldTypes> = {
  Trigger: { alone: "boolean?" },
  TriggerWith: { args: "object", alone: "boolean?" },
  Retry: { runId: "string?" },
  ReplayArchived: { runId: "string", scheduledAt: "string", args: "object?", checkpoint: "string?", ...OF_PAST_DAYS },
  Replay: { runId: "string", resume: "boolean?", ...OF_PAST_DAYS },
  ReplayFailed: { resume: "boolean?", ...OF_PAST_DAYS },
  CatchUp: { from: "string?", to: "string?", ...OF_PAST_DAYS },
  CatchUpSuspension: { alone: "boolean?" },
  Dismiss: { runId: "string?", periods: "string?", unlisted: "number?" },
  Backfill: { from: "string", to: "string", ...OF_PAST_DAYS },
  Cancel: { force: "boolean?" },
  CancelBacklog: { force: "boolean?" },
  CancelRequests: { following: "boolean?", force: "boolean?" },
  CancelOne: { id: "string", force: "boolean?" },
};

/** A request that is not understood in full is refused: doing a part of it could be the opposite of what was meant. */
export function decodeRequest(annotation: string): Request | { action: undefined; refusal: string } {
  if (!annotation.trimStart().startsWith("{")) return { action: "Trigger" };
  const refused = (why: string): { action: undefined; refusal: string } => ({
    action: undefined,
    refusal: `The annotation starts with "{" but is not a request that this scheduler knows: ${why}. To run the job, use a plain word.`,
  });
  let fields: Record<string, unknown>;
  try {
    fields = JSON.parse(annotation) as Record<string, unknown>;
  } catch {
    return refused("it is not JSON");
  }
  const own = Object.entries(FIELDS).find(([action]) => action === fields.action)?.[1];
  if (!own) return refused(`its action is ${quote(fields.action)}`);
  const known: FieldTypes = { ...own, requestedBy: "string?", onBehalfOf: "string?" };
  const unknown = Object.keys(fields).find((key) => !["action", "nonce", ...Object.keys(known)].includes(key));
  if (unknown !== undefined) return refused(`it has the field ${quote(unknown)}`);
  for (const [key, type] of Object.entries(known)) {
    const value = fields[key] ?? undefined;
    const fits = value === undefined ? type.endsWith("?") : type.startsWith(typeof value) && !Array.isArray(value);
    if (!fits) return refused(`its ${key} is ${quote(fields[key])}`);
  }
  const validationError = fields.args ? (validateJsonText(annotation) ?? validateArgs(fields.args)) : undefined;
  return validationError ? { action: undefined, refusal: `In its args, ${validationError}.` } : (fields as Request);
}

/** The args of a request, as a person types them. */
export function parseArgs(json: string): Record<string, unknown> {
  let args: unknown;
  try {
    if (json.trimStart().startsWith("{")) args = JSON.parse(json);
  } catch (cause) {
    throw new Error(`The arguments are not JSON such as {"customer": 42}: ${messageOf(cause)}`, { cause });
  }
  if (!args) throw new Error('The arguments are not a JSON object such as {"customer": 42}.');
  const validationError = validateJsonText(json);
  if (validationError) throw new Error(`In the arguments, ${validationError}.`);
  return args as Record<string, unknown>;
}
