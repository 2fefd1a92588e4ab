// What the archive gives away to a server that only pretends to be its database.
import { afterAll, afterEach, beforeAll, expect, it, onTestFinished, vi } from "vitest";
import { Database } from "../../../src/archive/database.js";
import { certify } from "../../support/certificates.js";
import { SAYS, startFalsePostgres } from "../../support/false-postgres.js";
import { folderWith } from "../../support/folder.js";

const keys = folderWith({}, [], afterAll);
let certificate;
beforeAll(async () => void (certificate = await certify(keys, "false")));
afterEach(() => void vi.unstubAllEnvs());

async function tryLogin(parameters, turns) {
  const server = await startFalsePostgres(certificate, turns);
  const database = new Database(`postgres://app:hunter2@127.0.0.1:${server.port}/audit?${parameters}`, {
    writes: true,
  });
  onTestFinished(() => database.close());
  const error = await database.query("select 1", []).catch(({ message }) => message);
  await server.allClosed();
  return { error, heard: server.heard };
}

const BOUND = "sslmode=require&channel_binding=require";
const WELCOME = [SAYS.ok, SAYS.ready];

it("a URL that asks for nothing gives its password to a server that asks for it", async () => {
  expect((await tryLogin("sslmode=require", [[SAYS.password]])).heard.join()).toContain("hunter2");
});

it.each([
  ["asks for the plain password", BOUND, [SAYS.password], /channel_binding.*plain password/],
  ["asks for an MD5 hash", BOUND, [SAYS.md5], /channel_binding.*MD5/],
  ["offers SCRAM with no binding", BOUND, [SAYS.scram], /channel_binding.*without channel binding/],
  ["lets anybody in", BOUND, WELCOME, /channel_binding.*no login/],
  ["is ready without a word about a login", BOUND, [SAYS.ready], /channel_binding.*no login/],
  ["asks for the password along with its welcome", BOUND, [SAYS.password, ...WELCOME], /plain password/],
  ["asks for the plain password", "require_auth=scram-sha-256", [SAYS.password], /require_auth.*plain password/],
  ["asks for an MD5 hash", "require_auth=!password,!md5", [SAYS.md5], /require_auth.*MD5/],
  ["lets anybody in", "require_auth=scram-sha-256,md5", WELCOME, /require_auth.*no login/],
  ["lets anybody in", "require_auth=!none", WELCOME, /require_auth.*no login/],
  ["signed its own certificate", "sslaccept=strict", [SAYS.password], /certificate/],
  ["signed its own certificate", "sslmode=require&sslaccept=strict", [SAYS.password], /certificate/],
  ["signed its own certificate", "ssl=verify-full", [SAYS.password], /certificate/],
  ["signed its own certificate", "%73slmode=verify-full", [SAYS.password], /certificate/],
])("a server that %s hears nothing, with %s", async (_what, parameters, says, refusal) => {
  expect(await tryLogin(parameters, [says])).toEqual({ error: expect.stringMatching(refusal), heard: [] });
});

it.each([
  ["PGCHANNELBINDING", "require"],
  ["PGREQUIREAUTH", "scram-sha-256"],
])("%s=%s keeps the password back too, and is named as the reason", async (name, value) => {
  vi.stubEnv(name, value);
  expect(await tryLogin("", [[SAYS.password]])).toEqual({ error: expect.stringContaining(name), heard: [] });
});

it.each([
  ["PGCHANNELBINDING", "disable", BOUND],
  ["PGREQUIREAUTH", "password", "require_auth=scram-sha-256"],
  ["PGSSLMODE", "disable", "sslaccept=strict"],
  ["PGSSLMODE", "disable", "sslrootcert=system"],
  ["PGSSLMODE", "no-verify", "sslmode=verify-full"],
])("%s=%s does not weaken %s", async (name, value, parameters) => {
  vi.stubEnv(name, value);
  const { error, heard } = await tryLogin(parameters, [[SAYS.password]]);
  expect([error, heard]).toEqual([expect.stringMatching(/certificate|plain password/), []]);
});

const challenge = (first: string) => [SAYS.scramChallenge(first.split(",r=")[1])];

it.each([
  ["skips the rest", [WELCOME], /before it had proved/],
  ["then asks for the plain password", [[SAYS.password]], /plain password/],
  ["never signs", [challenge, WELCOME], /before it had proved/],
  ["signs wrongly", [challenge, [SAYS.wrongSignature, ...WELCOME]], /signature does not match/],
])("a server that begins SCRAM with channel binding and %s gets no password or query", async (_what, rest, refusal) => {
  const { error, heard } = await tryLogin(BOUND, [[SAYS.boundScram], ...rest]);
  expect(error).toMatch(refusal);
  expect(heard).toHaveLength(rest.length);
  expect(heard.join()).not.toMatch(/hunter2|begin isolation/);
});

it.each([
  ["gssencmode=require", /gssencmode.*does not support/],
  ["requirepeer=postgres", /requirepeer.*does not support/],
  ["service=audit", /service.*does not support/],
  ["channel_binding=required", /has the channel_binding "required"/],
  ["channelBinding=require", /has the parameter "channelBinding"/],
  ["requireAuth=scram-sha-256", /has the parameter "requireAuth"/],
  ["tls=true", /has the parameter "tls"/],
  ["require_auth=scram", /has the require_auth "scram"/],
  ["require_auth=md5,!password", /has the require_auth/],
  ["sslaccept=Strict", /has the sslaccept "Strict"/],
  ["ssl=yes", /has the ssl "yes"/],
  ["sslmode=disable&sslaccept=strict", /sslmode=disable.*sslaccept/],
  ["sslmode=disable&channel_binding=require", /sslmode=disable.*channel_binding/],
  ["ssl=true&sslmode=disable", /sslmode=disable.*ssl/],
  ["port=99999", /port that cannot be read/],
])("a URL with %s is refused at once", (parameters, refusal) => {
  expect(() => new Database(`postgres://127.0.0.1/audit?${parameters}`, { writes: true })).toThrow(refusal);
});

it.each([
  ["PGSSLMODE", "verify_full"],
  ["PGCHANNELBINDING", "yes"],
  ["PGGSSENCMODE", "require"],
  ["PGSSLCRL", "/etc/revoked.crl"],
  ["PGSSLROOTCERT", "/no/such/file"],
])("%s=%s stops nothing from starting, and each connection is refused in its name", async (name, value) => {
  vi.stubEnv(name, value);
  const { error, heard } = await tryLogin("", [[SAYS.password]]);
  expect([error, heard]).toEqual([expect.stringMatching(`^${name} `), []]);
});
