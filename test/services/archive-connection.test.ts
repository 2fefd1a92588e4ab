// The archive reaches a real PostgreSQL as psql does, and is a good guest there.
import { chmodSync, chownSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import pg from "pg";
import { afterAll, beforeAll, expect, it, onTestFinished, vi } from "vitest";
import { exec } from "../../e2e/cluster/exec.js";
import { Database } from "../../src/archive/database.js";
import { certify } from "../support/certificates.js";
import { folderWith } from "../support/folder.js";
import { freePort } from "../support/free-port.js";
import { PSQL, SERVER_USER, startPostgres } from "../support/postgres.js";

const keys = folderWith({}, [], afterAll);
const IS_TLS = "select ssl from pg_stat_ssl where pid = pg_backend_pid()";
let secure, plain, fill;

beforeAll(async () => {
  await Promise.all([certify(keys, "ca"), certify(keys, "other")]);
  await certify(keys, "db", { issuer: "ca", hosts: [{ type: "dns", value: "localhost" }] });
  const [ssl_cert_file, ssl_key_file] = [join(keys, "db.crt"), join(keys, "db.key")];
  chmodSync(keys, 0o755);
  chmodSync(ssl_key_file, 0o600);
  if (SERVER_USER.uid) chownSync(ssl_key_file, SERVER_USER.uid, SERVER_USER.gid);
  // Each of these databases is named after the login that it asks for.
  const hba_file = join(keys, "pg_hba.conf");
  const rules = ["scram all 127.0.0.1/32 scram-sha-256", "password all 127.0.0.1/32 password", "all all samenet trust"];
  writeFileSync(hba_file, rules.map((rule) => `host ${rule}\n`).join(""));
  const tls = { ssl: "on", ssl_cert_file, ssl_key_file, ssl_max_protocol_version: "TLSv1.2" };
  [secure, plain] = await Promise.all([startPostgres({ ...tls, hba_file }), startPostgres({ hba_file })]);
  for (const server of [secure, plain]) {
    await server.query("alter role postgres password 'secret'");
    await server.query("create database scram");
    await server.query("create database password");
  }
  const parts = { TLS: secure.port, PLAIN: plain.port, DOWN: await freePort(), KEYS: keys };
  fill = (text) => `postgres://postgres${text.replace(/\b(TLS|PLAIN|DOWN|KEYS)\b/g, (name) => parts[name])}`;
}, 120_000);
afterAll(() => Promise.all([secure.close(), plain.close()]));

function open(url, writes = true) {
  const database = new Database(url, { writes });
  onTestFinished(() => database.close());
  return database;
}

it.each([
  ["@127.0.0.1:TLS/postgres", true],
  ["@127.0.0.1:PLAIN/postgres", false],
  [":p#ss%2F@127.0.0.1:TLS", true],
  ["@127.0.0.1:TLS/postgres?sslmode=disable", false],
  ["@127.0.0.1:TLS/postgres?sslmode=require", true],
  ["@127.0.0.1:TLS/postgres?ssl=true", true],
  ["@127.0.0.1:PLAIN/postgres?sslmode=require", /does not support SSL/],
  ["@127.0.0.1:TLS/postgres?sslmode=require&sslrootcert=KEYS/ca.crt", true],
  ["@127.0.0.1:TLS/postgres?sslmode=require&sslrootcert=KEYS/other.crt", /certificate/],
  ["@127.0.0.1:TLS/postgres?sslmode=verify-ca&sslrootcert=KEYS/ca.crt", true],
  ["@127.0.0.1:TLS/postgres?sslmode=verify-full&sslrootcert=KEYS/ca.crt", /does not match/],
  ["@localhost:TLS/postgres?sslmode=verify-full&sslrootcert=KEYS/ca.crt", true],
  ["@localhost:TLS/postgres?sslmode=verify-full", /certificate/],
  ["@127.0.0.1:DOWN,127.0.0.1:TLS/postgres", true],
  ["@127.0.0.1:PLAIN,127.0.0.1:TLS/postgres", false],
  ["@/?host=127.0.0.1,127.0.0.1&port=DOWN,TLS&dbname=postgres", true],
  ["@127.0.0.1:TLS/postgres?sslmode=verify_full", /has the sslmode "verify_full"/],
  ["@127.0.0.1:TLS/postgres?sslmod=require", /has the parameter "sslmod"/],
  [":secret@127.0.0.1:TLS/scram?sslmode=require&channel_binding=require", true],
  [":wrong@127.0.0.1:TLS/scram?sslmode=require&channel_binding=require", /password authentication failed/],
  [":secret@127.0.0.1:TLS/password?sslmode=require&channel_binding=require", /plain password/],
  [":secret@127.0.0.1:TLS/postgres?sslmode=require&channel_binding=require", /no login/],
  [":secret@127.0.0.1:PLAIN/scram?channel_binding=require", /does not support SSL/],
  [":secret@127.0.0.1:TLS/scram?channel_binding=prefer", true],
  [":secret@127.0.0.1:PLAIN/scram?channel_binding=prefer", false],
  [":secret@127.0.0.1:TLS/password?channel_binding=prefer&gssencmode=disable", true],
  ["@127.0.0.1:TLS/postgres?ssl_min_protocol_version=TLSv1.2", true],
  ["@127.0.0.1:TLS/postgres?sslmode=require&ssl_min_protocol_version=TLSv1.3", /protocol version/],
  [":100%@127.0.0.1:TLS/postgres", /Write it as %25/],
  [":hunter/2@127.0.0.1:TLS/postgres", /^(?!.*hunter).*write \/ as %2F/],
])("%s connects as psql does: %s", async (text, expected) => {
  const url = fill(text);
  const ours = await (async () => (await open(url).query(IS_TLS, [])).rows[0].ssl)().catch(({ message }) => message);
  expect(ours).toEqual(expected instanceof RegExp ? expect.stringMatching(expected) : expected);
  // psql would take the start of that password for a host to look up.
  if (text.includes("hunter")) return;
  const theirs = await exec(PSQL(), ["-XAtc", IS_TLS, url], { env: { HOME: keys } }).catch(() => "refused");
  expect(theirs).toBe(expected instanceof RegExp ? "refused" : expected ? "t\n" : "f\n");
});

// psql knows no sslaccept, and require_auth only since PostgreSQL 16. The variables here are the app's own.
it.each([
  [":secret@127.0.0.1:TLS/scram?require_auth=scram-sha-256", {}, true],
  [":secret@127.0.0.1:TLS/password?require_auth=scram-sha-256", {}, /plain password/],
  [":secret@127.0.0.1:TLS/password?require_auth=!md5", {}, true],
  ["@127.0.0.1:TLS/postgres?require_auth=none", {}, true],
  ["@localhost:TLS/postgres?sslaccept=strict&sslrootcert=KEYS/ca.crt", {}, true],
  ["@127.0.0.1:TLS/postgres?sslaccept=strict&sslrootcert=KEYS/ca.crt", {}, /does not match/],
  ["@127.0.0.1:PLAIN/postgres?sslaccept=strict", {}, /does not support SSL/],
  ["@127.0.0.1:TLS/postgres?sslaccept=accept_invalid_certs&schema=public", {}, true],
  ["@127.0.0.1:PLAIN/postgres?ssl=require", {}, /does not support SSL/],
  ["@127.0.0.1:PLAIN/postgres?sslrootcert=KEYS/ca.crt", {}, /does not support SSL/],
  ["@127.0.0.1:TLS/postgres", { PGSSLMODE: "no-verify" }, true],
  ["@127.0.0.1:PLAIN/postgres", { PGSSLMODE: "no-verify" }, /does not support SSL/],
  ["@127.0.0.1:PLAIN/postgres?sslmode=disable", { PGSSLMODE: "anything" }, false],
  ["@127.0.0.1:TLS/postgres", { PGSSLMODE: "disable" }, false],
  ["@127.0.0.1:PLAIN/postgres?sslmode=", { PGSSLMODE: "require" }, /does not support SSL/],
  ["@127.0.0.1:TLS/postgres?sslrootcert=KEYS/ca.crt", { PGSSLMODE: "disable" }, true],
  [":secret@127.0.0.1:TLS/scram?channel_binding=require", { PGSSLMODE: "disable" }, true],
  [":secret@127.0.0.1:TLS/scram", { PGCHANNELBINDING: "require" }, true],
  [":secret@127.0.0.1:TLS/scram?sslmode=disable", { PGCHANNELBINDING: "require" }, /^PGCHANNELBINDING/],
  ["@127.0.0.1:PLAIN/postgres", { PGREQUIRESSL: "1" }, /does not support SSL/],
  ["@127.0.0.1:TLS/postgres?sslcrl=", { PGSSLCRL: "/etc/revoked.crl" }, true],
  ["@127.0.0.1:PLAIN/postgres", { PGSSLNEGOTIATION: "direct" }, false],
  ["@127.0.0.1:PLAIN/postgres", { PGREPLICATION: "database" }, false],
  ["@127.0.0.1:PLAIN/postgres", { PGBINARY: "1", PGCLIENT_ENCODING: "latin1", PGCONNECT_TIMEOUT: "x" }, false],
  ["@127.0.0.1:PLAIN/postgres", { PGHOST: "/nowhere", PGPORT: "x", PGUSER: "app", PGDATABASE: "shop" }, false],
  ["@127.0.0.1/postgres", { PGPORT: "tcp://db:5432" }, /^PGPORT/],
])("%s with the variables %j gives %s", async (text, variables, expected) => {
  onTestFinished(() => void vi.unstubAllEnvs());
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
  const found = await open(fill(text))
    .query(`${IS_TLS} and $1`, [true])
    .then(
      ({ rows }) => rows[0].ssl,
      ({ message }) => message,
    );
  expect(found).toEqual(expected instanceof RegExp ? expect.stringMatching(expected) : expected);
});

it("of two hosts, a writer passes over one that is read-only", async () => {
  await plain.query("create database standby");
  await plain.query("alter database standby set default_transaction_read_only = on");
  await secure.query("create database standby");
  const url = fill("@127.0.0.1:PLAIN,127.0.0.1:TLS/standby");
  const portOf = async (writes) =>
    (await open(url, writes).query("select inet_server_port() as port", [])).rows[0].port;
  expect([await portOf(true), await portOf(false)]).toEqual([secure.port, plain.port]);
});

it("behind a lock it leaves no backend waiting, however often it is tried", async () => {
  await plain.query("create table locked (id int)");
  const locker = new pg.Client(plain.url);
  await locker.connect();
  onTestFinished(() => locker.end());
  await locker.query("begin; lock locked");
  const database = open(plain.url);
  const tries = await Promise.allSettled(
    Array.from({ length: 2 }, () => database.query("insert into locked values (1)", [])),
  );
  expect(tries.map(({ reason }) => reason.message)).toEqual(Array(2).fill(expect.stringContaining("timeout")));
  expect(await plain.query("select pid from pg_stat_activity where wait_event_type = 'Lock'")).toEqual([]);
});
