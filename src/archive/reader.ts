import { errorLine } from "../lib/error-text.js";
import { DEV_ARCHIVE_NAMESPACE } from "../api/names.js";
import type { Run, RunStatus } from "../api/scheduled-job.js";
import { Database } from "./database.js";
import type { Place } from "./order.js";
import { NAMESPACES } from "./schema.js";

export interface ArchivedRun {
  namespace: string;
  job: string;
  run: Run;
  handler: string | undefined;
  /** The handler's arguments: those of the spec, overridden by those of the request. */
  args: Record<string, unknown> | undefined;
}

interface RunSearch {
  /** One or several. The empty name stands for all of a cluster's, which leaves out the runs of `dev`. */
  namespace: string | string[];
  jobs?: string[];
  /** Each must be in the run's id, error, summary, requester or arguments, in any case. */
  words?: string[];
  runId?: string;
  /** Runs that were due in this period, or ended in it. */
  from?: number;
  to?: number;
  status?: RunStatus[];
}

export interface RunQuery extends RunSearch {
  /** Only the runs that come after this place. */
  after?: Place;
  limit: number;
}

/** Makes a value a parameter of the query, and gives its placeholder. */
type Bind = (value: unknown) => string;

/** One day of a job. */
export interface DaySummary {
  day: string;
  counts: Partial<Record<RunStatus, number>>;
  /** Of the runs that succeeded or failed. */
  medianMs: number | null;
  longestMs: number | null;
}

const UNDEFINED_TABLE = "42P01";
const SEARCHED = `concat_ws(' ', run_id, record->>'error', record->>'summary', record->>'requestedBy', record->>'onBehalfOf', args::text)`;
const NAME = `(namespace || '/' || run_id) collate "C"`;

export class ArchiveReader {
  private readonly database: Database;

  /** With `scheduler`, it knows nothing of any other's runs. */
  constructor(
    url: string,
    private readonly scheduler?: string,
  ) {
    this.database = new Database(url, { writes: false });
  }

  /** Newest first. */
  async runs({ after, limit, ...search }: RunQuery): Promise<ArchivedRun[]> {
    const values: unknown[] = [];
    const bind: Bind = (value) => `$${values.push(value)}`;
    const conditions = this.conditionsOf(search, bind);
    if (after) {
      const time = bind(new Date(after.scheduledAt));
      conditions.push(`scheduled_at <= ${time} and (scheduled_at < ${time} or ${NAME} > ${bind(after.name)})`);
    }
    // With a period, the sum keeps the planner from walking the job's whole index in order, in the hope of an early end.
    const order = (search.from ?? search.to) === undefined ? "scheduled_at" : "scheduled_at + interval '0'";
    const rows = await this.query<ArchivedRun>(
      `select namespace, job, record as run, handler, args from scheduledjobs_runs
       where ${conditions.join(" and ")}
       order by ${order} desc, ${NAME} limit ${bind(limit)}`,
      values,
    );
    return rows.map((row) => ({ ...row, handler: row.handler ?? undefined, args: row.args ?? undefined }));
  }

  /** How many occurrences have each status. `except` has the names of runs to leave out, as in a `Place`. */
  async totals({ except, ...search }: RunSearch & { except: string[] }): Promise<Partial<Record<RunStatus, number>>> {
    const values: unknown[] = [];
    const bind: Bind = (value) => `$${values.push(value)}`;
    const rows = await this.query<{ status: RunStatus; count: number }>(
      `select status, sum(coalesce((record->>'count')::int, 1))::float as count from scheduledjobs_runs
       where ${this.conditionsOf(search, bind).join(" and ")}
         and not exists (select from unnest(${bind(except)}::text[]) as name where name = ${NAME})
       group by status`,
      values,
    );
    return Object.fromEntries(rows.map(({ status, count }) => [status, count]));
  }

  days(namespace: string, job: string, from: number, timezone: string): Promise<DaySummary[]> {
    const count = (status: RunStatus): string =>
      `'${status}', sum(coalesce((record->>'count')::int, 1)) filter (where status = '${status}')`;
    const counts = (["Succeeded", "Failed", "Cancelled", "Skipped", "Missed"] as const).map(count).join(", ");
    const timed = "filter (where status in ('Succeeded', 'Failed'))";
    return this.query<DaySummary>(
      `select to_char(scheduled_at at time zone $4, 'YYYY-MM-DD') as day, jsonb_strip_nulls(jsonb_build_object(${counts})) as counts,
         (percentile_disc(0.5) within group (order by duration_ms) ${timed})::float as "medianMs", (max(duration_ms) ${timed})::float as "longestMs"
       from scheduledjobs_runs where namespace = $1 and job = $2 and scheduled_at >= $3 and scheduler = coalesce($5, scheduler)
       group by 1 order by 1`,
      [namespace, job, new Date(from), timezone, this.scheduler],
    );
  }

  async namespaces(): Promise<string[]> {
    const rows = await this.query<{ namespace: string }>(NAMESPACES, []);
    return rows.map(({ namespace }) => namespace).filter((namespace) => namespace !== DEV_ARCHIVE_NAMESPACE);
  }

  /** The jobs with runs whose name has that part. */
  jobs(namespaces: string[], part: string): Promise<{ namespace: string; name: string }[]> {
    return this.query(
      `select distinct namespace, job as name from scheduledjobs_runs
       where namespace = any ($1) and strpos(job, lower($2)) > 0 and scheduler = coalesce($3, scheduler) order by 1, 2`,
      [namespaces, part, this.scheduler],
    );
  }

  close(): Promise<void> {
    return this.database.close();
  }

  private conditionsOf({ namespace, jobs, words = [], runId, from, to, status }: RunSearch, bind: Bind): string[] {
    const isAmong = (column: string, names: string[]): string =>
      names.length === 1 ? `${column} = ${bind(names[0])}` : `${column} = any (${bind(names)})`;
    const conditions = [
      namespace ? isAmong("namespace", [namespace].flat()) : `namespace <> ${bind(DEV_ARCHIVE_NAMESPACE)}`,
      jobs && isAmong("job", jobs),
      this.scheduler && `scheduler = ${bind(this.scheduler)}`,
      ...words.map((word) => `strpos(lower(${SEARCHED}), lower(${bind(word)})) > 0`),
      runId !== undefined && `run_id = ${bind(runId)}`,
      status && `status = any (${bind(status)})`,
    ];
    if ((from ?? to) !== undefined) {
      const [low, high] = [new Date(from ?? 0), to === undefined ? "infinity" : new Date(to)].map(bind);
      const range = `through > scheduled_at and through >= ${low} and scheduled_at <= ${high}`;
      conditions.push(
        `(scheduled_at between ${low} and ${high} or finished_at between ${low} and ${high} or (${range}))`,
      );
    }
    return conditions.flatMap((condition) => condition || []);
  }

  private async query<Row extends object>(text: string, values: unknown[]): Promise<Row[]> {
    try {
      return (await this.database.query<Row>(text, values)).rows;
    } catch (cause) {
      const isNew = (cause as { code?: string }).code === UNDEFINED_TABLE;
      throw new Error(
        `The archive cannot be read: ${isNew ? "no scheduler has used this database yet." : errorLine(cause)}`,
        { cause },
      );
    }
  }
}
