// Each safety rule is undone in turn, to show that the rule is needed and that the checks notice.
import { expect, it } from "vitest";
import { BURST_CHECKS } from "./burst-checks.js";
import { LIVENESS } from "./liveness.js";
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
