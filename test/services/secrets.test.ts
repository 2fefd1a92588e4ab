import { expect, it, onTestFinished } from "vitest";
import { logAndThrow } from "../support/log-and-throw.js";
import { startPostgres } from "../support/postgres.js";

const PASSWORD = "s3cr3tV4lue9";

it("a password that PostgreSQL quotes in its error reaches neither the status nor the log", async () => {
  const postgres = await startPostgres();
  onTestFinished(() => postgres.close());
  const refusal = await postgres.query("select $1::int", [`postgres://u:${PASSWORD}@db`]).catch((error) => error);
  expect(refusal.message).toContain(PASSWORD);

  const { error, all } = await logAndThrow(refusal);
  expect(error).toMatch(/invalid input syntax/);
  expect(all).not.toContain(PASSWORD);
});
