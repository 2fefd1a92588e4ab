// An app with any number of daily jobs, written as YAML, as code and as CronJobs.
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { DateTime } from "luxon";
import { stringify } from "yaml";
import { toManifest } from "../../../src/api/scheduled-job.js";

export const CLI = resolve("dist/cli/main.js");
const ZONES = Intl.supportedValuesOf("timeZone");

export const HANDLERS = `
export function digest({ args, log }) {
  log.info({ tenant: args.tenant }, "sent the digest");
}
export function broken() {
  throw new Error("the CRM is down");
}`;

export type App = ReturnType<typeof writeApp>;

export function writeApp(count: number) {
  const dir = mkdtempSync(join(tmpdir(), "scheduledjobs-bench-"));
  const write = (file: string, text: string) => writeFileSync(join(dir, file), text);
  const jobs = Array.from({ length: count }, (_, tenant) => ({ name: `digest-${tenant}`, tenant, ...timeOf(tenant) }));
  const manifests = jobs.map(({ name, tenant, cron, timezone }) =>
    toManifest(name, { cron, timezone, handler: "./jobs.js#digest", args: { tenant } }),
  );

  mkdirSync(join(dir, "node_modules"));
  symlinkSync(resolve("."), join(dir, "node_modules/scheduledjobs"));
  write("package.json", '{"type":"module"}');
  write("jobs.js", HANDLERS);
  write("jobs.yaml", toYaml(manifests));
  write("cronjobs.yaml", toYaml(jobs.map(cronJobOf)));
  write(
    "schedule.js",
    `import { defineSchedule } from "scheduledjobs";
    import { digest } from "./jobs.js";
    export default defineSchedule((schedule) => {
      for (const { name, tenant, cron, timezone } of ${JSON.stringify(jobs)})
        schedule.call(digest).name(name).cron(cron).timezone(timezone).args({ tenant });
    });`,
  );
  return { dir, write, manifests, remove: () => rmSync(dir, { recursive: true }) };
}

/** About twelve hours from now, so that no job falls due by itself during a measurement. */
function timeOf(tenant: number): { cron: string; timezone: string } {
  const timezone = ZONES[tenant % ZONES.length]!;
  return { cron: `${tenant % 60} ${(DateTime.now().setZone(timezone).hour + 12) % 24} * * *`, timezone };
}

export function cronJobOf({ name, cron }: { name: string; cron: string }): object {
  const pod = { restartPolicy: "Never", containers: [{ name: "main", image: "busybox", command: ["true"] }] };
  const spec = { schedule: cron, jobTemplate: { spec: { template: { spec: pod } } } };
  return { apiVersion: "batch/v1", kind: "CronJob", metadata: { name }, spec };
}

const toYaml = (documents: object[]): string => documents.map((each) => stringify(each)).join("---\n");
