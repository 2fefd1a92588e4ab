// What a button is going to do, for the person to read first. The page then sends each step back as a request about one
// job. So no other job and no later time is touched, and each step passes the same check of rights as any other button.
import { firstOfChain, type Find } from "../api/chain.js";
import { JobsAbove } from "../api/jobs-above.js";
import { withoutParts } from "../api/owed-entry.js";
import { describeLack } from "../api/owed-words.js";
import { isBlocked } from "../api/owed.js";
import { notBeingReplayed } from "../api/replays.js";
import { keyOf, type ScheduledJob } from "../api/scheduled-job.js";
import { readSettings } from "../api/settings.js";
import { describeCronJobSuspension } from "../api/suspension.js";
import { previewBackfill } from "../client/backfill-preview.js";
import { catchUpRequest, describeOwed, dismissRequest, fellInSuspension, seeOwed } from "../client/owed-requests.js";
import { backfillRequest } from "../client/periods.js";
import { counted } from "../manifests/problem.js";
import { countLeftOut, leftOutOfOwed, type LeftOut } from "../rules/chains/left-out.js";
import { quote } from "../schedule/errors.js";
import { formatInstant } from "../schedule/instant.js";
import type { Showing } from "./present.js";
import { periodIn } from "./query.js";
import type { Plan, PlannedAction, Step } from "./views.js";

interface Planning {
  job: ScheduledJob;
  /** Finds a job of the same namespace. */
  find: Find<ScheduledJob>;
  period: { from?: string; to?: string };
  now: number;
}

/** With no `step`, the action would change nothing in this job. */
type Planned = { step?: Omit<Step, "job">; remark?: string };

const PLANNERS: Record<PlannedAction, (planning: Planning) => Planned> = {
  "catch-up"({ job, find, period, now }) {
    const waiting = notBeingReplayed(job, seeOwed(job, now, period).entries);
    const leftOut = leftOutOfOwed(job, JobsAbove.of(job, find, now), waiting);
    const runnable = withoutParts(
      job,
      waiting,
      leftOut.map(({ entry }) => entry),
    );
    const request = catchUpRequest(runnable);
    return {
      step: request && { text: describeOwed(job, runnable), fields: { from: request.from, to: request.to } },
      remark: describeLeftOut(job, leftOut),
    };
  },
  dismiss({ job, period, now }) {
    const seen = seeOwed(job, now, period);
    const parts = [
      seen.entries.length > 0 && describeOwed(job, seen.entries),
      seen.unlisted > 0 && `${counted(seen.unlisted, "older run")} no longer listed`,
    ].filter(Boolean);
    const fields = { seen: dismissRequest(seen).periods, unlisted: String(seen.unlisted) };
    return parts.length > 0 ? { step: { text: parts.join(", and "), fields } } : {};
  },
  backfill({ job, find, period, now }) {
    if (!period.from || !period.to) throw new Error("Choose the days first.");
    const first = firstOfChain(job, find) ?? job;
    const { from, to: endOfDays } = backfillRequest(first, { from: period.from, to: period.to });
    if (Date.parse(from) > now) return {};
    // An occurrence that falls due while the question is open runs on schedule, and must not run again.
    const to = formatInstant(Math.min(Date.parse(endOfDays), now));
    const { total, leftOut } = previewBackfill(job, find, { from, to }, now);
    const count = total - countLeftOut(leftOut);
    return {
      step: count > 0 ? { text: counted(count, "run"), fields: { from, to } } : undefined,
      remark: describeLeftOut(job, leftOut),
    };
  },
  suspend({ job }) {
    if (job.spec.suspend) return {};
    const isOwing = readSettings(job).catchUp === "All";
    return { step: { text: isOwing ? "will owe each occurrence" : "will skip its occurrences", fields: {} } };
  },
  resume({ job, now }) {
    if (!job.spec.suspend) return {};
    const fell = fellInSuspension(job, now);
    const text = fell.length > 0 ? `can catch up on ${describeOwed(job, fell)}` : "has nothing to catch up on";
    const still = describeCronJobSuspension(job);
    return { step: { text, fields: {} }, remark: still && `${job.metadata.name} will be resumed, but ${still}.` };
  },
};

/** The plan of the query's `action` for these jobs, of which the viewer may see each. */
export async function planFor(jobs: ScheduledJob[], { find, query, setting, viewer }: Showing): Promise<Plan> {
  const action = query.get("action") ?? "catch-up";
  if (!Object.hasOwn(PLANNERS, action)) throw new Error(`There is no plan for ${quote(action)}.`);
  const plan: Plan = { steps: [], remarks: [] };
  let refused = 0;
  for (const job of jobs) {
    const { namespace, name } = job.metadata;
    const { step, remark } = PLANNERS[action as PlannedAction]({
      job,
      find: (other) => find(keyOf({ namespace, name: other })),
      period: periodIn(query),
      now: setting.now,
    });
    if (remark) plan.remarks.push(remark);
    if (!step) continue;
    // A Role may name single jobs, but a review for each of thousands would take minutes.
    if (await viewer.may("act", namespace, jobs.length === 1 ? name : undefined))
      plan.steps.push({ job: keyOf(job.metadata), ...step });
    else refused++;
  }
  if (refused > 0) plan.remarks.unshift(`This leaves out ${counted(refused, "job")} that you may not steer.`);
  return plan;
}

function describeLeftOut(job: ScheduledJob, parts: LeftOut[]): string | undefined {
  const [first] = parts;
  if (!first) return undefined;
  const what = `This leaves out ${counted(countLeftOut(parts), "run")} of ${job.metadata.name}`;
  const { entry, lack } = first;
  if (isBlocked(entry) && lack.state === "owed")
    return `${what}, which will follow once ${lack.atFault} has caught up.`;
  return `${what}. ${describeLack(job, entry, lack)}`;
}
