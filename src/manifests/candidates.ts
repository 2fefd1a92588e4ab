import { nearMiss } from "../lib/near-miss.js";
import { KIND } from "../api/names.js";
import { isRecord } from "../api/validate.js";
import type { FileProblem } from "./problem.js";
import { parseYaml, type Slip } from "./yaml.js";

/** Something that is meant as a ScheduledJob, not yet validated. */
export interface Candidate {
  file: string;
  value: Record<string, unknown>;
  lineOf?: (path: string[]) => number;
  slips?: Slip[];
}

export interface Found {
  candidates: Candidate[];
  problems: FileProblem[];
  hasCronJob?: boolean;
}

/** The ScheduledJobs among the documents and Lists of a text. */
export function candidatesIn(text: string, file: string): Found {
  const { documents, errors } = parseYaml(text);
  const candidates = documents.flatMap((document) => {
    const found = flatten(document.value, []).filter(({ value }) => isMeantAsJob(value));
    // Where a --- is missing, the manifest that follows a ScheduledJob hides it.
    if (found.length > 0 || document.repeatedKeys.some(({ message }) => message.startsWith("kind "))) {
      for (const error of document.repeatedKeys) errors.push(error);
    }
    return found.map(({ value, at }) => ({
      file,
      value,
      slips: document.slipsIn([...at, "spec"]),
      lineOf: (path: string[]) => document.lineOf([...at, ...path]),
    }));
  });
  const hasCronJob = documents.some(({ value }) => flatten(value, []).some((item) => item.value.kind === "CronJob"));
  return {
    candidates,
    hasCronJob,
    problems: errors.map((error) => ({ file, ...error })),
  };
}

export function flatten(value: unknown, at: string[]): { value: Record<string, unknown>; at: string[] }[] {
  if (Array.isArray(value)) return value.flatMap((item, index) => flatten(item, [...at, String(index)]));
  if (!isRecord(value)) return [];
  return Array.isArray(value.items) ? flatten(value.items, [...at, "items"]) : [{ value, at }];
}

/** Wide enough that a slip in kind, apiVersion or both is reported, and not skipped as some other kind. */
function isMeantAsJob({ apiVersion, kind, spec }: Record<string, unknown>): boolean {
  if ([apiVersion, kind].some((field) => typeof field === "string" && /^scheduledjobs?\b/i.test(field))) return true;
  if (!isRecord(spec) || typeof spec.handler !== "string") return false;
  return typeof kind !== "string" || nearMiss(kind, [KIND]) !== undefined || spec.handler.startsWith("./");
}
