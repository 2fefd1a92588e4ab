import { printable } from "../lib/printable.js";
import { DAY, formatDuration, HOUR, MINUTE, SECOND } from "../schedule/duration.js";

export interface OutputOptions {
  output?: "json";
}

/** The escapes of `printable` are also JSON's. */
export function printJson(value: unknown): void {
  console.log(JSON.stringify(value, null, 2).split("\n").map(printable).join("\n"));
}

/** For people, on standard error, so that standard output stays the result. */
export function note(text: string): void {
  console.error(printable(text));
}

export function printTable<T>(rows: T[], columns: Record<string, (row: T) => string | number | undefined>): void {
  const cells = [
    Object.keys(columns),
    ...rows.map((row) => Object.values(columns).map((cell) => printable(String(cell(row) ?? "")))),
  ];
  const widths = Object.keys(columns).map((_, at) => cells.reduce((most, row) => Math.max(most, row[at]!.length), 0));
  const lines = cells.map((row) => row.map((cell, at) => cell.padEnd(widths[at]! + 3)).join(""));
  console.log(lines.map((line) => line.trimEnd()).join("\n"));
}

/** As rough as kubectl's ages: 45s, 5m10s, 3h, 12d. */
export function age(ms: number): string {
  const steps = [
    [8 * DAY, DAY],
    [8 * HOUR, HOUR],
    [10 * MINUTE, MINUTE],
  ] as const;
  const unit = steps.find(([from]) => ms >= from)?.[1] ?? SECOND;
  return formatDuration(Math.floor(Math.max(0, ms) / unit) * unit);
}

/** Kubernetes gives a container's times to the second, so a Pod's whole seconds are shown as no more than that. */
export function elapsed(ms: number, inPod: boolean): string {
  if (inPod && ms % SECOND === 0) return ms === 0 ? "<1s" : formatDuration(ms);
  if (ms < SECOND) return `${Math.round(ms)}ms`;
  return ms < 10 * SECOND ? `${(ms / SECOND).toFixed(1)}s` : formatDuration(ms);
}
