// The archive's table. docs/reference/archive.md describes it for people who query it.
import type { PoolClient } from "pg";

/** Any number that other users of the database are unlikely to lock. */
const MIGRATION_LOCK = 7_350_412_901;

/** Only ever added to, and each only adds: older replicas go on writing during a rollout. */
const MIGRATIONS = [
  `create table scheduledjobs_runs (
     namespace text not null,
     job text not null,
     run_id text not null,
     job_uid text not null,
     scheduler text not null,
     trigger text not null,
     status text not null,
     scheduled_at timestamptz not null,
     through timestamptz,
     finished_at timestamptz not null,
     duration_ms bigint,
     handler text,
     args jsonb,
     record jsonb not null,
     primary key (namespace, job, run_id, job_uid, status)
   );
   create index on scheduledjobs_runs (namespace, job, scheduled_at);
   create index on scheduledjobs_runs (namespace, finished_at);
   create index on scheduledjobs_runs (namespace, job, through) where through > scheduled_at`,
];

/** Finds the namespaces, from one to the next by the index, where "distinct" would read every row. */
export const NAMESPACES = `
  with recursive found (namespace) as (
    select min(namespace) from scheduledjobs_runs
    union all
    select (select min(namespace) from scheduledjobs_runs where namespace > found.namespace) from found where namespace is not null)
  select namespace from found where namespace is not null`;

/**
 * Call within a transaction. Safe for replicas that start together. An account that may not create tables can use a
 * schema that is up to date.
 */
export async function migrate(client: PoolClient): Promise<void> {
  await client.query("select pg_advisory_xact_lock($1)", [MIGRATION_LOCK]);
  const done = await versionOf(client);
  if (done === 0)
    await client.query("create table if not exists scheduledjobs_migrations (version integer primary key)");
  for (const [index, migration] of MIGRATIONS.slice(done).entries()) {
    await client.query(migration);
    await client.query("insert into scheduledjobs_migrations values ($1)", [done + index + 1]);
  }
}

async function versionOf(client: PoolClient): Promise<number> {
  const exists = await client.query(
    "select from pg_tables where tablename = 'scheduledjobs_migrations' and schemaname = any (current_schemas(false))",
  );
  if (exists.rowCount === 0) return 0;
  const { rows } = await client.query<{ version: number | null }>(
    "select max(version) as version from scheduledjobs_migrations",
  );
  return rows[0]?.version ?? 0;
}
