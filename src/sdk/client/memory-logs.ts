import type { LogRecord } from "./log-line.js";
import { LogTail, neverStarted, ONLY_CONTEXT_LOG, toLine, type ReadLog } from "./run-log.js";

const MAX_RUNS = 5000;
const MAX_TOTAL_CHARACTERS = 20_000_000;

/** The logs of the most recent runs. */
export class MemoryLogs {
  private readonly tails = new Map<string, LogTail>();
  private characters = 0;

  add(record: LogRecord): void {
    if (typeof record.runId !== "string") return;
    const tail = this.tails.get(record.runId) ?? new LogTail();
    this.characters -= tail.characters;
    tail.add(toLine(record));
    this.characters += tail.characters;
    this.tails.set(record.runId, tail);
    for (const [id, oldest] of this.tails) {
      if (this.tails.size <= MAX_RUNS && this.characters <= MAX_TOTAL_CHARACTERS) break;
      this.tails.delete(id);
      this.characters -= oldest.characters;
    }
  }

  readonly read: ReadLog = (_job, run) =>
    Promise.resolve(
      neverStarted(run) ??
        this.tails.get(run.id)?.toLog([`${ONLY_CONTEXT_LOG}: see the terminal.`]) ?? {
          lines: [],
          notes: ["This run's log is not in memory, which holds only the most recent."],
        },
    );
}
