// The same schedules and handler on BullMQ, DBOS and this product, each as two replicas.
import { setTimeout as sleep } from "node:timers/promises";
import { report, spread, until, type Bench } from "./bench.js";
import { contenders, type Contender, type Schedule } from "./contenders.js";
import { delayOf, type LogLine, type Scheduler } from "./scheduler.js";

export const MINUTE = 60_000;

interface Trial {
  replicas: Scheduler[];
  /** The lines of all replicas that there have been, oldest first. */
  ledger(message: string): LogLine[];
  restart(replica: number): Promise<void>;
}

export async function measure(
  contender: Contender,
  what: string,
  schedules: Schedule[],
  judge: (trial: Trial) => Promise<string>,
): Promise<void> {
  const { start, close } = await contender.open();
  const [all, replicas]: Scheduler[][] = [[], []];
  const launch = async (replica: number, added?: Schedule[]) =>
    void all.push((replicas[replica] = await start(replica, added)));
  try {
    await launch(0, schedules);
    await launch(1);
    const ledger: Trial["ledger"] = (message) =>
      all.flatMap((each) => each.logged(message)).sort((a, b) => a.time - b.time);
    report(`${what}: ${contender.name}`, await judge({ replicas, ledger, restart: launch }));
  } finally {
    await Promise.all(all.map((each) => each.stop("SIGKILL")));
    await close();
  }
}

/** A daily cron expression for the first whole minute that is this far off. */
export function dueIn(leastMs: number): { cron: string; dueAt: number } {
  const due = new Date(Math.ceil((Date.now() + leastMs) / MINUTE) * MINUTE);
  return { cron: `${due.getUTCMinutes()} ${due.getUTCHours()} * * *`, dueAt: due.getTime() };
}

export async function singleRuns(bench: Bench): Promise<void> {
  const all = await contenders(bench);
  for (const contender of all) {
    await measure(contender, "A lone start", [{ name: "tick", everySeconds: 1, args: {} }], async ({ ledger }) => {
      await until(() => ledger("began").length >= 35);
      return spread(ledger("began").slice(5, 35).map(delayOf));
    });
  }

  // Neither of these weighs on the machine, so the contenders go at once.
  const slow = async ({ ledger }: Trial): Promise<string> => {
    await until(() => ledger("began")[0]);
    await sleep(29_000);
    const [starts, ends] = [ledger("began"), ledger("returned")];
    const going = starts.map(({ time }, index) => index + 1 - ends.filter((end) => end.time <= time).length);
    return `${starts.length} runs in 30 s, at most ${Math.max(...going)} at once`;
  };
  await Promise.all(
    all.map((each) =>
      measure(each, "A 5 s run every 2 s", [{ name: "slow", everySeconds: 2, args: { ms: 5000 } }], slow),
    ),
  );

  const killed = async ({ ledger, replicas, restart }: Trial): Promise<string> => {
    await until(() => ledger("began")[0]);
    await sleep(1000);
    const victim = replicas.findIndex((each) => each.logged("began").length > 0);
    const killedAt = Date.now();
    await replicas[victim]!.stop("SIGKILL");
    await restart(victim);
    return `${(await until(() => ledger("began")[1])).time - killedAt} ms`;
  };
  const daily = [{ name: "long", cron: dueIn(25_000).cron, args: { ms: 10 * MINUTE } }];
  await Promise.all(all.map((each) => measure(each, "A run that kill -9 ended begins again", daily, killed)));
}

export async function downtime(bench: Bench): Promise<void> {
  const judge = async ({ ledger, replicas, restart }: Trial): Promise<string> => {
    const first = await until(() => ledger("returned")[0]);
    await sleep(2000);
    await Promise.all(replicas.map((each) => each.stop("SIGKILL")));
    await sleep(first.scheduledAt + 10 * MINUTE + 15_000 - Date.now());
    await restart(0);
    await restart(1);
    await sleep(first.scheduledAt + 11 * MINUTE - 2000 - Date.now());
    const minutes = ledger("began")
      .slice(1)
      .map(({ scheduledAt }) => (scheduledAt - first.scheduledAt) / MINUTE);
    return `of 10 occurrences, it ran ${minutes.map((minute) => `number ${minute}`).join(", ") || "none"}`;
  };
  const schedules = [{ name: "minutely", cron: "* * * * *", args: {} }];
  await Promise.all(
    (await contenders(bench)).map((each) => measure(each, "After ten minutes of downtime", schedules, judge)),
  );
}
