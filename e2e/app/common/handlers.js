import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { PermanentError } from "scheduledjobs";
import { isReleased, tell } from "./witness.js";

export async function report(context) {
  const { args, trigger, catchUp, idempotencyKey, lastSuccess, scheduledAt } = context;
  await tell(context, "start", {
    args,
    trigger,
    catchUp,
    idempotencyKey,
    lastSuccess,
    scheduledAtIsDate: scheduledAt instanceof Date,
    booted: globalThis.booted,
    secret: process.env.DB_PASSWORD,
    hasToken: existsSync("/var/run/secrets/kubernetes.io/serviceaccount/token"),
  });
}

export async function fail(context) {
  await tell(context, "start");
  throw context.args.permanent ? new PermanentError("no such account") : new TypeError("rates API responded 503");
}

export async function readRates(context) {
  await report(context);
  await tell(context, "read", { rates: readFileSync("/data/rates.csv", "utf8") });
}

export async function deferOnce(context) {
  if ((await tell(context, "start")).length === 1) return context.defer("2s");
}

/** Runs until the test releases it, or its signal aborts. */
export async function hold(context) {
  await tell(context, "start");
  while (!context.signal.aborted && !(await isReleased(context))) await sleep(500);
  await tell(context, context.signal.aborted ? "aborted" : "end");
  context.signal.throwIfAborted();
}

/** A poller whose query outlasts its timeout. A query takes no signal, so only the end of the process stops it. */
export async function hangOnQuery(context) {
  const { Pool } = await import("pg");
  const call = randomUUID();
  await tell(context, "start", { call });
  setInterval(() => tell(context, "still going", { call }), 1000);
  await new Pool({ connectionString: process.env.SCHEDULEDJOBS_ARCHIVE_URL }).query("select pg_sleep(600)");
}

export async function take(context) {
  await tell(context, "start");
  await sleep(context.args.seconds * 1000, undefined, { signal: context.signal });
  await tell(context, "end");
}

export async function leaveSocketOpen(context) {
  createServer().listen(0, "127.0.0.1");
  await tell(context, "start");
}

export async function leaveOrphans(context) {
  const parent = 'console.log(child_process.spawn(process.execPath, ["-v"]).pid); process.exit()';
  const orphan = `/proc/${execFileSync(process.execPath, ["-e", parent], { encoding: "utf8" }).trim()}`;
  for (let look = 0; look < 100 && existsSync(orphan); look++) await sleep(200);
  await tell(context, "start", { zombies: existsSync(orphan) ? 1 : 0 });
}

export async function callSidecar(context) {
  await tell(context, "start", { sidecarStatus: (await fetch("http://127.0.0.1:8080/")).status });
}

export async function exhaustMemoryOnce(context) {
  await tell(context, "start");
  if (context.attempt === 1) await exhaustMemory();
}

/** Keeps the event loop busy in its first attempt, for `args.seconds`. */
export async function spinOnce(context) {
  await tell(context, "start");
  const end = Date.now() + context.args.seconds * 1000;
  while (context.attempt === 1 && Date.now() < end);
  await tell(context, "end");
}

export class Injected {
  constructor(dependencies) {
    this.dependencies = dependencies;
  }

  async handle(context) {
    globalThis.resolvedContext = context;
    await tell(context, "start", this.dependencies);
  }
}

/** Stands still at customers 100 and 200 in its first two tries, for the test to strike. In the third it runs out of memory. */
export async function invoice(context) {
  const { resumeFrom = 0, checkpoint, progress, signal } = context;
  await tell(context, "start", { resumeFrom, isWrapped: globalThis.wrapped.has(context) });
  for (let done = resumeFrom + 1; done <= 300; done++) {
    progress(`invoiced ${done} customers`, { done, total: 300 });
    await checkpoint(done);
    if (done === 100 || done === 200) await sleep(600_000, undefined, { signal });
    if (done === 250) await exhaustMemory(context.args.crashAfterMs);
  }
}

/** Buries its one checkpoint between long lines and many short ones, and then waits to be cancelled. */
export async function checkpointInNoise(context) {
  console.log(`${"x".repeat(2000)}\n`.repeat(1500) + "y".repeat(1_000_000));
  await context.checkpoint("buried");
  await sleep(100);
  console.log("short\n".repeat(20_000) + `${"z".repeat(2000)}\n`.repeat(1000));
  await tell(context, "start");
  await sleep(600_000, undefined, { signal: context.signal });
}

/** Bounded, so that a missing memory limit fails the test and not the machine. */
async function exhaustMemory(afterMs = 0) {
  await sleep(afterMs);
  const hoard = [];
  while (hoard.length < 100) hoard.push(Buffer.alloc(10_000_000, 1));
}

/** Customer 21's card is declined, until someone replays the run. */
export async function bill({ trigger, resumeFrom = 0, checkpoint, progress }) {
  for (let customer = resumeFrom + 1; customer <= 30; customer++) {
    if (customer === 21 && trigger !== "Replay") throw new Error("customer 21 was declined");
    await checkpoint(customer);
  }
  progress(`billed ${resumeFrom + 1} to 30`);
}

export const tellDate = (context) => tell(context, context.date);

export async function failsUntilReplayed(context) {
  if ((await tellDate(context)).length === 1) throw new Error("the warehouse is down");
}
