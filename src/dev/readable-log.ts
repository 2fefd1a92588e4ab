import { styleText } from "node:util";
import { describeRecord, recordedRun, type LogRecord } from "../client/log-line.js";
import { printable } from "../lib/printable.js";

type Style = Parameters<typeof styleText>[0];

const LEVEL_STYLES: Record<string, Style> = { fatal: "red", error: "red", warn: "yellow", debug: "dim", trace: "dim" };
/** There is no election to report, and a job's problem has been printed with its file and line. */
const UNNEEDED = ["leading", "job is not ready"];

export function printRecord(record: LogRecord): void {
  if (!record.runId && UNNEEDED.includes(String(record.msg))) return;
  const status = recordedRun(record)?.status;
  // Steps of making a Pod, of which there is none here.
  if (status === "Claimed" || status === "Queued") return;
  const style = status === "Succeeded" ? "green" : LEVEL_STYLES[String(record.level)];
  say(describeRecord(record), { job: typeof record.job === "string" ? record.job : undefined, style });
}

/** One event, with its time. Lines after the first are indented under it. */
export function say(text: string, { job, style }: { job?: string; style?: Style } = {}): void {
  const [first = "", ...rest] = text.split("\n").map(printable);
  const head = [paint("dim", new Date().toTimeString().slice(0, 8)), job && paint("bold", printable(job))];
  const lines = [[...head, paint(style, first)].filter(Boolean).join("  "), ...rest.map((line) => paint("dim", line))];
  console.log(lines.join(`\n${" ".repeat(10)}`));
}

function paint(style: Style | undefined, text: string): string {
  return style && process.stdout.isTTY && process.stdout.hasColors() ? styleText(style, text) : text;
}
