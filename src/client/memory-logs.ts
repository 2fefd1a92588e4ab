import type { LogRecord } from "./log-line.js";
import { attemptOf, LogTail, neverStarted, ONLY_CONTEXT_LOG, toLine, type ReadLog } from "./run-log.js";

const MAX_RUNS = 5000;
const MAX_TOTAL_CHARACTERS = 20_000_000;

/** The logs of the most recent runs. */
export class MemoryLogs {
  /** By run and attempt, so that a noisy retry does not push out the error of an earlier one. */
  private readonly runs = new Map<string, Map<number, LogTail>>();
  private characters = 0;

  add(record: LogRecord): void {
    if (typeof record.runId !== "string") return;
    const tails = this.runs.get(record.runId) ?? new Map<number, LogTail>();
    const tail = tails.get(attemptOf(record)) ?? new LogTail();
    this.characters -= tail.characters;
    tail.add(toLine(record));
    this.characters += tail.characters;
    this.runs.set(record.runId, tails.set(attemptOf(record), tail));
    for (const [id, oldest] of this.runs) {
      if (this.runs.size <= MAX_RUNS && this.characters <= MAX_TOTAL_CHARACTERS) break;
      this.runs.delete(id);
      for (const { characters } of oldest.values()) this.characters -= characters;
    }
  }

  readonly read: ReadLog = (_job, run, { attempt } = {}) => {
    const tails = this.runs.get(run.id);
    const whole = new LogTail();
    for (const [number, tail] of tails ?? []) if (number === (attempt ?? number)) whole.append(tail);
    const note = tails
      ? `${ONLY_CONTEXT_LOG}: see the terminal.`
      : "This run's log is not in memory, which holds only the most recent.";
    return Promise.resolve(neverStarted(run) ?? whole.toLog([note]));
  };
}
