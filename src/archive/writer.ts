import type { PoolClient } from "pg";
import type { Logger } from "pino";
import type { DurableListener, RunChange } from "../controller/ports.js";
import { errorLine } from "../lib/error-text.js";
import { homeOf } from "../api/names.js";
import { isDone } from "../api/scheduled-job.js";
import { HOUR } from "../schedule/duration.js";
import { Database } from "./database.js";
import { migrate, NAMESPACES } from "./schema.js";

const BATCH_ROWS = 500;
const PRUNE_ROWS = 5000;

const INSERT = `
  insert into scheduledjobs_runs
    (namespace, scheduler, job, job_uid, run_id, trigger, status, scheduled_at, through, finished_at, duration_ms, handler, args, record)
  select ns, $1, job, uid, record->>'id', record->>'trigger', record->>'status', (record->>'scheduledAt')::timestamptz,
    (record->>'through')::timestamptz, (record->>'finishedAt')::timestamptz, (record->>'durationMs')::bigint, handler, args, record
  from jsonb_to_recordset($2) as given (ns text, job text, uid text, handler text, args jsonb, record jsonb)
  on conflict do nothing`;

/**
 * A summary can include runs that already have rows, if a crash came between writing them and noting that in status.
 * Those rows are deleted, so that no run is counted twice.
 */
const DELETE_SUMMARISED = `
  delete from scheduledjobs_runs as stored using jsonb_to_recordset($1) as given (ns text, job text, uid text, record jsonb)
  where namespace = ns and stored.job = given.job and job_uid = uid
    and status = given.record->>'status' and trigger = given.record->>'trigger'
    and scheduled_at between (given.record->>'scheduledAt')::timestamptz and (given.record->>'through')::timestamptz
    and finished_at between (given.record->>'foldedSince')::timestamptz and (given.record->>'finishedAt')::timestamptz`;

const IS_REPAIR = `trigger in ('Replay', 'Backfill') and (status = 'Succeeded' or record->>'reason' = 'Declined')`;

/** The repairs of the occurrences from `first` to `last` that ended after the row `stored`, up to the run `given`. */
const repairsOf = (first: string, last: string): string => `
  from scheduledjobs_runs where namespace = stored.namespace and job = stored.job and ${IS_REPAIR}
    and scheduled_at between ${first} and ${last}
    and finished_at between stored.finished_at and (given.record->>'finishedAt')::timestamptz`;

/** The first test spares the count until the range's last occurrence has run, which a catch-up leaves to its end. */
const IS_WHOLLY_REPAIRED = `
  case when exists (select ${repairsOf("stored.through", "stored.through")})
    then (select count(distinct scheduled_at) ${repairsOf("stored.scheduled_at", "stored.through")})
      >= (stored.record->>'count')::int
    else false end`;

/** As a delete and an insert, since an account that the docs describe may not update. */
const markRepaired = (isRepaired: string): string => `
  with repaired as (
    delete from scheduledjobs_runs as stored
    using (select *, (record->>'scheduledAt')::timestamptz as occurrence
      from jsonb_to_recordset($1) as (ns text, job text, record jsonb)) as given
    where stored.namespace = ns and stored.job = given.job and stored.status <> 'Succeeded'
      and stored.run_id <> given.record->>'id' and not stored.record ? 'repairedBy'
      and stored.finished_at <= (given.record->>'finishedAt')::timestamptz and ${isRepaired}
    returning stored as whole, stored.record || jsonb_build_object('repairedBy', given.record->>'id') as record)
  insert into scheduledjobs_runs
  select marked.* from repaired, jsonb_populate_record(whole, jsonb_build_object('record', record)) as marked`;

const MARK_RUNS = markRepaired("scheduled_at = occurrence and coalesce(through, scheduled_at) = scheduled_at");
/** A summary is left out, since its runs need not be consecutive. */
const MARK_RANGES = markRepaired(`
  through > scheduled_at and occurrence between scheduled_at and through and not stored.record ? 'foldedSince'
  and ${IS_WHOLLY_REPAIRED}`);

const PRUNE = `
  delete from scheduledjobs_runs where ctid = any (array(
    select ctid from scheduledjobs_runs
    where namespace = $1 and scheduler = $2 and finished_at < now() - $3 * interval '1 millisecond' limit ${PRUNE_ROWS}))`;

/** The scheduler whose runs are written, and whose old rows are pruned. */
export interface ArchiveOwner {
  namespace: string;
  scheduler: string;
  /** Keeps every run under `namespace`, whichever namespace its job is in. */
  overridesNamespace?: boolean;
}

interface Waiting {
  change: RunChange;
  resolve(): void;
  reject(error: unknown): void;
}

/** Keeps every run that ends. All that comes while one insert is under way goes into the next. */
export class ArchiveWriter implements DurableListener {
  readonly name = "archive";
  private readonly database: Database;
  private readonly waiting: Waiting[] = [];
  private readonly pruning: NodeJS.Timeout;
  private migrated: Promise<void> | undefined;
  private isWriting = false;

  constructor(
    url: string,
    private readonly owner: ArchiveOwner & { retentionMs: number },
    private readonly log: Logger,
  ) {
    this.database = new Database(url, { writes: true });
    // Also at once, so that the table exists, and a wrong URL shows, before the first run ends.
    void this.prune();
    this.pruning = setInterval(() => void this.prune(), HOUR).unref();
  }

  deliver(change: RunChange): Promise<void> {
    return new Promise((resolve, reject) => {
      this.waiting.push({ change, resolve, reject });
      if (!this.isWriting) void this.writeAll();
    });
  }

  /** It does not wait for a database that is silent. */
  close(): Promise<void> {
    clearInterval(this.pruning);
    this.database.close().catch(() => {});
    return Promise.resolve();
  }

  private async writeAll(): Promise<void> {
    this.isWriting = true;
    while (this.waiting.length > 0) {
      const batch = this.waiting.splice(0, BATCH_ROWS);
      try {
        await this.ready();
        await this.database.transaction((client) =>
          this.write(
            client,
            batch.map(({ change }) => change),
          ),
        );
        for (const each of batch) each.resolve();
      } catch (error) {
        // The table may be gone, as after a restore.
        this.migrated = undefined;
        // Reject the waiting changes too. Each is still in its job's outbox, and will be delivered again.
        for (const each of [...batch, ...this.waiting.splice(0)]) each.reject(error);
      }
    }
    this.isWriting = false;
  }

  private async write(client: PoolClient, changes: RunChange[]): Promise<void> {
    const { namespace, scheduler, overridesNamespace } = this.owner;
    const rowsOf = (some: RunChange[]): string =>
      toJsonb(some.map((change) => toRow(change, overridesNamespace ? namespace : change.job.metadata.namespace)));
    const summaries = changes.filter(({ run }) => run.foldedSince);
    const repairs = changes.filter(({ run }) => isDone(run) && ["Replay", "Backfill"].includes(run.trigger));
    if (summaries.length > 0) await client.query(DELETE_SUMMARISED, [rowsOf(summaries)]);
    await client.query(INSERT, [scheduler, rowsOf(changes)]);
    for (const mark of repairs.length > 0 ? [MARK_RUNS, MARK_RANGES] : []) await client.query(mark, [rowsOf(repairs)]);
  }

  private async prune(): Promise<void> {
    const { namespace, scheduler, retentionMs } = this.owner;
    try {
      await this.ready();
      const served = homeOf(scheduler)
        ? (await this.database.query<{ namespace: string }>(NAMESPACES, [])).rows
        : [{ namespace }];
      for (const each of served)
        while ((await this.database.query(PRUNE, [each.namespace, scheduler, retentionMs])).rowCount === PRUNE_ROWS);
    } catch (error) {
      this.migrated = undefined;
      if (!this.database.isClosed)
        this.log.warn(
          { error: errorLine(error) },
          "the archive cannot be used; jobs go on, and their runs wait in status",
        );
    }
  }

  private ready(): Promise<void> {
    return (this.migrated ??= this.database.transaction(migrate));
  }
}

function toRow({ job: { metadata }, run, spec }: RunChange, namespace: string): object {
  return {
    ns: namespace,
    job: metadata.name,
    uid: metadata.uid,
    handler: spec?.handler,
    args: spec && { ...spec.args, ...run.args },
    record: run,
  };
}

/** jsonb refuses a NUL and half a surrogate pair, and one such row would hold up its whole batch for good. */
function toJsonb(value: unknown): string {
  return JSON.stringify(value).replace(/\\(u0000|ud[89a-f]..|.)/g, (all, escape: string) =>
    escape.length > 1 ? "\uFFFD" : all,
  );
}
