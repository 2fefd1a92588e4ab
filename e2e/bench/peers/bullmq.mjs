// One BullMQ replica. Its arguments are Redis's port, its own number, and a file of schedules to add.
import { readFileSync } from "node:fs";
import { Queue, Worker } from "bullmq";
import { say, work } from "./handler.mjs";

const [port, , file] = process.argv.slice(2);
const connection = { host: "127.0.0.1", port: Number(port) };

const queue = new Queue("jobs", { connection });
for (const { name, cron, everySeconds, args } of file ? JSON.parse(readFileSync(file, "utf8")) : []) {
  const pattern = cron ?? `*/${everySeconds} * * * * *`;
  await queue.upsertJobScheduler(name, { pattern, tz: "UTC" }, { name, data: args, opts: { attempts: 3 } });
}

const run = (job) =>
  work({
    jobName: job.name,
    scheduledAt: new Date(job.opts.prevMillis),
    args: job.data,
    progress: (text) => job.updateProgress(text),
  });
// Two replicas make 100, which is this product's limit for a group.
await new Worker("jobs", run, { connection, concurrency: 50 }).waitUntilReady();
say("started");
