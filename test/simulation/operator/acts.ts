// What the operator does, each with the requests that the commands would make.
import { isDeepStrictEqual } from "node:util";
import { firstOf, timesOf } from "../../../src/api/owed-entry.js";
import { failuresOf, owedBy } from "../../../src/api/owed.js";
import { hasEnded, openRequests, openRun, runsOf } from "../../../src/api/scheduled-job.js";
import { catchUpRequest, dismissRequest, seeOwed } from "../../../src/client/owed-requests.js";
import { backfillRequest } from "../../../src/client/periods.js";
import { DAY, HOUR, MINUTE } from "../../../src/schedule/duration.js";
import { formatInstant } from "../../../src/schedule/instant.js";
import type { OperatorAct } from "../happenings.js";
import { FOLLOWER, HEAD, MANUAL, occurrencesOf } from "./book.js";
import { checkCancelled, checkHistory, OPERATOR_CHECKS } from "./checks.js";
import { CRONS, ZONES, type Shop } from "./shop.js";

const pickJob = (site: Shop): string => site.random.pick([HEAD, HEAD, FOLLOWER]);
const daysAgo = (site: Shop, days: number): string => formatInstant(site.now - days * DAY).slice(0, 10);

function somePeriod(site: Shop): { from: string; to: string } {
  const days = site.random.between(0, 6);
  return { from: daysAgo(site, days + site.random.between(0, 2)), to: daysAgo(site, days) };
}

/** Most cancels would find nothing to cancel, unless the operator waits for a run. */
async function awaitRun(site: Shop, name: string): Promise<void> {
  const giveUpAt = site.now + DAY;
  await site.passUntil(() => openRun(site.job(name).status) !== undefined || site.now > giveUpAt, 20 * MINUTE);
}

export const ACTS: Record<OperatorAct, (site: Shop) => unknown> = {
  "outage begins or ends": (site) => (site.failureRate = site.failureRate > 0.5 ? 0.1 : 0.95),
  "operator suspends": (site) => site.edit(pickJob(site), { suspend: true }),
  "operator resumes": (site) => [HEAD, FOLLOWER].forEach((name) => site.edit(name, { suspend: false })),
  async "operator resumes and catches up"(site) {
    for (const name of [HEAD, FOLLOWER]) {
      site.edit(name, { suspend: false });
      await site.ask(name, { action: "CatchUpSuspension" });
    }
  },
  "operator edits the schedule": (site) => site.hasOneSchedule || site.edit(HEAD, { cron: site.random.pick(CRONS) }),
  "operator edits the zone": (site) => site.hasOneSchedule || site.edit(HEAD, { timezone: site.random.pick(ZONES) }),
  "operator edits catchUp": (site) => site.edit(HEAD, { catchUp: site.random.pick(["All", "All", "Latest", "None"]) }),
  "operator triggers": (site) => site.ask(pickJob(site), { action: "Trigger" }),
  "operator triggers with arguments": (site) =>
    site.ask(MANUAL, { action: "TriggerWith", args: { customer: site.random.between(1, 3) } }),
  "operator reads history": checkHistory,

  async "operator cancels"(site) {
    const name = pickJob(site);
    await awaitRun(site, name);
    // A handler that goes on makes its job overdue within minutes, so the check is made at once.
    await site.ask(name, { action: "Cancel" }, () => checkCancelled(site, site.job(name)));
  },

  "operator cancels the backlog"(site) {
    const name = pickJob(site);
    return site.ask(name, { action: "CancelBacklog" }, () =>
      site.book.change(name, ({ standing }) => standing === "due", "open"),
    );
  },

  async "operator cancels requests"(site) {
    const name = pickJob(site);
    await awaitRun(site, name);
    await site.ask(name, { action: "CancelRequests" }, ({ runId }) => {
      const run = runsOf(site.job(name).status).find(({ id }) => id === runId);
      if (run?.trigger === "Schedule") site.violate(OPERATOR_CHECKS.cancel, `${runId} was cancelled`);
    });
  },

  /** Time may pass between the look and the request, as when a page was left open. */
  async "operator dismisses"(site) {
    const { random, book } = site;
    const name = pickJob(site);
    const job = site.job(name);
    const seen = seeOwed(job, site.now, random.chance(0.5) ? somePeriod(site) : {});
    const owedThen = owedBy(job, site.now);
    const times = new Set(seen.entries.flatMap((entry) => timesOf(job, entry)));
    if (random.chance(0.5)) await site.pass(random.spread(MINUTE, 2 * DAY));
    await site.ask(name, dismissRequest(seen), (_answer, before) => {
      // What has changed since the look may stay owed, and so may what a run that ends with this very write has left.
      const isAsSeen = isDeepStrictEqual(owedBy(before, site.now), owedThen) && !openRun(before.status);
      book.change(name, ({ time }) => times.has(time), isAsSeen && !before.status.backlog ? "settled" : "open");
    });
  },

  async "operator backfills"(site) {
    const name = pickJob(site);
    const period = somePeriod(site);
    const { spec, metadata, status } = site.job(HEAD);
    const isSeen = status.observedGeneration === metadata.generation;
    await site.ask(name, backfillRequest(site.job(name), period), ({ total }) => {
      if (name !== HEAD || !isSeen) return;
      const wanted = occurrencesOf(spec, Date.parse(period.from) - 2 * DAY, site.now).filter(
        ({ date, isExcluded }) => period.from <= date && date <= period.to && !isExcluded,
      );
      if (total !== wanted.length) site.violate(OPERATOR_CHECKS.backfill, `it has ${total} runs, not ${wanted.length}`);
    });
  },

  "operator replays a run"(site) {
    const name = site.random.pick([HEAD, FOLLOWER, MANUAL]);
    const run = site.random.pick(runsOf(site.job(name).status).filter(hasEnded));
    return run && site.ask(name, { action: "Replay", runId: run.id });
  },

  /** One failure is replayed alone first, as a colleague might. */
  async "operator replays all failures"(site) {
    const name = pickJob(site);
    const latest = runsOf(site.job(name).status).find(({ status }) => status === "Failed");
    if (latest) await site.ask(name, { action: "Replay", runId: latest.id });
    let failed: number[] = [];
    let endedBefore = 0;
    await site.ask(name, { action: "ReplayFailed", ignoresAbove: true }, () => {
      const job = site.job(name);
      failed = failuresOf(job).flatMap((entry) => (entry.untilNextSuccess ? [] : timesOf(job, entry)));
      endedBefore = site.book.endedRuns.size;
    });
    await site.passUntil(() => openRequests(site.job(name).status).length === 0, 4 * HOUR);

    const { status } = site.job(name);
    const endedSince = [...site.book.endedRuns.values()].slice(endedBefore).filter(({ id }) => id.startsWith(name));
    // A follower may still have to run the replays that it got from the job above it.
    const tried = [endedSince, status.inbox ?? [], openRun(status) ?? []].flat().map(firstOf);
    const untried = failed.find((time) => !tried.includes(time));
    if (untried) site.violate(OPERATOR_CHECKS.replays, `${name} for ${formatInstant(untried)} was not run`);
  },

  "operator catches up"(site) {
    const name = site.random.pick([HEAD, HEAD, FOLLOWER, MANUAL]);
    const request = catchUpRequest(
      seeOwed(site.job(name), site.now, site.random.chance(0.5) ? somePeriod(site) : {}).entries,
    );
    return request && site.ask(name, request);
  },
};
