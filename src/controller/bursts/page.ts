// A page of the journal, and how it is stored. It has a slot for each run of one burst, which is empty or has an entry.
//
// What must always hold: whichever release reads a page, a slot whose run may have started never reads as empty.
import { deflateRawSync, inflateRawSync } from "node:zlib";

const MARKS = [undefined, "admitted", "succeeded", "skipped"] as const;
/** End times are rounded down to this, so that many runs have the same entry and the page packs well. */
const TIME_STEP_MS = 250;
/** Enough for a burst whose handlers all take equally long. */
const MAX_SPANS = 20;

/** Times are in milliseconds after the due time. */
export interface Entry {
  mark: NonNullable<(typeof MARKS)[number]>;
  /** Only a page of version 0.3.0 has this. */
  startedMs?: number;
  endedMs?: number;
}

/** By slot. */
export type Entries = (Entry | undefined)[];

/** A number of consecutive slots that have the same entry, or none. */
type Span = [count: number, mark?: Entry["mark"], startedMs?: number, endedMs?: number];

/** A page is opened before any reservation names it, so one that is missing has been lost. */
export interface Page {
  /** Two bytes for each slot, deflated, in base64. */
  packed?: string;
  /** What version 0.3.0 stores, and all that it reads. */
  spans?: Span[];
  /** What version 0.2.0 stored: a character for each slot. */
  marks?: string;
  /** Set by a new leader. No entry changes after that. */
  closed?: boolean;
  /** The log and every listener have had each run that ended on this page, so a new leader does not announce it again. */
  delivered?: boolean;
}

export const ADMITTED: Entry = { mark: "admitted" };
/** The latest end that fits in a slot's two bytes: over an hour after the due time. */
export const LATEST_END_MS = (2 ** 16 / MARKS.length - 1) * TIME_STEP_MS;

const OLDER_MARKS: Record<string, Entry> = { a: ADMITTED, s: { mark: "succeeded" } };

export function isEnd(entry: Entry | undefined): boolean {
  return entry !== undefined && entry.mark !== "admitted";
}

export function pageOf(entries: Entries): Page {
  const bytes = Buffer.alloc(2 * entries.length);
  entries.forEach((entry, slot) => entry && bytes.writeUInt16LE(toCode(entry), 2 * slot));
  return { packed: deflateRawSync(bytes).toString("base64"), spans: spansOf(entries) };
}

export function entriesOf({ packed, spans = [], marks }: Page): Entries {
  if (packed) {
    const bytes = inflateRawSync(Buffer.from(packed, "base64"));
    return Array.from({ length: bytes.length / 2 }, (_, slot) => fromCode(bytes.readUInt16LE(2 * slot)));
  }
  if (marks) return [...marks].map((mark) => OLDER_MARKS[mark]);
  return spans.flatMap(([count, mark, startedMs, endedMs]) =>
    Array<Entry | undefined>(count).fill(mark && { mark, startedMs, endedMs }),
  );
}

function toCode({ mark, endedMs = 0 }: Entry): number {
  return Math.floor(endedMs / TIME_STEP_MS) * MARKS.length + MARKS.indexOf(mark);
}

function fromCode(code: number): Entry | undefined {
  const mark = MARKS[code % MARKS.length];
  if (mark === "admitted") return ADMITTED;
  return mark && { mark, endedMs: Math.floor(code / MARKS.length) * TIME_STEP_MS };
}

/**
 * For a replica of version 0.3.0 that takes over during a rollout. Spans grow with every difference between neighbours,
 * so after the first few, all the rest count as admitted. That may repeat a run, but it loses and overlaps none.
 */
function spansOf(entries: Entries): Span[] {
  const spans: Span[] = [];
  const used = entries.findLastIndex((entry) => entry !== undefined) + 1;
  for (let first = 0, end = 0; first < used; first = end) {
    if (spans.length === MAX_SPANS) return [...spans, [used - first, "admitted"]];
    const mark = entries[first]?.mark;
    while (end < used && entries[end]?.mark === mark) end++;
    spans.push(mark ? [end - first, mark] : [end - first]);
  }
  return spans;
}
