// One BullMQ replica. Its arguments are Redis's port, its own number, and a file of schedules to add.
import { readFileSync } from "node:fs";
import { Queue, Worker } from "bullmq";
import { say, work } from "./handler.mjs";

const [port, , file] = process.argv.slice(2);
const connection = { host: "127.0.0.1", port: Number(port) };

const queue = new Queue("jobs", { connection });
for (const { name, cron, everySeconds, ms } of file ? JSON.parse(readFileSync(file, "utf8")) : []) {
  const pattern = cron ?? `*/${everySeconds} * * * * *`;
  await queue.upsertJobScheduler(name, { pattern, tz: "UTC" }, { name, data: { ms }, opts: { attempts: 3 } });
}

const run = ({ name, data, opts }) => work({ jobName: name, scheduledAt: new Date(opts.prevMillis), args: data });
await new Worker("jobs", run, { connection, concurrency: 100 }).waitUntilReady();
say("started");
