// An operator's world: weeks of faults and of the operator's acts, then calm, and a catch-up of all that is left.
import { healthOf, isBusy, NEEDS_ATTENTION } from "../../../src/api/health.js";
import { catchUpRequest, seeOwed } from "../../../src/client/owed-requests.js";
import { DAY, MINUTE } from "../../../src/schedule/duration.js";
import { formatInstant } from "../../../src/schedule/instant.js";
import { OPERATOR_ACTS } from "../happenings.js";
import type { Summary } from "../simulate.js";
import type { Options } from "../world.js";
import { ACTS } from "./acts.js";
import { FOLLOWER, HEAD, MANUAL } from "./book.js";
import { listedBy, OPERATOR_CHECKS } from "./checks.js";
import { Shop } from "./shop.js";

const JOBS = [HEAD, FOLLOWER, MANUAL];

export async function simulateOperator(seed: number, { trace }: Options): Promise<Summary> {
  const site = new Shop(seed, trace);
  const { random } = site;
  const began = site.now;
  await site.passUntil(() => JOBS.every((name) => site.job(name).status.cursor), MINUTE);

  // Each world has some of the acts, so that a dismissal or a catch-up does not always clear what the others have left.
  const acts = OPERATOR_ACTS.filter((act) => random.chance(0.6) || act === "operator resumes");
  const calmAt = began + random.between(5, 35) * DAY;
  while (site.now < calmAt) {
    await site.pass(random.spread(10 * MINUTE, 3 * DAY));
    const act = random.pick(acts);
    site.note(act);
    await ACTS[act](site);
  }

  site.trace("world", "calm");
  await site.calm();
  for (const name of JOBS) site.edit(name, { suspend: false });
  for (const name of JOBS) await catchUpOnAll(site, name);
  await awaitIdle(site);
  for (const name of JOBS) checkNothingIsLeft(site, name);

  const failures = site.violations.length > 0 ? [{ seed, violations: site.violations }] : [];
  return { seeds: 1, simulatedMs: site.now - began, counts: site.counts, failures };
}

async function awaitIdle(site: Shop): Promise<void> {
  const isIdle = (name: string): boolean => {
    const job = site.job(name);
    const isDue = Date.parse(job.status.nextRunAt ?? "9999") <= site.now;
    return job.status.observedGeneration === job.metadata.generation && !isBusy(job) && !isDue;
  };
  if (!(await site.passUntil(() => JOBS.every(isIdle), 25 * MINUTE)))
    site.violate(OPERATOR_CHECKS.answer, "it never rests");
}

/** Two people ask, one soon after the other. */
async function catchUpOnAll(site: Shop, name: string): Promise<void> {
  await awaitIdle(site);
  const { entries } = seeOwed(site.job(name), site.now);
  const owed = [...listedBy(site.job(name), site.now)].sort(([a], [b]) => a - b);
  if (entries.length === 0) return;
  // The follower may owe days that the first job has forgotten. A pipeline's world tests what becomes of those unforced.
  const request = { ...catchUpRequest(entries)!, ignoresAbove: true as const };
  site.note("final catch-up");
  const callsBefore = site.book.calls.length;
  await site.ask(name, request);
  await site.pass(site.random.spread(MINUTE, DAY));
  await site.ask(name, request);
  await awaitIdle(site);

  const calls = site.book.calls.slice(callsBefore).filter(({ job, trigger }) => job === name && trigger === "Replay");
  const show = (time: number, date: string): string => `${formatInstant(time)} for ${date}`;
  const ran = calls.map(({ time, date, isDone }) => `${show(time, date)}${isDone ? "" : " in vain"}`);
  // One success repairs every failure with the same arguments, so the manual job needs fewer runs than it lists.
  const wanted = owed.map(([time, date]) => show(time, date)).filter((each) => name !== MANUAL || ran.includes(each));
  if (ran.join() !== wanted.join()) site.violate(OPERATOR_CHECKS.catchUp, `${name} owed [${wanted}], and ran [${ran}]`);
}

function checkNothingIsLeft(site: Shop, name: string): void {
  const { state, problem } = healthOf(site.job(name), site.now);
  const isMissedLately = state === "missed" && site.job(name).spec.catchUp !== "All";
  if (NEEDS_ATTENTION.some((each) => each === state) && !isMissedLately)
    site.violate(OPERATOR_CHECKS.catchUp, `${name} is ${state} after its catch-up: ${problem}`);
  for (const { time, standing } of site.book.occurrences[name]?.values() ?? []) {
    if (standing === "due" || standing === "owed")
      site.violate(OPERATOR_CHECKS.healthy, `${name} for ${formatInstant(time)} was never done`);
  }
}
