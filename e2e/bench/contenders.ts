// This product and its peers behind one interface, each with a store of its own.
import { cpSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { startPostgres } from "../../test/support/postgres.js";
import { startRedis } from "../../test/support/redis.js";
import { openBench, until, type Bench } from "./bench.js";
import { forEach } from "./due-together.js";
import { Scheduler, untilWritesEnd } from "./scheduler.js";

const SOURCE = "e2e/bench/peers";
const INSTALLED = resolve("node_modules/.cache/bench-peers");

/** How long the handler takes, at least and at most, and whether it reports progress. */
export type Work = { ms?: number; upToMs?: number; reports?: boolean };

/** A cron expression in UTC or a period, and what the handler does: always, or by the minute of its occurrence. */
export type Schedule = { name: string; args: Work & { byMinute?: Record<string, Work> } } & (
  { cron: string } | { everySeconds: number }
);

export interface Contender {
  name: string;
  /** How long it needs to take in each schedule, with room to spare. */
  setUpMs: number;
  /** Likewise for one write to a job, if it has to make those between two bursts. */
  writeMs?: number;
  /** Resolves once the runs that have ended are on record. */
  untilRecorded?(replicas: Scheduler[]): Promise<unknown>;
  open(): Promise<{
    /** Resolves once that replica works, and has added the schedules. */
    start(replica: number, schedules?: Schedule[]): Promise<Scheduler>;
    close(): Promise<unknown>;
  }>;
}

const ours: Contender = {
  name: "scheduledjobs",
  setUpMs: 80,
  writeMs: 36,
  untilRecorded: untilWritesEnd,
  async open() {
    const bench = await openBench();
    return {
      async start(_replica, schedules = []) {
        const scheduler = await bench.startScheduler(["--app", SOURCE]);
        await forEach(schedules, ({ name, args, ...when }) =>
          bench.createJob(name, {
            ...("cron" in when ? when : { interval: when.everySeconds }),
            handler: "./handler.mjs#work",
            args,
          }),
        );
        const last = schedules.at(-1)?.name;
        if (last) await bench.untilSeen(last);
        return scheduler;
      },
      close: () => bench.deleteNamespace().then(() => until(bench.isNamespaceGone, 1000)),
    };
  },
};

function peer(
  name: string,
  setUpMs: number,
  startStore: () => Promise<{ address: string; close(): Promise<unknown> }>,
): Contender {
  async function open() {
    const { address, close } = await startStore();
    async function start(replica: number, schedules?: Schedule[]): Promise<Scheduler> {
      const file = join(INSTALLED, `${name}.json`);
      if (schedules) writeFileSync(file, JSON.stringify(schedules));
      const process = new Scheduler([
        "--no-deprecation",
        join(INSTALLED, `${name.toLowerCase()}.mjs`),
        address,
        String(replica),
        ...(schedules ? [file] : []),
      ]);
      await until(() => {
        if (process.hasEnded) throw new Error(`${name} did not start.`);
        return process.logged("started")[0];
      });
      return process;
    }
    return { start, close };
  }
  return { name, setUpMs, open };
}

export async function contenders({ cluster }: Bench): Promise<Contender[]> {
  cpSync(SOURCE, INSTALLED, { recursive: true });
  await cluster.outside(["npm", "install", "--prefix", INSTALLED, "--prefer-offline"]);
  return [
    peer("BullMQ", 5, () => startRedis().then(({ port, close }) => ({ address: String(port), close }))),
    peer("DBOS", 10, () => startPostgres({ fsync: "on" }).then(({ url, close }) => ({ address: url, close }))),
    ours,
  ];
}
