import { BatchCluster } from "./batch-cluster.js";
import { Fleet } from "./fleet.js";
import { addCounts, LASTING_FAULTS, type Counts } from "./happenings.js";
import { incidents } from "./incidents.js";
import { hasRecovered, judge, type Violation } from "./ledger/checks.js";
import { beginLasting, LASTING_MS, meddle, needsJobMode } from "./lasting.js";
import { HEARING, Listeners } from "./listeners.js";
import { Liveness } from "./liveness.js";
import { mutationOf } from "./mutations.js";
import { simulateNotices } from "./notices/simulate.js";
import { countResults, observe } from "./observer.js";
import { simulateOperator } from "./operator/simulate.js";
import { simulatePipeline } from "./pipeline/simulate.js";
import { User } from "./user.js";
import { World, type Options } from "./world.js";

/** Longer than the longest fault, timeout and crash backoff that a world can hold, one after another. */
const RECOVERY_MS = 30 * 60_000;
/** Several times what any world needs, so only a loop that never waits gets there. */
const MAX_EVENTS = 500_000;

export interface Summary {
  seeds: number;
  simulatedMs: number;
  counts: Counts;
  failures: { seed: number; violations: Violation[] }[];
}

export async function simulate(seed: number, options: Options = {}): Promise<Summary> {
  if (options.notices) return simulateNotices(seed, options);
  if (options.operator) return (options.chains ? simulatePipeline : simulateOperator)(seed, options);
  const world = await runWorld(seed, options);
  countResults(world);
  const violations = violationsIn(world);
  // The same jobs, edits and deletions with no reservation show that the checks ask nothing special of a burst.
  if (options.bursts && !options.without && !options.mixed) {
    options.trace?.("The same world, without reservations:");
    const twin = await runWorld(seed, { ...options, withoutReservations: true });
    violations.push(...violationsIn(twin).map(({ check, message }) => ({ check, message: `unreserved, ${message}` })));
  }
  const failures = violations.length > 0 ? [{ seed, violations }] : [];
  return { seeds: 1, simulatedMs: world.now - world.ledger.jobs[0]!.createdAt, counts: world.counts, failures };
}

function violationsIn(world: World): Violation[] {
  return [...world.violations, ...judge(world.ledger)];
}

/** A time of faults, then calm until every job has run again. */
export async function runWorld(seed: number, options: Options = {}): Promise<World> {
  const world = new World(seed, options);
  const { random, timeline, ledger } = world;
  const isLong = random.chance(0.015) && !options.brief && !options.bursts;

  const cluster = new BatchCluster(world);
  const startsLate = random.chance(0.1) && !options.bursts;
  // Few worlds without a burst ever reach for the journal.
  const refusesJournal = options.bursts && !options.brief && seed % 500 === 0;
  const lasting =
    LASTING_FAULTS.find((fault) => fault === options.only) ??
    (random.chance(0.05) && !options.brief && !options.bursts ? random.pick(LASTING_FAULTS) : undefined) ??
    (refusesJournal ? "the journal is refused" : undefined);
  const isCrowded = lasting === "overload" || lasting === "many runs exhaust the heap";
  const user = new User(
    world,
    isLong || startsLate,
    needsJobMode(lasting) || options.without === "suspended-create"
      ? { mode: "Job" }
      : options.bursts
        ? {
            mode: "InProcess",
            jitter: undefined,
            ...(world.hasLongLine && { catchUp: "None" as const, startingDeadline: undefined }),
          }
        : {},
  );
  const burstMs = user.firstBurstMs;
  const stormMs = options.bursts
    ? burstMs + (world.hasLongLine ? 90_000 : random.between(world.isLarge ? 5000 : 2000, 8000))
    : isLong
      ? random.between(200_000, 600_000)
      : random.between(15_000, 40_000);
  observe(world, cluster);
  const jobs = countJobs(world, { isCrowded, isLong });
  const names = Array.from({ length: jobs + (world.hasChains ? 2 : 0) }, (_, index) => (index + 10).toString(36));
  for (const [index, name] of names.entries()) {
    if (index >= jobs) user.upstreams.set(name, random.pick([names[0], names[index - 1], names[index - 1]]));
    user.create(name);
  }
  if (startsLate) {
    world.note("downtime before the first start");
    timeline.now += random.between(0, 360_000);
  }
  const listeners = new Listeners(
    world,
    lasting === "a listener stays down" || options.without === "acknowledgement" || world.isLarge,
  );
  const fleet = new Fleet(world, cluster, listeners);

  if (world.hasLongLine) timeline.after(burstMs - 1000, () => (world.writeMs = 4000));
  const possible = [...incidents(world, fleet, cluster, user)];
  const gapsMs = world.hasLongLine
    ? [30_000]
    : !options.bursts
      ? [2000, 5000, 10_000]
      : mutationOf(options.without)
        ? [700]
        : [700, 1500, 3000];
  const meanGapMs = random.pick(gapsMs) * (isLong ? 3 : 1);
  // Most of all while the burst is reserved and runs.
  const quietMs = quietTime(world, burstMs);
  for (let at = quietMs + random.between(0, 2 * meanGapMs); at < stormMs; at += random.between(0, 2 * meanGapMs)) {
    if (possible.length === 0) break;
    const [fault, inflict] = random.pick(possible);
    timeline.after(at, () => inflict() !== false && world.note(fault, "world"));
  }
  world.leases.watch(() =>
    timeline.after(world.slowestCallMs, () => {
      if (fleet.alive.filter(({ replica }) => replica.isLeading).length > 1) world.note("two replicas led at once");
    }),
  );

  const parts = { fleet, cluster, user, liveness: new Liveness(world, fleet) };
  if (lasting) timeline.after(random.between(0, stormMs), () => beginLasting(world, lasting, parts));

  let isOver = false;
  const awaitRecovery = (): void => {
    const hasAllJobs = ledger.jobs.every(({ name }) => world.store.get(name));
    const [orphan] = cluster.orphans();
    const recovered = hasAllJobs && !orphan && ledger.jobs.every((job) => hasRecovered(job, ledger));
    const [unheard] = recovered ? listeners.faults() : [];
    isOver = (recovered && !unheard) || world.now > ledger.calmSince + RECOVERY_MS;
    if (isOver && unheard) world.violate(HEARING, unheard);
    if (isOver && orphan) world.violate("no Job is left behind", orphan.metadata.name);
    timeline.after(2000, awaitRecovery);
  };
  timeline.after(stormMs + 1, () => {
    calm(world, fleet, user);
    parts.liveness.start();
    if (lasting) meddle(world, lasting, parts);
    timeline.after(lasting ? LASTING_MS : 0, () => {
      world.lasting = undefined;
      ledger.calmSince = world.now;
      for (const { process } of lasting ? fleet.alive : []) process.setWrongClock(0);
      // A group may have been given more than it can ever get through.
      const isOverfull = isCrowded || (options.bursts && user.burstSeconds < 10);
      if (isOverfull) world.burstChecks.limitEndedAt = world.now;
      if (isOverfull) user.liftLimit();
      timeline.after(RECOVERY_MS / 2, () => user.dropDeadlinesInGroups());
      awaitRecovery();
    });
  });
  const maxEvents = options.brief && !world.isLarge ? MAX_EVENTS / 25 : MAX_EVENTS;
  await timeline.runUntil(() => isOver || timeline.events > maxEvents);

  world.burstChecks.finish(listeners, user.concurrency?.limit);
  if (!isOver) world.violate("the engine does not spin", `over ${maxEvents} events`);
  return world;
}

function quietTime({ random, options, hasLongLine, isLarge }: World, burstMs: number): number {
  // In a large burst, the faults wait until status has fallen behind.
  if (isLarge) return burstMs + 2000;
  if (hasLongLine || mutationOf(options.without)) return burstMs - 1000;
  return options.bursts ? random.between(0, burstMs) : 0;
}

function countJobs({ random, options, hasLongLine, isLarge }: World, { isCrowded, isLong }): number {
  if (hasLongLine) return 30;
  if (isLarge) return 60;
  if (options.bursts) return random.pick([3, 3, 4, 4, 5, 8]);
  return isCrowded ? random.between(8, 16) : random.pick(isLong ? [2, 3] : [1, 1, 1, 1, 2, 3]);
}

/** No new passing fault begins. Those under way run their course. */
function calm(world: World, fleet: Fleet, user: User): void {
  world.trace?.("world", "calm");
  world.faults.clear();
  [world.writeMs, world.busyUntil] = [0, 0];
  for (const { process } of fleet.alive) process.setSkew(0);
  user.calm();
}

export function emptySummary(): Summary {
  return { seeds: 0, simulatedMs: 0, counts: {}, failures: [] };
}

export function addSummary(total: Summary, more: Summary): void {
  total.seeds += more.seeds;
  total.simulatedMs += more.simulatedMs;
  total.failures.push(...more.failures);
  addCounts(total.counts, more.counts);
}

export async function simulateSeeds(first: number, count: number, options?: Options): Promise<Summary> {
  const total = emptySummary();
  for (let seed = first; seed < first + count; seed++) {
    addSummary(total, await simulate(seed, options));
    // A world never returns to the event loop, which has messages to pass and weak references to let go of.
    await new Promise(setImmediate);
  }
  return total;
}
