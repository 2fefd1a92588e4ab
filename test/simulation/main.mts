import { availableParallelism } from "node:os";
import { Command, InvalidArgumentError, Option } from "commander";
import { HAPPENINGS, NOTICE_HAPPENINGS, OPERATOR_HAPPENINGS, PIPELINE_HAPPENINGS } from "./happenings.js";
import type { Summary } from "./simulate.js";
import { simulateInWorkers } from "./workers.js";
import { SAFETY_RULES, type Options } from "./world.js";

const FAILURES_SHOWN = 20;

function count(text: string): number {
  if (!/^[1-9]\d{0,8}$/.test(text)) throw new InvalidArgumentError("Give a whole number from 1 to 999999999.");
  return Number(text);
}

const { seed, ...options } = new Command("npm run simulate --")
  .option("--seed <n>", "replay one seed, with its trace", count)
  .option("--first <n>", "the first seed", count, 1)
  .option("--seeds <n>", "how many seeds", count, 50_000)
  .option("--workers <n>", "how many processes", count, availableParallelism())
  .addOption(new Option("--without <rule>", "undo a safety rule, to see the checks fail").choices(SAFETY_RULES))
  .option("--bursts", "make each world one burst")
  .option("--chains", "give each world jobs that follow others")
  .option("--operator", "make each world weeks of an operator's work; with --chains, on a diamond of jobs")
  .option("--notices", "make each world weeks on call, with receivers of notices")
  .option("--mixed", "run replicas of the previous release beside today's")
  .parse()
  .opts<{ seed?: number; first: number; seeds: number; workers: number } & Options>();

function showFailures(failures: Summary["failures"]): void {
  for (const { seed, violations } of failures.slice(0, FAILURES_SHOWN)) {
    for (const { check, message } of violations.slice(0, 3)) console.log(`seed ${seed} broke "${check}": ${message}`);
  }
}

async function simulateAll(): Promise<Summary> {
  const total = await simulateInWorkers(options, (part, soFar) => {
    if (soFar.failures.length - part.failures.length < FAILURES_SHOWN) showFailures(part.failures);
    if (soFar.seeds % 10_000 === 0) console.error(`${soFar.seeds} seeds, ${soFar.failures.length} failed`);
  });
  const ofOperator = options.chains ? PIPELINE_HAPPENINGS : OPERATOR_HAPPENINGS;
  const ofJobs = options.operator ? ofOperator : HAPPENINGS;
  for (const what of options.notices ? NOTICE_HAPPENINGS : ofJobs)
    console.log(`${String(total.counts[what] ?? 0).padStart(9)}  ${what}`);
  return total;
}

const summary = await (seed === undefined
  ? simulateAll()
  : simulateInWorkers({ ...options, first: seed, seeds: 1, workers: 1, traces: true }));
const failures = summary.failures.sort((a, b) => a.seed - b.seed);
if (seed !== undefined) showFailures(failures);
const broken = failures.flatMap(({ violations }) => [...new Set(violations.map(({ check }) => check))]);
for (const check of new Set(broken)) console.log(`${broken.filter((each) => each === check).length} broke "${check}"`);
const hours = (summary.simulatedMs / 3_600_000).toFixed(1);
console.log(
  `${summary.seeds} seeds, ${hours} simulated hours, ${failures.length} failed, in ${process.uptime().toFixed(0)} s`,
);
if (failures[0] && seed === undefined) {
  const flags = ["bursts", "chains", "operator", "notices", "mixed"]
    .filter((flag) => options[flag])
    .map((flag) => `--${flag}`);
  if (options.without) flags.push(`--without ${options.without}`);
  console.log(["Replay one: npm run simulate -- --seed", failures[0].seed, ...flags].join(" "));
}
process.exitCode = failures.length > 0 ? 1 : 0;
