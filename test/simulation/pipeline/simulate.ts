// A pipeline's world: weeks of faults and of the operator's acts, then calm, and the commands that the jobs name.
import { healthOf, NEEDS_ATTENTION } from "../../../src/api/health.js";
import { describeLack, lackOf } from "../../../src/api/owed-words.js";
import { owedBy } from "../../../src/api/owed.js";
import { backfillRequest } from "../../../src/client/periods.js";
import { DAY, MINUTE } from "../../../src/schedule/duration.js";
import { PIPELINE_ACTS } from "../happenings.js";
import type { Summary } from "../simulate.js";
import type { Options } from "../world.js";
import { ACTS, ask, catchUp, mendNames } from "./acts.js";
import { isSettled, PIPELINE_CHECKS } from "./checks.js";
import { JOBS, Pipeline } from "./pipeline.js";

/** A backfill can bring out the next job that lacks the day, so the operator may have to go round once for each job. */
const ROUNDS = JOBS.length + 1;

export async function simulatePipeline(seed: number, { trace }: Options): Promise<Summary> {
  const site = new Pipeline(seed, trace);
  const { random } = site;
  const began = site.now;
  await site.passUntil(() => isSettled(site), MINUTE);

  const mends = ["operator resumes", "operator mends the names"];
  const acts = PIPELINE_ACTS.filter((act) => random.chance(0.6) || mends.includes(act));
  const calmAt = began + random.between(5, 25) * DAY;
  while (site.now < calmAt) {
    await site.pass(random.spread(10 * MINUTE, 3 * DAY));
    const act = random.pick(acts);
    site.note(act);
    await ACTS[act](site);
  }

  site.trace("world", "calm");
  await site.calm();
  mendNames(site);
  for (const name of JOBS) site.edit(name, { suspend: false });
  await settle(site);
  const owes = (name: string): boolean => owedBy(site.job(name), site.now).length > 0;
  for (let round = 0; round < ROUNDS && JOBS.some(owes); round++) {
    for (const name of JOBS) await repair(site, name);
    // A day may be blocked by an occurrence that is still to come.
    await site.pass(DAY);
    await settle(site);
  }
  for (const name of JOBS) {
    const { state, problem } = healthOf(site.job(name), site.now);
    if (NEEDS_ATTENTION.some((each) => each === state) && state !== "missed")
      site.violate(PIPELINE_CHECKS.repair, `${name} is ${state}: ${problem}`);
  }

  const failures = site.violations.length > 0 ? [{ seed, violations: site.violations }] : [];
  return { seeds: 1, simulatedMs: site.now - began, counts: site.counts, failures };
}

async function settle(site: Pipeline): Promise<void> {
  if (!(await site.passUntil(() => isSettled(site), 50 * MINUTE)))
    site.violate(PIPELINE_CHECKS.repair, "it never rests");
}

/** Runs each backfill that the job names, and then catches up. */
async function repair(site: Pipeline, name: string): Promise<void> {
  const job = site.job(name);
  for (const entry of owedBy(job, site.now).filter(({ awaits }) => awaits))
    await followAdvice(site, describeLack(job, entry, lackOf(entry)));
  await followAdvice(site, (await catchUp(site, name))?.message);
  await settle(site);
}

/** The answer to a backfill may in turn name one of a job further up. */
async function followAdvice(site: Pipeline, message = ""): Promise<void> {
  const [, name, from, to] = /scheduledjobs backfill (\w+) --from (\S+) --to (\S+)/.exec(message) ?? [];
  if (!name) return;
  site.note("final backfill");
  const answer = await ask(site, name, backfillRequest(site.job(name), { from, to }));
  await settle(site);
  await followAdvice(site, answer?.message);
}
