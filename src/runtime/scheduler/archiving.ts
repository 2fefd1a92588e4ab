import type { Logger } from "pino";
import type { DurableListener } from "../../engine/ports.js";
import { ARCHIVE_VARIABLE } from "../../resource/names.js";
import { DAY, parseDuration } from "../../time/duration.js";

const DEFAULT_RETENTION = "400d";

/** The archive's listener, if there is an archive. Without its variable, none of its code is even loaded. */
export async function startArchiving(
  owner: { namespace: string; scheduler: string },
  log: Logger,
): Promise<{ listeners: DurableListener[]; close(): Promise<void> }> {
  const url = process.env[ARCHIVE_VARIABLE];
  if (!url) return { listeners: [], close: () => Promise.resolve() };
  const retentionMs = parseDuration(process.env.SCHEDULEDJOBS_ARCHIVE_RETENTION || DEFAULT_RETENTION);
  if (retentionMs < DAY)
    throw new Error("SCHEDULEDJOBS_ARCHIVE_RETENTION is under a day. A bare number is seconds: write such as 400d.");
  const { ArchiveWriter } = await import("../../adapters/postgres/writer.js");
  const writer = new ArchiveWriter(url, { ...owner, retentionMs }, log);
  return { listeners: [writer], close: () => writer.close() };
}
