import type { Runner } from "../../src/controller/ports.js";
import type { Handler, JobContext } from "../../src/handlers/context.js";
import { PermanentError } from "../../src/handlers/permanent-error.js";
import type { Engine } from "./engines.js";
import type { Delivery } from "./ledger/ledger.js";
import type { Process } from "./process.js";
import { INJECTED, type World } from "./world.js";

export type Args = { ledger: number; timeoutMs: number };

const HEAP_IN_RUNS = 3;
const FAILURE = new Error("the handler failed");
const PERMANENT = new PermanentError("the handler failed for good");
const REQUESTED = {
  Manual: "delivery of a manual run",
  Replay: "delivery of a replay",
  Backfill: "delivery of a backfill",
} as const;

interface Host {
  engine: Engine;
  hasOwnPod: boolean;
  /** False for a scheduler that is embedded in an app, and so never ends its process. */
  isSupervised: boolean;
  loading?(): void;
  delivering(): void;
}

/** The real runner, on a handler that writes down what it does. */
export function runnerIn(world: World, process: Process, host: Host): Runner {
  const handler: Handler = {
    kind: "function",
    call(context) {
      host.delivering();
      return handle(world, process, context as JobContext<Args>);
    },
  };
  const endProcess = (): void => {
    world.note("process ended by an overrun", process.name);
    process.die(true);
  };
  let isLoaded = false;
  const runner = host.engine.handlerRunner(
    {
      load: () =>
        new Promise((resolve, reject) => {
          host.loading?.();
          isLoaded ||= host.hasOwnPod || !world.hasLasting("handlers do not load", process.name);
          process.after(0, () => (isLoaded ? resolve(handler) : reject(INJECTED)));
        }),
      hooks: {},
      clock: process,
      log: world.logger(process.name),
      hasOwnPod: host.hasOwnPod,
      supervisor: host.isSupervised
        ? { containment: { run: (_owner, work) => work(), began() {}, ended() {} } }
        : undefined,
    },
    endProcess,
  );
  return {
    check: runner.check,
    start: (invocation, changed) =>
      runner.start(invocation, () => {
        if (!process.isDead) changed();
      }),
  };
}

/** A script that answers SIGTERM with exit code 0, if it answers it at all. */
export function runCommand(world: World, process: Process, env, exited: (code: number) => void) {
  const aborter = new AbortController();
  const runId = env.SCHEDULEDJOBS_RUN_ID;
  const context = {
    runId,
    attempt: Number(env.SCHEDULEDJOBS_ATTEMPT),
    args: JSON.parse(env.SCHEDULEDJOBS_ARGS),
    trigger: Object.keys(REQUESTED).find((each) => runId.includes(each.toLowerCase())) ?? "Schedule",
    scheduledAt: new Date(env.SCHEDULEDJOBS_SCHEDULED_AT),
    signal: aborter.signal,
  };
  world.note("delivery of a command", process.name);
  handle(world, process, context as JobContext<Args>).then(
    () => (aborter.signal.aborted && world.note("command exited with 0 when stopped", process.name), exited(0)),
    () => exited(1),
  );
  return { abort: () => aborter.abort(new Error("SIGTERM")) };
}

function handle(world: World, process: Process, context: JobContext<Args>): Promise<unknown> {
  const { random } = world;
  const { name } = process;
  const { runId, attempt, trigger, args } = context;
  const scheduledAt = context.scheduledAt.getTime();
  const delivery: Delivery = { runId, attempt, trigger, scheduledAt, process: name, startedAt: world.now };
  world.ledger.jobs[args.ledger]!.deliveries.push(delivery);
  world.trace?.(name, `> ${runId} attempt ${attempt} begins`);
  if (attempt > 1) world.note("delivery of a retry", name);
  if (context.catchUp) world.note("delivery that catches up", name);
  if (trigger !== "Schedule") world.note(REQUESTED[trigger], name);

  if (context.checkpoint && random.chance(0.25)) resumeAndCheckpoint(world, context, delivery);

  const signal = random.chance(0.5) ? context.signal : undefined;
  let durationMs = random.spread(5, 3000);
  if (world.strikes("handler runs long", 0.4, name)) durationMs = random.between(args.timeoutMs / 4, args.timeoutMs);
  if (world.strikes("handler overruns its timeout", 0.2, name))
    durationMs = args.timeoutMs + random.spread(500, 120_000);
  let outcome: Delivery["outcome"] = "succeeded";
  if (world.strikes("handler fails", 0.35, name)) outcome = "failed";
  else if (context.defer && world.strikes("handler defers", 0.3, name)) outcome = "deferred";

  // A command can neither report progress nor skip.
  const says = context.progress ? random.pick(["", "", "progress", "skip"]) : "";
  if (says) delivery.summary = says;
  if (says === "progress") context.progress(says);

  if (++process.handlersGoing > HEAP_IN_RUNS && world.hasLasting("many runs exhaust the heap", name)) process.die(true);

  return new Promise((resolve, reject) => {
    const end = (): void => {
      if (delivery.outcome) return;
      process.handlersGoing--;
      delivery.endedAt = world.now;
      delivery.outcome = signal?.aborted && outcome !== "deferred" ? "failed" : outcome;
      delivery.wasShutDown = signal?.reason?.message.includes("shut down");
      world.trace?.(name, `< ${runId} attempt ${attempt} ${delivery.outcome}`);
      if (outcome === "failed") reject(random.chance(0.1) ? PERMANENT : FAILURE);
      else if (outcome === "deferred") resolve(context.defer(random.spread(1, 20)));
      else resolve(says === "skip" && !signal?.aborted ? context.skip(says) : undefined);
    };
    process.after(durationMs, end);
    signal?.addEventListener("abort", () => {
      world.note("handler heeded its signal", name);
      process.after(random.spread(1, 3000), end);
    });
  });
}

/** Only a process that was lost can lose a checkpoint. */
function resumeAndCheckpoint(world: World, context: JobContext<Args>, delivery: Delivery): void {
  const { deliveries } = world.ledger.jobs[context.args.ledger]!;
  const before = deliveries.findLast((each) => each !== delivery && each.runId === delivery.runId);
  const isSafe =
    before?.checkpoint &&
    ![before, delivery].some((each) => world.ledger.losses.some(({ process }) => process === each.process));
  if (context.resumeFrom) world.note("delivery that resumes", delivery.process);
  if (isSafe && context.resumeFrom !== before.checkpoint) {
    world.violate(
      "no checkpoint is lost",
      `${delivery.runId} resumed from ${context.resumeFrom}, not ${before.checkpoint}`,
    );
  }
  // It rejects at a shutdown, which this handler ignores.
  context.checkpoint((delivery.checkpoint = deliveries.length)).catch(() => {});
}
