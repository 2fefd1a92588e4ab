// The one handler of every contender. Its output is the ledger by which they are all judged.
import { setTimeout as sleep } from "node:timers/promises";

const GOLDEN_RATIO = (1 + Math.sqrt(5)) / 2;

export const say = (msg, fields) => console.log(JSON.stringify({ msg, time: new Date(), ...fields }));

/** With `upToMs`, each job has a duration of its own, the same for every contender. They are spread evenly. */
export function durationOf(job, { ms = 0, upToMs = ms }) {
  const number = Number(job.split("-")[1] ?? 0);
  return Math.round(ms + (upToMs - ms) * ((number * GOLDEN_RATIO) % 1));
}

export async function work({ jobName: job, scheduledAt, args, progress }) {
  const task = args.byMinute?.[scheduledAt.getUTCMinutes()] ?? args;
  say("began", { job, scheduledAt });
  if (task.reports) await progress("half done");
  if (task.ms) await sleep(durationOf(job, task));
  say("returned", { job, scheduledAt });
}
