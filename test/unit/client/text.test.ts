import { describe, expect, it, vi } from "vitest";
import { printable } from "../../../src/lib/printable.js";
import { age, printJson } from "../../../src/cli/terminal.js";
import { backfillRequest } from "../../../src/client/periods.js";
import { describeRecord, parseRecord } from "../../../src/client/log-line.js";
import { MemoryLogs } from "../../../src/client/memory-logs.js";
import { LogTail, MAX_CHARACTERS, MAX_LINES } from "../../../src/client/run-log.js";

describe("a backfill's period", () => {
  const backfillRange = (from, to, timezone) => backfillRequest({ status: { timezone } }, { from, to });

  it.each([
    [
      "dates are whole days in the job's zone",
      "2026-12-01",
      "2026-12-01",
      "2026-12-01T05:00:00Z",
      "2026-12-02T04:59:59Z",
    ],
    ["a day of 25 hours is whole too", "2026-11-01", "2026-11-01", "2026-11-01T04:00:00Z", "2026-11-02T04:59:59Z"],
    [
      "times are in the job's zone",
      "2026-12-01 02:00",
      "2026-12-02T00:00",
      "2026-12-01T07:00:00Z",
      "2026-12-02T05:00:00Z",
    ],
    ["an offset wins", "2026-12-01T02:00Z", "2026-12-01T05:00+02:00", "2026-12-01T02:00:00Z", "2026-12-01T03:00:00Z"],
  ])("%s", (_, from, to, first, last) => {
    expect(backfillRange(from, to, "America/New_York")).toEqual({ action: "Backfill", from: first, to: last });
  });

  it("is refused when backwards or not a time", () => {
    expect(() => backfillRange("2026-12-02", "2026-12-01", "UTC")).toThrow(/later than --to/);
    expect(() => backfillRange("2026-12-01", "yesterday", "UTC")).toThrow(/"yesterday" is not a valid ISO time/);
  });
});

describe("the terminal", () => {
  const hostile = "a\x1b[2Jb\x9b31mc\rd\ne\u202ef\x07 é 日本 👩‍💻";

  it("is given no control character, and all other text", () => {
    expect(printable(hostile)).toBe("a\\u001b[2Jb\\u009b31mc\\u000dd\\u000ae\\u202ef\\u0007 é 日本 👩‍💻");
  });

  it("is given JSON that has none either, and that reads back the same", () => {
    const log = vi.spyOn(console, "log").mockImplementation(() => {});
    printJson({ error: hostile });
    const [printed] = log.mock.lastCall;
    log.mockRestore();
    expect(printed.replaceAll("\n", "")).not.toMatch(/[\p{Cc}\u202e]/u);
    expect(JSON.parse(printed)).toEqual({ error: hostile });
  });

  it("shows ages as roughly as kubectl does", () => {
    expect([-5, 45, 310, 5400, 40_000, 200_000, 900_000].map((seconds) => age(seconds * 1000))).toEqual(
      "0s 45s 5m10s 1h30m 11h 2d7h 10d".split(" "),
    );
  });
});

describe("a log", () => {
  const time = "2027-01-05T07:00:00.000Z";

  it("loses its colour codes, and keeps any other escape to be shown", () => {
    const tail = new LogTail();
    tail.add({ time, text: "\x1b[32m[Nest] \x1b[39m\x1b[38;5;3mready\x1b[m \x1b[2J" });
    expect(tail.toLog([]).lines).toEqual([{ time, text: "[Nest] ready \x1b[2J" }]);
  });

  it("shows a handler's fields as they are, even those named like the engine's", () => {
    const record = { level: "info", time, runId: "a", msg: "synced", run: { id: "x" }, stack: 3, handler: "h" };
    expect(describeRecord(record)).toBe('synced run={"id":"x"} stack=3 handler="h"');
  });

  it("shows the stack of a logged error, without the engine's frames", () => {
    const stack =
      "Error: no\n    at sync (/app/jobs.js:1:1)\n    at invoke (/app/node_modules/scheduledjobs/dist/handlers/invoke.js:9:1)";
    expect(describeRecord({ msg: "failed", err: { stack } })).toBe("failed\nError: no\n    at sync (/app/jobs.js:1:1)");
  });

  it.each(["plain", '{"level":"cut sho', '{"rows":3}'])("takes %s for plain output", (line) => {
    expect(parseRecord(line)).toBeUndefined();
  });

  it("keeps its last lines, and says how many it left out", () => {
    const tail = new LogTail();
    for (let line = 1; line <= MAX_LINES + 7; line++) tail.add({ time, text: `line ${line}` });
    const { lines, notes } = tail.toLog([]);
    expect([lines[0].text, lines.length]).toEqual(["line 8", MAX_LINES]);
    expect(notes).toEqual(["Only the end is shown: 7 earlier lines are left out."]);
  });

  it("is bounded in size however long its lines are", () => {
    const tail = new LogTail();
    for (let line = 0; line < 200; line++) tail.add({ time, text: "x".repeat(50_000) });
    const { lines } = tail.toLog([]);
    expect(lines.map(({ text }) => text).join("").length).toBeLessThanOrEqual(MAX_CHARACTERS);
    expect(lines.at(-1).text).toMatch(/\(34000 more characters\)$/);
  });

  it("in memory gives way to newer runs, and says so", async () => {
    const logs = new MemoryLogs();
    for (let run = 0; run <= 5000; run++) logs.add({ level: "info", time, runId: `run-${run}`, msg: "hello" });
    expect(await logs.read({}, { id: "run-0" })).toEqual({
      lines: [],
      notes: [expect.stringMatching(/not in memory/)],
    });
    expect((await logs.read({}, { id: "run-1" })).lines).toEqual([{ time, level: "info", text: "hello" }]);
  });
});
