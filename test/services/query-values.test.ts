// The errors of real database libraries, against a real PostgreSQL, must not show the values of a query.
import { inspect } from "node:util";
import { sql } from "drizzle-orm";
import { drizzle } from "drizzle-orm/node-postgres";
import { integer, pgTable, text } from "drizzle-orm/pg-core";
import createKnex from "knex";
import { Kysely, PostgresDialect } from "kysely";
import { Pool } from "pg";
import { DataTypes, Sequelize } from "sequelize";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { errorLine, stackOf, statusLine } from "../../src/lib/error-text.js";
import { mask } from "../../src/lib/masking.js";
import { startPostgres } from "../support/postgres.js";
import { runOnce } from "../support/run-once.js";

const MARK = "hush";
const VALUES = {
  "one line": `${MARK}1`,
  "many lines and quotes": `${MARK}1"\n${MARK}2').\n\n${MARK}3 - it's\\`,
  "a stack": `Error: ${MARK}1\n    at run (/app/jobs.js:1:1)\n    at main (/app/main.js:2:2),${MARK}2`,
};
const accounts = pgTable("accounts", { note: text(), visits: integer(), refresh_token: text() });

let postgres, pool, db, knex, kysely, sequelize, Account;
beforeAll(async () => {
  postgres = await startPostgres();
  await postgres.query("create table accounts (note text unique, visits int check (visits > 0), refresh_token text)");
  await postgres.query("insert into accounts (note) select unnest($1::text[])", [Object.values(VALUES)]);
  pool = new Pool({ connectionString: postgres.url });
  db = drizzle(pool);
  knex = createKnex({ client: "pg", connection: postgres.url });
  kysely = new Kysely({ dialect: new PostgresDialect({ pool }) });
  sequelize = new Sequelize(postgres.url, { logging: false });
  const columns = { note: { type: DataTypes.TEXT, primaryKey: true }, visits: DataTypes.INTEGER };
  Account = sequelize.define("account", columns, { timestamps: false });
}, 60_000);
afterAll(async () => {
  await Promise.all([pool.end(), knex.destroy(), sequelize.close()]);
  await postgres.close();
});

const failureOf = (query) => query.then(() => expect.unreachable("The query succeeded.")).catch((error) => error);

/** Logs an error in each usual way, and then throws it. */
function report(err) {
  return runOnce(({ log }) => {
    log.error(err);
    log.error({ err, cause: err.cause }, "failed: %s", err);
    log.error({ text: err.message, stack: err.stack });
    throw err;
  });
}

describe.each([
  ["Drizzle", (row) => db.insert(accounts).values(row)],
  ["pg", ({ note, visits }) => pool.query("insert into accounts values ($1, $2)", [note, visits])],
  ["Kysely", (row) => kysely.insertInto("accounts").values(row).execute()],
  ["Knex", (row) => knex("accounts").insert(row)],
  // MikroORM sends its queries in this way, and Knex reports those for MySQL and SQLite in this form.
  ["Knex with inlined values", (row) => knex.raw(knex("accounts").insert(row).toString())],
  ["Sequelize", (row) => Account.create(row)],
])("%s", (_, insert) => {
  describe.each(Object.entries(VALUES))("with a value of %s", (_, value) => {
    it.each([
      ["a duplicate", { note: value, visits: 1 }, /unique/i],
      ["a failed check", { note: `${value}!`, visits: 0 }, /violates check constraint/],
      ["a wrong type", { note: "a", visits: value }, /invalid input syntax for type integer/],
    ])("shows the cause of %s, and no value", async (_, row, cause) => {
      const err = await failureOf(insert(row));
      const { error, shown, all } = await report(err);
      expect(all).not.toContain(MARK);
      expect(error).toMatch(cause);
      expect(shown).toMatch(/\n +at /);

      const wrapped = new AggregateError([new Error(`sync failed: ${err.message}`, { cause: err })], "all failed");
      expect(errorLine(wrapped) + stackOf(wrapped)).not.toContain(MARK);
    });
  });
});

it("a Drizzle update whose connection drops keeps its SQL and its cause", async () => {
  const ownPool = new Pool({ connectionString: postgres.url });
  const dropsConnection = sql`pg_terminate_backend(pg_backend_pid())`;
  const update = drizzle(ownPool).update(accounts).set({ refresh_token: MARK, note: "kim@example.com" });
  const err = await failureOf(update.where(dropsConnection));
  await ownPool.end();
  const { error, all } = await report(err);
  expect(all).not.toMatch(/hush|kim@/);
  expect(error).toMatch(/"refresh_token" = \$2 .* params: \*\*\* \(error: terminating connection due to admin/);
  expect(statusLine(error)).toBe(error);
});

it("a Drizzle error shows no value when it is printed, serialised, spread or thrown inside an object", async () => {
  const err = await failureOf(db.insert(accounts).values({ note: VALUES["many lines and quotes"] }));
  for (const printed of [mask(inspect(err)), stackOf({ failure: err })]) {
    expect(printed).not.toContain(MARK);
    expect(printed).toContain("violates unique constraint");
  }
  expect(mask(JSON.stringify({ message: err.message, params: err.params }))).not.toContain(MARK);
  const { all } = await runOnce(({ log }) => log.error({ ...err }));
  expect(all).toContain("insert into");
  expect(all).not.toContain(MARK);
});

it.each([
  ["int", "98765432109876", /out of range/],
  ["date", "9876-54-32", /out of range/],
  ["int[]", "98765", /malformed array/],
  ["json", '{"a": x98765}', /type json/],
  ["uuid", "98765", /type uuid/],
])("PostgreSQL's complaint about a bad %s does not quote it", async (type, value, cause) => {
  const { error, all } = await report(await failureOf(pool.query(`select $1::${type}`, [value])));
  expect(error).toMatch(cause);
  expect(all).not.toContain(value.match(/9876[\d-]+/)[0]);
});

it("the SQL that Sequelize keeps on an error is logged without its inlined text", async () => {
  const { shown } = await report(await failureOf(Account.findAll({ where: { note: MARK, missing: 1 } })));
  expect(shown).toContain("= '***'");
  expect(shown).not.toContain(MARK);
});
