// What the page's buttons do.
import type { Clock } from "../lib/clock.js";
import { messageOf } from "../lib/error-text.js";
import { inTurns } from "../lib/in-turns.js";
import { partsSeenIn } from "../api/owed-entry.js";
import { owedBy } from "../api/owed.js";
import { decodePeriods, parseArgs } from "../api/request.js";
import { openRequests, type TakenRequest } from "../api/scheduled-job.js";
import { describeCronJobSuspension } from "../api/suspension.js";
import { findJob } from "../client/jobs.js";
import type { JobsClient } from "../client/jobs-client.js";
import { counted } from "../manifests/problem.js";
import { periodIn } from "./query.js";
import type { Action, ActionResult } from "./views.js";

/** Under the 30 s after which proxies commonly give up. */
const ANSWER_WITHIN_MS = 15_000;

/** The form's fields. `target` is the run, or for a cancel the run or request, that the person was looking at. */
export interface Call extends Partial<Record<"target" | "seen" | "args" | "reason", string>> {
  period: { from?: string; to?: string };
  /** For a dismissal: how many occurrences were shown only as a count. */
  unlisted: number;
  catchUp: boolean;
  now: number;
  force: boolean;
  resume: boolean;
  alone: boolean;
  signal: AbortSignal;
}

export function callOf(fields: URLSearchParams, signal: AbortSignal, now: number): Call {
  const [target, seen, args, reason] = ["target", "seen", "args", "reason"].map(
    (name) => fields.get(name)?.trim() || undefined,
  );
  return {
    target,
    seen,
    args,
    reason,
    period: periodIn(fields),
    unlisted: Number(fields.get("unlisted")) || 0,
    catchUp: fields.has("catchUp"),
    now,
    force: fields.has("force"),
    resume: fields.has("resume"),
    alone: fields.has("alone"),
    signal,
  };
}

type Act = (client: JobsClient, name: string, call: Call) => Promise<ActionResult>;

export const ACTIONS: Record<Exclude<Action, "replay-set">, Act> = {
  trigger: async (client, name, { args, alone, signal }) =>
    started(
      `A run of ${name}`,
      await client.trigger(name, { args: args ? parseArgs(args) : undefined, alone, signal }),
    ),
  // The page may have been drawn before a colleague, or another tab, did the same.
  async replay(client, name, { target = "", seen, resume, alone, signal }) {
    if (openRequests((await findJob(client.jobs, name)).status).some(({ retryOf }) => retryOf === target))
      throw new Error(`${target} is being replayed already.`);
    const options = { resume, alone, signal };
    const run = await (seen === "unrepaired"
      ? client.repair(name, target, options)
      : client.replay(name, target, options));
    return started(`The replay of ${target}`, run);
  },
  async "replay-failed"(client, name, { resume, alone, signal }) {
    const { total } = (await client.replayFailed(name, { resume, alone, signal })) ?? {};
    return {
      message: total ? `Replaying ${counted(total, "failure")} of ${name}.` : `${name} has nothing left to replay.`,
    };
  },
  "catch-up": async (client, name, { period, alone, signal }) =>
    describeSeries("Catching up on", name, await client.catchUp(name, { ...period, alone, signal })),
  backfill: async (client, name, { period: { from = "", to = "" }, alone, signal }) =>
    describeSeries("Backfilling", name, await client.backfill(name, { from, to, alone, signal })),
  // `seen` has the periods that were on screen, so what has become owed since stays owed.
  async dismiss(client, name, { seen = "", unlisted, now, signal }) {
    const job = await findJob(client.jobs, name);
    const entries = partsSeenIn(job, owedBy(job, now), decodePeriods(seen));
    if (entries.length === 0 && unlisted === 0) throw new Error(`${name} no longer owes that.`);
    return answered(await client.dismissSeen(name, { entries, unlisted }, { signal }));
  },
  retry: (client, name, { target = "", seen, signal }) =>
    client.retry(name, { only: target, waitEndsAt: seen, signal }).then(answered),
  cancel: (client, name, { target = "", force, signal }) =>
    client.cancel(name, { only: target, force, signal }).then(answered),
  async suspend(client, name, { reason }) {
    await client.suspend(name, { reason });
    return { message: `${name} is suspended.` };
  },
  async resume(client, name, { catchUp, signal }) {
    await client.resume(name, { catchUp, signal });
    const still = describeCronJobSuspension(await findJob(client.jobs, name));
    return { message: still ? `${name} is resumed, but ${still}.` : `${name} is resumed.` };
  },
};

/** As `replay --failed --set`. For a large set it answers early, and goes on. */
export async function replaySet(client: JobsClient, names: string[], call: Call, clock: Clock): Promise<ActionResult> {
  const { resume, signal } = call;
  const errors: string[] = [];
  let [asked, replayed] = [0, 0];
  const all = inTurns(names, async (name) => {
    await client.replayFailed(name, { resume, signal }).then(
      (request) => (replayed += request?.total ? 1 : 0),
      (error: unknown) => errors.push(`${name}: ${messageOf(error)}`),
    );
    asked++;
  });
  await new Promise<void>((resolve) => void all.then(clock.after(ANSWER_WITHIN_MS, resolve)).then(resolve));
  const rest = asked < names.length ? ` The other ${names.length - asked} are still being asked.` : "";
  const message = `Replaying the failures of ${counted(replayed, "job")}.${rest}`;
  if (errors[0]) throw new Error(`${message} For ${counted(errors.length, "job")} it failed, such as ${errors[0]}`);
  return { message };
}

function started(subject: string, run: { id: string } | undefined): ActionResult {
  return { message: `${subject} ${run ? "has started" : "is waiting its turn"}.`, runId: run?.id };
}

function describeSeries(doing: string, name: string, request: TakenRequest | undefined): ActionResult {
  const what = request?.total
    ? `${doing} ${counted(request.total, "run")} of ${name}.`
    : `${name} has nothing left to run.`;
  return { message: request?.leftOut ? `${what} ${request.message}` : what };
}

function answered({ message = "" }: { message?: string }): ActionResult {
  return { message };
}
