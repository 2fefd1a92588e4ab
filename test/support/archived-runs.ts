import { ArchiveWriter } from "../../src/archive/writer.js";

const MINUTE = 60_000;

/** A run each minute for each job, on a day three months ago, which it gives. The first job's at 03:15 UTC failed. */
export async function fillArchive({ url }, namespace: string, scheduler: string, jobs: string[]): Promise<string> {
  const day = new Date(Date.now() - 91 * 1440 * MINUTE).toISOString().slice(0, 10);
  const writer = new ArchiveWriter(url, { namespace, scheduler, retentionMs: 1e13 }, console);
  function deliver(name: string, minute: number) {
    const at = new Date(Date.parse(day) + minute * MINUTE).toISOString().replace(".000", "");
    const id = `${name}-${at.replace(/[-:Z]/g, "").toLowerCase()}`;
    const outcome = name === jobs[0] && minute === 195 ? { status: "Failed", error: "the ledger is locked" } : {};
    const run = {
      id,
      trigger: "Schedule",
      status: "Succeeded",
      scheduledAt: at,
      finishedAt: at,
      durationMs: 40,
      ...outcome,
    };
    return writer.deliver({ job: { metadata: { namespace, name, uid: name } }, run, spec: { handler: "./jobs.js" } });
  }
  await Promise.all(jobs.flatMap((name) => Array.from({ length: 1440 }, (_, minute) => deliver(name, minute))));
  await writer.close();
  return day;
}
