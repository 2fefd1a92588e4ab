// The one handler of every contender. Its output is the ledger by which they are all judged.
import { setTimeout as sleep } from "node:timers/promises";

export const say = (msg, fields) => console.log(JSON.stringify({ msg, time: new Date(), ...fields }));

export async function work({ jobName: job, scheduledAt, args, progress }) {
  const { ms, reports } = args.byMinute?.[scheduledAt.getUTCMinutes()] ?? args;
  say("began", { job, scheduledAt });
  if (reports) await progress("half done");
  if (ms) await sleep(ms);
  say("returned", { job, scheduledAt });
}
