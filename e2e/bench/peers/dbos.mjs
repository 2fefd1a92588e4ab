// One DBOS replica. Its arguments are PostgreSQL's URL, its own number, and a file of schedules to add.
import { readFileSync } from "node:fs";
import { DBOS } from "@dbos-inc/dbos-sdk";
import { say, work } from "./handler.mjs";

const [systemDatabaseUrl, replica, file] = process.argv.slice(2);
const run = (scheduledAt, { name, args }) => work({ jobName: name, scheduledAt, args });
const workflowFn = DBOS.registerWorkflow(run, { name: "work" });

// A replica that comes back under its old ID recovers its own runs, as in a StatefulSet.
DBOS.setConfig({
  name: "bench",
  systemDatabaseUrl,
  executorID: replica,
  logLevel: "error",
  schedulerPollingIntervalMs: 5000,
});
await DBOS.launch();

const schedules = (file ? JSON.parse(readFileSync(file, "utf8")) : []).map(({ name, cron, everySeconds, args }) => ({
  scheduleName: name,
  workflowFn,
  context: { name, args },
  schedule: cron ?? `*/${everySeconds} * * * * *`,
  cronTimezone: "UTC",
}));
if (schedules.length > 0) await DBOS.applySchedules(schedules);
say("started");
