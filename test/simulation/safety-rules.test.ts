// Each safety rule is undone in turn, to show that the rule is needed and that the checks notice.
import { expect, it } from "vitest";
import { BURST_CHECKS } from "./burst-checks.js";
import { LIVENESS } from "./liveness.js";
import { NOTICE_CHECKS } from "./notices/checks.js";
import { OPERATOR_CHECKS } from "./operator/checks.js";
import { PIPELINE_CHECKS } from "./pipeline/checks.js";
import { simulateInWorkers } from "./workers.js";
import { BURST_RULES } from "./world.js";

/** A search ends at the first seed that breaks the check, so only a test that fails goes this far. */
const MAX_SEEDS = 5000;

async function expectBroken(check, options) {
  const broken = ({ failures }) => failures.flatMap(({ violations }) => violations.map((each) => each.check));
  const search = { first: 1, seeds: MAX_SEEDS, workers: 1, brief: true, ...options };
  expect(broken(await simulateInWorkers(search, (part) => broken(part).includes(check)))).toContain(check);
}

it.each([
  ["guarded-write", "no claim starts twice"],
  ["evidence", "no overlap"],
  ["suspended-create", "no claim starts twice"],
  ["acknowledgement", "every ended run is heard, in order"],
  ["requests", LIVENESS],
  ["admission", "every occurrence ran or is recorded"],
  ["closing", "no claim starts twice"],
  ["lost-page", "every occurrence ran or is recorded"],
  ["probe", "nothing starts early"],
] as const)('without the rule %s, a seed breaks "%s"', async (without, check) => {
  await expectBroken(check, { without, bursts: without in BURST_RULES });
});

it.each([
  ["fresh-probe", BURST_CHECKS.change],
  ["throttle", BURST_CHECKS.throttle],
  ["at-most-once", BURST_CHECKS.atMostOnce],
  ["overdue", BURST_CHECKS.overdue],
  ["own-field", BURST_CHECKS.early],
  ["earlier-line", BURST_CHECKS.line],
  ["maker-first", BURST_CHECKS.summary],
  ["journal-times", BURST_CHECKS.times],
  ["unrepaired", "a failure stays in sight"],
  ["upstream-success", "no run before its upstream success"],
  ["keep-until-taken", "each outcome reaches each follower once"],
  ["take-once", "each outcome reaches each follower once"],
  ["new-feed", "each outcome reaches each follower once"],
  ["limit", BURST_CHECKS.limit],
  ["journal-outcomes", BURST_CHECKS.repeats],
  ["predecessor", BURST_CHECKS.predecessor],
  ["small-pages", BURST_CHECKS.size],
  ["followed", BURST_CHECKS.followed],
  ["early-delivery", BURST_CHECKS.whole],
  ["deleted-runs", BURST_CHECKS.deleted],
  ["time-to-record", BURST_CHECKS.started],
] as const)('with the rule %s cut from the source, a seed breaks "%s"', async (without, check) => {
  await expectBroken(check, { without, bursts: true });
});

// These worlds take seconds each, so a search begins at a seed that has broken the check before.
it.each([
  ["suspension-owed", OPERATOR_CHECKS.healthy, 2],
  ["backfill-owed", OPERATOR_CHECKS.healthy, 8],
  ["cancel-owed", OPERATOR_CHECKS.healthy, 11],
  ["miss-owed", OPERATOR_CHECKS.healthy, 17],
  ["no-early-recovery", OPERATOR_CHECKS.healthy, 3],
  ["kept-date", OPERATOR_CHECKS.date, 9],
  ["same-args", OPERATOR_CHECKS.args, 11],
  ["owed-stays", OPERATOR_CHECKS.healthy, 8],
  ["follower-ranges", OPERATOR_CHECKS.ranges, 7],
  ["rest-of-range", OPERATOR_CHECKS.replays, 16],
  ["own-error", OPERATOR_CHECKS.errors, 17],
  ["requests-only", OPERATOR_CHECKS.cancel, 3],
  ["whole-days", OPERATOR_CHECKS.backfill, 2],
  ["later-attempt", OPERATOR_CHECKS.retrying, 2],
  ["cancelled-not-retrying", OPERATOR_CHECKS.retrying, 16],
  ["own-namespace", OPERATOR_CHECKS.history, 4],
  ["only-what-was-seen", OPERATOR_CHECKS.healthy, 7],
] as const)('with the rule %s cut from the source, an operator\'s seed breaks "%s"', async (without, check, first) => {
  await expectBroken(check, { without, first, operator: true });
});

it.each([
  ["gaps", PIPELINE_CHECKS.healthy, 1],
  ["own-last-occurrence", PIPELINE_CHECKS.healthy, 16],
  ["new-upstream", PIPELINE_CHECKS.healthy, 5],
  ["blocked-days", PIPELINE_CHECKS.healthy, 1],
  ["repair-in-suspension", PIPELINE_CHECKS.blocked, 1],
  ["forgotten-above", PIPELINE_CHECKS.order, 1],
  ["left-out", PIPELINE_CHECKS.order, 2],
  ["needs", PIPELINE_CHECKS.order, 2],
  ["unblocking", PIPELINE_CHECKS.blocked, 1],
] as const)('with the rule %s cut from the source, a pipeline\'s seed breaks "%s"', async (without, check, first) => {
  await expectBroken(check, { without, first, operator: true, chains: true });
});

it.each([
  ["later-outage", NOTICE_CHECKS.laterOutage],
  ["reminder", NOTICE_CHECKS.recalled],
  ["stored-wait", NOTICE_CHECKS.closed],
  ["deletion", NOTICE_CHECKS.closed],
  ["open-in-suspension", NOTICE_CHECKS.closed],
  ["budget", NOTICE_CHECKS.flood],
  ["stall", NOTICE_CHECKS.stalled],
  ["no-retry", NOTICE_CHECKS.true],
  ["short-leaders", NOTICE_CHECKS.told],
  ["first-try", NOTICE_CHECKS.told],
] as const)('with the rule %s cut from the source, an on-call seed breaks "%s"', async (without, check) => {
  await expectBroken(check, { without, notices: true });
});
