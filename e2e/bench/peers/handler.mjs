// The one handler of every contender. Its output is the ledger by which they are all judged.
import { setTimeout as sleep } from "node:timers/promises";

export const say = (msg, fields) => console.log(JSON.stringify({ msg, time: new Date(), ...fields }));

export async function work({ jobName: job, scheduledAt, args: { ms } }) {
  say("began", { job, scheduledAt });
  if (ms) await sleep(ms);
  say("returned", { job, scheduledAt });
}
