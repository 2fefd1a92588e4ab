import { cutMiddle } from "../lib/error-text.js";
import type { Run, ScheduledJob } from "../api/scheduled-job.js";
import { describeRecord, type LogLine, type LogRecord } from "./log-line.js";

export const MAX_LINES = 2000;
export const MAX_CHARACTERS = 1_000_000;
const MAX_LINE_CHARACTERS = 16_000;

/** Many loggers colour their output even in a Pod. Shown as escapes, these would bury the words. */
// eslint-disable-next-line no-control-regex
const COLOUR_CODES = /\x1b\[[\d;]*m/g;

export interface RunLog {
  /** Oldest first. `source` is the Pod. */
  lines: (LogLine & { source?: string })[];
  /** What is missing, and why. */
  notes: string[];
}

/** By container: the timestamp of the last line that was read, and how many lines had that very one. */
export type ReadPositions = Map<string, { stamp: string; lines: number }>;

export interface LogPart {
  /** Only what is new since the last call with these, and all of that. */
  positions?: ReadPositions;
  /** Only the lines of the attempt with this number. */
  attempt?: number;
}

export type ReadLog = (job: ScheduledJob, run: Run, part?: LogPart) => Promise<RunLog>;

export function attemptOf({ attempt, run }: LogRecord): number {
  return Number(attempt ?? (run as Run | undefined)?.attempts ?? 1);
}

export const ONLY_CONTEXT_LOG =
  "In process, only lines written with context.log carry the run's id. Output of console.log is not shown";

/** For a range, which never started, and for a summary, which has no log of its own. */
export function neverStarted({ status, through, count, foldedSince }: Run): RunLog | undefined {
  if (foldedSince) {
    const note = `This is a summary of ${count} runs that ended while onRun or the archive was down. Their own records were not kept.`;
    return { lines: [], notes: [note] };
  }
  return through ? { lines: [], notes: [`It was ${status.toLowerCase()}, so nothing ran.`] } : undefined;
}

export function toLine(record: LogRecord, time = String(record.time)): LogLine {
  return { time, level: String(record.level), text: describeRecord(record) };
}

function cutLine(line: string): string {
  const excess = line.length - MAX_LINE_CHARACTERS;
  return excess > 0 ? `${line.slice(0, MAX_LINE_CHARACTERS)}... (${excess} more characters)` : line;
}

/** The end of a log, within the limits: that is where a failure is. */
export class LogTail {
  private readonly lines: RunLog["lines"] = [];
  private dropped = 0;
  characters = 0;

  constructor(private readonly keepsAll = false) {}

  add(line: RunLog["lines"][number]): void {
    // Line by line, so that a long message does not cost the stack that follows it.
    const rows = line.text.replace(COLOUR_CODES, "").split("\n").map(cutLine);
    this.keep({ ...line, text: cutMiddle(rows.join("\n"), MAX_CHARACTERS / 2) });
  }

  private keep(line: RunLog["lines"][number]): void {
    this.lines.push(line);
    this.characters += line.text.length;
    while (!this.keepsAll && (this.lines.length > MAX_LINES || this.characters > MAX_CHARACTERS)) {
      this.characters -= this.lines.shift()?.text.length ?? 0;
      this.dropped++;
    }
  }

  /** Adds a later part of the same log. */
  append(other: LogTail): void {
    this.dropped += other.dropped;
    for (const line of other.lines) this.keep(line);
  }

  toLog(notes: string[]): RunLog {
    const cut = this.dropped > 0 ? [`Only the end is shown: ${this.dropped} earlier lines are left out.`] : [];
    return { lines: this.lines.toSorted((a, b) => Date.parse(a.time) - Date.parse(b.time)), notes: [...cut, ...notes] };
  }
}
