// What the operator of a pipeline does.
import { dayIn, timesOf } from "../../../src/api/owed-entry.js";
import type { Request } from "../../../src/api/request.js";
import { catchUpRequest, dismissRequest, seeOwed } from "../../../src/client/owed-requests.js";
import { backfillRequest } from "../../../src/client/periods.js";
import { DAY, SECOND } from "../../../src/schedule/duration.js";
import { formatInstant } from "../../../src/schedule/instant.js";
import type { PipelineAct } from "../happenings.js";
import { JOBS, MAY_FOLLOW, MAY_NEED, type Pipeline } from "./pipeline.js";

const TYPO = "-typo";
const NO_SCHEDULE = { cron: undefined, timezone: undefined };

/** A request with a sender, by which its runs are told from those that start by themselves. */
export function ask(site: Pipeline, name: string, request: Request, taken?: () => void): ReturnType<Pipeline["ask"]> {
  return site.ask(name, { ...request, requestedBy: "operator" }, taken);
}

export function mendNames(site: Pipeline): void {
  const mended = (name: string): string => name.replaceAll(TYPO, "");
  for (const name of JOBS) {
    const { after, needs } = site.job(name).spec;
    if (`${after} ${needs}`.includes(TYPO))
      site.edit(name, { after: after && mended(after), needs: needs?.map(mended) });
  }
}

export function catchUp(site: Pipeline, name: string, alone?: true): ReturnType<typeof ask> | undefined {
  const request = catchUpRequest(seeOwed(site.job(name), site.now).entries);
  return request && ask(site, name, { ...request, alone });
}

const some = (site: Pipeline): string[] => (site.random.chance(0.4) ? JOBS : [site.random.pick(JOBS)]);

export const ACTS: Record<PipelineAct, (site: Pipeline) => unknown> = {
  "outage begins or ends": (site) => (site.failureRate = site.failureRate > 0.5 ? 0.1 : 0.7),
  "operator suspends": (site) => some(site).forEach((name) => site.edit(name, { suspend: true })),
  async "operator repairs in a suspension"(site) {
    for (const name of JOBS) site.edit(name, { suspend: true });
    await catchUp(site, site.random.pick(["export", "payments"]));
  },
  "operator resumes": (site) => JOBS.forEach((name) => site.edit(name, { suspend: false })),
  async "operator resumes and catches up"(site) {
    for (const name of site.random.chance(0.5) ? JOBS : JOBS.toReversed()) {
      site.edit(name, { suspend: false });
      await ask(site, name, { action: "CatchUpSuspension" });
    }
  },

  "operator moves after"(site) {
    const [name, choices] = site.random.pick(Object.entries(MAY_FOLLOW));
    site.edit(name, { ...NO_SCHEDULE, after: site.random.pick(choices) });
  },
  "operator swaps cron and after"(site) {
    // An edit of a schedule may leave a date without an occurrence, and a job that is new knows nothing of that date.
    if (site.now - Date.parse(site.job("load").metadata.creationTimestamp) < 2 * DAY) return;
    const toCron = { ...site.schedules.load, after: undefined };
    site.edit("load", site.job("load").spec.after ? toCron : { ...NO_SCHEDULE, after: "export" });
  },
  "operator edits needs"(site) {
    const [name, choices] = site.random.pick(Object.entries(MAY_NEED));
    const needs = choices.filter((each) => site.random.chance(0.6) && site.job(each).spec.catchUp === "All");
    site.edit(name, { needs: needs.length > 0 ? needs : undefined });
  },
  "operator mistypes a name"(site) {
    const name = site.random.pick(Object.keys(MAY_FOLLOW));
    const { after, needs } = site.job(name).spec;
    if (needs && site.random.chance(0.5)) site.edit(name, { needs: needs.with(0, needs[0] + TYPO) });
    else if (after) site.edit(name, { after: after + TYPO });
  },
  "operator mends the names": mendNames,

  async "operator creates a job again"(site) {
    const name = site.random.pick(JOBS);
    const { spec } = site.job(name);
    site.trace("operator", `deletes ${name}`);
    site.world.store.delete(name);
    await site.pass(site.random.spread(SECOND, 3 * DAY));
    site.trace("operator", `creates ${name}`);
    site.create(name, spec);
    // A request that is there before the scheduler first sees the job is ignored.
    await site.passUntil(() => site.job(name).status.cursor !== undefined);
  },

  "operator cancels": (site) =>
    ask(site, site.random.pick(JOBS), { action: site.random.pick(["Cancel", "CancelRequests"] as const) }),

  "operator dismisses"(site) {
    const job = site.job(site.random.pick(JOBS));
    const { name } = job.metadata;
    // A job that nothing has ever named keeps no record of its dismissals.
    if (!job.status.feed && name !== JOBS.at(-1)) return undefined;
    const entries = seeOwed(job, site.now).entries.filter(() => site.random.chance(0.6));
    const dates = entries.flatMap((entry) => timesOf(job, entry).map((time) => dayIn(job, entry, time).date));
    return ask(site, name, dismissRequest({ entries, unlisted: 0 }), () =>
      dates.forEach((date) => site.dismissed.get(name)!.add(date)),
    );
  },

  "operator backfills"(site) {
    const name = site.random.pick(JOBS);
    const daysAgo = (days: number): string => formatInstant(site.now - days * DAY).slice(0, 10);
    const days = site.random.between(0, 6);
    const period = { from: daysAgo(days + site.random.between(0, 3)), to: daysAgo(days) };
    return ask(site, name, backfillRequest(site.job(name), period));
  },

  "operator catches up": (site) => catchUp(site, site.random.pick(JOBS), site.random.chance(0.2) || undefined),
};
