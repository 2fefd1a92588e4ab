import { exec, execFile, execFileSync } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { promisify } from "node:util";
import axios from "axios";
import fc from "fast-check";
import { Client } from "pg";
import { afterAll, afterEach, beforeAll, describe, expect, it, vi } from "vitest";
import { errorLine, stackOf } from "../../../src/lib/error-text.js";
import { mask } from "../../../src/lib/masking.js";
import { freePort } from "../../support/free-port.js";
import { logAndThrow } from "../../support/log-and-throw.js";
import { runOnce } from "../../support/run-once.js";

const K = "s3cr3tV4lue9";
afterEach(() => vi.unstubAllEnvs());

const thrown = (error) => runOnce(() => Promise.reject(error));

const FORMS = [
  "GET https://api.test/v1?api_key=%&page=2",
  "https://s3.test/b/o?X-Amz-Credential=%&X-Amz-Signature=%",
  "https://blob.test/c?sv=2024&sig=%",
  "https://maps.test/geo?key=%",
  "Authorization: Bearer %",
  "authorization: Basic %",
  "{ 'X-Api-Key': '%' }",
  '{"client_secret":"%","grant_type":"x"}',
  'body: "{\\"accessToken\\":\\"%\\"}"',
  "Cookie: theme=dark; session=%",
  "Command failed: PGPASSWORD=% pg_dump shop",
  'AWS_SECRET_ACCESS_KEY="%" aws s3 ls',
  "mysqldump --password=% shop",
  "mysqldump -u root -p% shop",
  "deploy --token % --verbose",
  "curl -s -u ann:% https://x.test",
  "redis-cli -h cache -a % ping",
  "host=db password=% dbname=shop",
  "Server=db;Pwd=%;Database=shop",
  "user[password]=%",
  "password: %",
  "ALTER ROLE app PASSWORD '%'",
  "postgres://u:%@db/shop",
  "postgres://u:a@b/%@db/shop",
  "redis://:%@cache:6379",
  "amqp://db:5672/x,amqp://u:%@other",
  "https://hooks.slack.com/services/T0/B0/%",
  "Invalid API Key provided: sk_live_%abcd",
];

describe("masking", () => {
  it.each(FORMS)("takes the secret out of %s", (form) => {
    const secret = fc.stringMatching(/^[A-Za-z0-9]{11,40}$/).map((text) => `Q${text}7`);
    const words = fc.stringMatching(/^[a-z ]{0,600}$/);
    const property = fc.property(secret, words, words, (value, before, after) => {
      const error = new Error(`${before}\n${form.replaceAll("%", value)}\n${after}`);
      for (const text of [errorLine(error), stackOf(error), errorLine(new Error("outer", { cause: error }))]) {
        expect(text).not.toContain(value.slice(0, 8));
        expect(text).not.toContain(value.slice(-8));
      }
      expect(mask(mask(error.message))).toBe(mask(error.message));
    });
    fc.assert(property, { seed: 1, numRuns: 25 });
  });

  it.each([
    "https://crm.test:8443/contacts/ann@example.com",
    "http://[::1]:8080/users/ann@example.com?page=2",
    "git@github.com:shop/app.git and ssh://git@host:22/repo",
    'password authentication failed for user "app"',
    "password: required. Invalid token: expired",
    `Unexpected token '<', "<html>" is not valid JSON. Unexpected token: }`,
    "duplicate key value: Key (id)=(1) already exists; idempotencyKey=shop/billing/2027",
    "max_tokens=4096&token_type=bearer&pageToken=CiAKGjBpNDd2",
    "Bearer token is missing",
    "{ password: undefined, token: null, credentials: { region: 'eu' } }",
    "PWD=/app mkdir -p /tmp/x && psql --no-password shop",
    'secret "db-credentials" not found; bypass=on; author=ann',
  ])("spares %s", (text) => expect(mask(text)).toBe(text));

  it("keeps the words around a secret", () => {
    expect(mask(`GET https://u:${K}@a.test/to/ann@b.test?token=${K}&page=2 failed`)).toBe(
      "GET https://u:***@a.test/to/ann@b.test?token=***&page=2 failed",
    );
    expect(mask(`PGPASSWORD=a&b;c) psql --password 'x y' shop`)).toBe("PGPASSWORD=*** psql --password '***' shop");
  });

  it("takes out the values of secret-looking variables, wherever they stand and however late they came", () => {
    const variables = {
      STRIPE_KEY: "first/value+1",
      npm_config_authToken: 'second"value',
      SECRET_KEY_BASE: "third-value",
    };
    const harmless = {
      TOKEN_FILE: "/run/token",
      AUTH_SERVICE_HOST: "10.96.0.12",
      API_KEY: "short",
      MONKEY: "capuchins",
    };
    for (const [name, value] of Object.entries({ ...variables, ...harmless })) vi.stubEnv(name, value);
    vi.stubEnv("DATABASE_URL", "postgres://app:fourth-value@db/shop");
    const values = [...Object.values(variables), "fourth-value"];
    for (const text of values.flatMap((value) => [value, encodeURIComponent(value), JSON.stringify(value)])) {
      expect(errorLine(`no such user x${text}x`)).toMatch(/^no such user x"?\*\*\*"?x$/);
    }
    for (const value of Object.values(harmless)) expect(errorLine(value)).toBe(value);
  });

  it("is not stalled by megabytes that nearly match", () => {
    for (const piece of [
      "a",
      "://a:",
      "password",
      "token=",
      'token:"',
      "curl ",
      "eyJ",
      " ",
      "Bearer ",
      "-",
      "mysql ",
    ]) {
      expect(Buffer.byteLength(errorLine(piece.repeat(1_000_000 / piece.length) + "!"))).toBeLessThanOrEqual(500);
    }
  });
});

describe("errors of real libraries", () => {
  let origin, closed;
  const server = createServer((request, response) => response.writeHead(401).end(`refused ${request.url}`));
  beforeAll(async () => {
    await once(server.listen(0, "127.0.0.1"), "listening");
    [origin, closed] = [`127.0.0.1:${server.address().port}`, `127.0.0.1:${await freePort()}`];
  });
  afterAll(() => void server.close());
  const headers = { Authorization: `Bearer ${K}`, "X-Shop": K };

  it.for([
    ["pg, with a bad address", () => new Client(`postgres://u:${K}@db:port/x`).connect(), /Invalid URL/],
    [
      "axios, refused",
      () => axios.post(`http://${origin}/?api_key=${K}`, { pin: K }, { headers, proxy: false }),
      /status code 401/,
    ],
    ["axios, with no server", () => axios.get(`http://u:${K}@${closed}/`, { headers, proxy: false }), /ECONNREFUSED/],
    ["fetch, with credentials", () => fetch(`http://u:${K}@${origin}/?token=${K}`), /includes credentials/],
    [
      "fetch, with a bad header",
      () => fetch(`http://${origin}`, { headers: { authorization: `Bearer ${K}\nx` } }),
      /invalid header/,
    ],
    ["exec", () => promisify(exec)(`PGPASSWORD=${K} false`), /Command failed: PGPASSWORD=\*\*\* false/],
    ["execFile", () => promisify(execFile)("no-such-program", ["--password", K]), /ENOENT/],
    [
      "execFileSync",
      () => execFileSync(process.execPath, ["-e", "process.exit(1)", "--", `--password=${K}`]),
      /Command failed/,
    ],
  ])("%s", async ([, fails, cause]) => {
    const { error, all } = await logAndThrow(await (async () => fails())().catch((error) => error));
    expect(error).toMatch(cause);
    expect(all).not.toContain(K);
  });

  it("an axios error keeps its code and status in the log, and a response its data", async () => {
    const err = await axios
      .get(`http://${origin}/`, { headers: { Authorization: headers.Authorization }, proxy: false })
      .catch((error) => error);
    const { shown, all } = await runOnce(({ log }) => (log.error({ err }), log.info({ response: err.response })));
    expect(shown).toContain('err.code="ERR_BAD_REQUEST" err.status=401');
    expect(shown).toContain('"data":"refused /"');
    expect(all).not.toContain(K);
  });
});

describe("nothing that explains a failure is lost", () => {
  it("status has the cause behind a long message", async () => {
    const cause = new Error("connect ECONNREFUSED 10.0.0.7:5432");
    const { error } = await thrown(new Error(`Failed query: select ${"column, ".repeat(250)}`, { cause }));
    expect(error).toMatch(/^Error: Failed query: select .* \(Error: connect ECONNREFUSED 10.0.0.7:5432\)$/);
  });

  it("the log has each error of many, a thrown object's fields, and the stack of a long message", async () => {
    const many = await thrown(
      new AggregateError(
        ["one", "two", "three"].map((text) => new Error(text)),
        "all failed",
      ),
    );
    expect(many.error).toBe("AggregateError: all failed (Error: one, and 2 more)");
    expect(many.shown).toMatch(/Error 2 of 3: Error: two.*Error 3 of 3: Error: three/s);
    const { shown } = await thrown({ error: { reason: "quota", token: K } });
    expect(shown).toContain("reason: 'quota', token: '***'");
    for (const size of [22_000, 2_000_000])
      expect((await thrown(new Error("x".repeat(size)))).shown).toMatch(/\n +at .*secrets\.test/);
  });

  it("a handler's fields survive, whatever their names", async () => {
    const { shown, records } = await runOnce(({ log }) => {
      log.info(
        { runId: "x", job: { id: 1 }, attempt: 9, time: 153, level: "gold", msg: "m" },
        "sent %d of %o",
        3,
        { n: 4 },
        "extra",
      );
      log.child({ job: "import" }).info({ msg: "alone", key: "billing/2027-01", at: new Date(0) });
      log.error({
        err: Object.assign(new Error("e"), { stack: "Error: e\n    at run (/app/handlers/invoke.js:1:1)" }),
      });
    });
    expect(shown).toContain('sent 3 of {"n":4} extra runId="x" job={"id":1} attempt=9 time=153 level="gold" msg="m"');
    expect(shown).toContain('alone job="import" key="billing/2027-01" at="1970-01-01T00:00:00.000Z"');
    expect(shown).toContain("/app/handlers/invoke.js");
    expect(new Set(records.map(({ job }) => job))).toEqual(new Set(["job"]));
  });
});
