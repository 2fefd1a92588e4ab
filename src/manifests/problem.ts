import { validateName } from "../api/metadata-rules.js";
import { quote } from "../schedule/errors.js";

/** Where a job was defined. */
export interface Source {
  /** As the user named it, or "stdin". */
  file: string;
  line?: number;
}

export interface FileProblem extends Source {
  job?: string;
  /** That job's labels, by which `dev` lets people find it although it cannot be loaded. */
  labels?: Record<string, string>;
  message: string;
}

export function formatSource({ file, line }: Source): string {
  return line === undefined ? file : `${file}:${line}`;
}

export function formatProblem(problem: FileProblem): string {
  // An invalid name may be long, or hold control characters.
  const job = problem.job && (validateName(problem.job) ? quote(problem.job) : problem.job);
  return [formatSource(problem), job, problem.message].filter(Boolean).join(": ");
}

/** One line for each message, however many jobs it is about. */
export function formatProblems(problems: FileProblem[]): string[] {
  const alike = new Map<string, FileProblem[]>();
  for (const problem of problems) {
    const group = alike.get(problem.message) ?? [];
    group.push(problem);
    alike.set(problem.message, group);
  }
  return [...alike.values()].map(([first, ...others]) =>
    others.length > 0
      ? `${formatProblem(first!)} (and the same for ${counted(others.length, "other job")})`
      : formatProblem(first!),
  );
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}
