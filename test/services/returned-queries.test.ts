// What becomes of the queries of real libraries that a handler returns without having awaited them.
import Bluebird from "bluebird";
import { drizzle } from "drizzle-orm/node-postgres";
import { integer, pgTable } from "drizzle-orm/pg-core";
import createKnex from "knex";
import { Kysely, PostgresDialect, sql } from "kysely";
import { Pool } from "pg";
import { afterAll, beforeAll, beforeEach, expect, it } from "vitest";
import { startPostgres } from "../support/postgres.js";
import { runWithRetries } from "../support/run-with-retries.js";

const visits = pgTable("visits", { id: integer() });
let postgres, pool, db, knex, kysely;
beforeAll(async () => {
  postgres = await startPostgres();
  await postgres.query("create table visits (id int)");
  pool = new Pool({ connectionString: postgres.url });
  db = drizzle(pool);
  knex = createKnex({ client: "pg", connection: postgres.url });
  kysely = new Kysely({ dialect: new PostgresDialect({ pool }) });
}, 60_000);
beforeEach(() => postgres.query("truncate visits"));
afterAll(async () => {
  await Promise.all([pool.end(), knex.destroy()]);
  await postgres.close();
});

const withDrizzle = (id) => db.insert(visits).values({ id });
const withKnex = (id) => knex("visits").insert({ id });
const withKysely = (id) => kysely.insertInto("visits").values({ id });
const storedIds = async () => (await postgres.query("select id from visits order by id")).map(({ id }) => id);

it.each([
  ["Drizzle queries", () => [1, 2].map(withDrizzle), /Promise\.all/, []],
  ["Knex queries", async () => [1, 2].map(withKnex), /Promise\.all/, []],
  ["lists of Drizzle queries", () => [[withDrizzle(1)], [withDrizzle(2)]], /Promise\.all/, []],
  ["promises of lists of queries", () => [1, 2].map(async (id) => [withDrizzle(id)]), /Promise\.all/, []],
  ["a Bluebird promise and a query", () => [Bluebird.resolve(withKnex(1)), withDrizzle(2)], /Promise\.all/, [1]],
  ["a Kysely builder", () => withKysely(1), /\.execute\(\)/, []],
  ["Kysely's raw SQL", () => sql`insert into visits values (1)`, /\.execute\(\)/, []],
  ["Kysely builders", () => [1, 2].map(withKysely), /\.execute\(\)/, []],
  ["promises of Kysely builders", () => [1, 2].map(async (id) => withKysely(id)), /\.execute\(\)/, []],
  ["a promise and a Kysely builder", () => [withKysely(1).execute(), withKysely(2)], /\.execute\(\)/, [1]],
])("a handler that returns %s fails at once, and starts no query", async (_, handler, fix, ids) => {
  expect(await runWithRetries(handler)).toMatchObject({
    status: "Failed",
    attempts: 1,
    error: expect.stringMatching(fix),
  });
  expect(await storedIds()).toEqual(ids);
});

it.each([
  ["one Drizzle query", () => withDrizzle(1), [1]],
  ["one Knex query", () => withKnex(1), [1]],
  ["Promise.all of queries", () => Promise.all([1, 2].map(withDrizzle)), [1, 2]],
  ["executed Kysely builders", () => [1, 2].map((id) => withKysely(id).execute()), [1, 2]],
  ["a promise among queries", () => [withKysely(1).execute(), withDrizzle(2), withKnex(3)], [1, 2, 3]],
  ["Bluebird promises", () => [1, 2].map((id) => Bluebird.delay(100).then(() => withKnex(id))), [1, 2]],
  ["rows", () => db.select().from(visits), []],
  ["a database client", () => [db, kysely, pool], []],
])("a handler that returns %s succeeds, with each query run once", async (_, handler, ids) => {
  expect(await runWithRetries(handler)).toMatchObject({ status: "Succeeded", attempts: 1 });
  expect(await storedIds()).toEqual(ids);
});
