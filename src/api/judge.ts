// Checks a manifest without a cluster, as the API server and then the scheduler would.
import { quartzWarning } from "../schedule/cron-dialects.js";
import { splitExpressions } from "../schedule/cron-fields.js";
import { zoneWarning } from "../schedule/zone.js";
import type { Manifest } from "./scheduled-job.js";
import { LATE_AFTER_MS, readSettings } from "./settings.js";
import { comingTimes, namedStart } from "./timing.js";
import { isRecord, validateManifest, type FieldProblem } from "./validate.js";

/** What the API server would refuse, and what the scheduler would then show as Ready=False, short of loading the handler. */
export function judge(manifest: Record<string, unknown>, timezone: string): FieldProblem[] {
  const problems = validateManifest(manifest);
  const fields = isRecord(manifest.spec) ? Object.entries(manifest.spec) : [];
  const own = isRecord(manifest.spec) ? manifest.spec.timezone : undefined;
  const zone = typeof own === "string" && !readSettings({ spec: { timezone: own } }).problem ? own : timezone;
  // A field at a time, so that each problem has its own line and none hides another.
  for (const [field, value] of fields) {
    if (problems.some(({ path }) => path[0] === "spec" && path[1] === field)) continue;
    const { problem } = readSettings({ spec: { [field]: value } }, field === "timezone" ? timezone : zone);
    if (problem) problems.push({ path: ["spec", field], message: problem.message });
  }
  if (problems.length > 0) return problems;
  const { problem } = readSettings(manifest as unknown as Manifest, timezone);
  return problem ? [{ path: ["spec"], message: problem.message }] : [];
}

/** What is valid, but likely not what was meant. */
export function warningsOf(manifest: Manifest, defaultTimezone: string, now: number): string[] {
  const { timing, bounds, isManual, after, awaitsSchedule } = readSettings(manifest, defaultTimezone);
  const { cron, timezone } = timing;
  const isInGrace = now - (namedStart(timing) ?? -Infinity) <= LATE_AFTER_MS;
  const isOver =
    !isManual &&
    !after &&
    !awaitsSchedule &&
    comingTimes({ ...timing, ...bounds }, isInGrace ? now - LATE_AFTER_MS - 1 : now, 1).length === 0;
  const messages = [
    isOver && "it has no time left to run at",
    ...(cron ? splitExpressions(cron).map(quartzWarning) : []),
    timezone && zoneWarning(timezone),
  ];
  return messages.flatMap((message) => message || []);
}
