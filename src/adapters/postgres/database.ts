// The archive's connection and schema. docs/archive.md describes the table for people who query it.
import { Pool, type PoolClient } from "pg";
import { ARCHIVE_VARIABLE } from "../../resource/names.js";

/** Under the time after which the engine tries a listener again. */
const TIMEOUT_MS = 6000;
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

export function openPool(url: string): Pool {
  if (!/^(postgres(ql)?|socket):/.test(url.trim())) {
    throw new Error(`${ARCHIVE_VARIABLE} is not a PostgreSQL URL such as postgres://user:password@host/database.`);
  }
  const pool = new Pool({
    // A Secret that was made from a file ends in a line break.
    connectionString: url.trim(),
    ...{ max: 2, allowExitOnIdle: true, application_name: "scheduledjobs" },
    ...{ connectionTimeoutMillis: TIMEOUT_MS, query_timeout: TIMEOUT_MS },
  });
  // An idle connection that breaks is simply replaced.
  return pool.on("error", () => {}).on("connect", (client) => client.on("error", () => {}));
}

/** Safe for replicas that start together. An account that may not create tables can use a schema that is up to date. */
export async function migrate(pool: Pool): Promise<void> {
  const client = await pool.connect();
  let isSound = false;
  try {
    await client.query("begin isolation level read committed");
    await client.query("select pg_advisory_xact_lock($1)", [MIGRATION_LOCK]);
    const done = await versionOf(client);
    if (done === 0)
      await client.query("create table if not exists scheduledjobs_migrations (version integer primary key)");
    for (const [index, migration] of MIGRATIONS.slice(done).entries()) {
      await client.query(migration);
      await client.query("insert into scheduledjobs_migrations values ($1)", [done + index + 1]);
    }
    await client.query("commit");
    isSound = true;
  } finally {
    client.release(!isSound);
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
