import { once } from "node:events";
import { request } from "node:http";
import { text } from "node:stream/consumers";
import { beforeEach, expect, it } from "vitest";
import { requestOf } from "../../src/client/jobs.js";
import { ROUTES } from "../../src/dashboard/api.js";
import { memoryEngine } from "../unit/client/engine.js";
import { eventually } from "./browser.js";
import { serve } from "./serve.js";

const TRIGGER = "/api/trigger";

let engine, dashboard, url, authorization;
beforeEach(async () => {
  engine = memoryEngine({ ok() {} }, Date.now());
  engine.create("report", "ok");
  dashboard = await serve(engine);
  url = new URL(dashboard.url);
  authorization = `Bearer ${url.hash.replace("#token=", "")}`;
});

async function send(method, path, headers = {}, body = method === "POST" ? "job=report" : undefined) {
  const [response] = await once(
    request({ host: url.hostname, port: url.port, method, path, headers }).end(body),
    "response",
  );
  return { status: response.statusCode, headers: response.headers, body: await text(response) };
}

it("acts for its own page, also through a tunnel", async () => {
  expect(url.hostname).toBe("127.0.0.1");
  for (const host of [url.host, "localhost:8000"]) {
    expect((await send("POST", TRIGGER, { authorization, host, origin: `http://${host}` })).status).toBe(200);
  }
  expect(engine.status("report").requests).toHaveLength(2);
});

it.each([
  ["another name for this machine", 403, () => ({ authorization, host: `rebound.example:${url.port}` })],
  ["a name that starts like its own", 403, () => ({ authorization, host: "localhost.rebound.example" })],
  ["another site", 403, () => ({ authorization, origin: "https://other.example" })],
  ["a page on another local port", 403, () => ({ authorization, origin: "http://127.0.0.1:1" })],
  ["a sandboxed page", 403, () => ({ authorization, origin: "null" })],
  ["a local user with no token", 401, () => ({})],
  ["a local user with a wrong token", 401, () => ({ authorization: `${authorization}x` })],
])("neither shows nor does anything for %s", async (_, status, headers) => {
  const paths = Object.keys(ROUTES).map((route) => `${route.replace(" ", " /api/")}?job=report`);
  for (const [method, path] of paths.map((each) => each.split(" "))) {
    expect(await send(method, path, headers())).toMatchObject({ status, body: expect.not.stringContaining("report") });
  }
  expect(requestOf(engine.store.get("report"))).toBeUndefined();
});

it.each([
  ["GET", TRIGGER, 404],
  ["POST", "/api/constructor", 404],
  ["DELETE", "/api/job", 404],
  ["POST", "/api/replay", 422, "job=report&target=nope"],
  ["POST", "/api/suspend", 422, "job=nope"],
  ["POST", TRIGGER, 413, `job=report&args=${"x".repeat(70_000)}`],
  ["GET", "/api/job?job=%zz", 404],
  ["GET", "/api/runs?from=2027-01-02&to=2027-01-01", 422],
  ["GET", "/api/runs?zone=Mars/Olympus", 422],
  ["GET", "/../server.js", 404],
  ["GET", "//", 422],
])("answers %s %s with %i, and runs nothing", async (method, path, status, body?) => {
  expect((await send(method, path, { authorization }, body)).status).toBe(status);
  expect(engine.status("report").lastRun).toBeUndefined();
});

it("serves a page that holds no token, may not be framed and may load only its own files", async () => {
  const { headers, body } = await send("GET", "/");
  expect(body).not.toContain(url.hash.replace("#token=", ""));
  expect(headers["content-security-policy"]).toMatch(/^default-src 'none';.*frame-ancestors 'none'/);
  expect(headers["content-security-policy"]).not.toMatch(/unsafe|\*|https?:/);
});

it("withdraws a request that nobody has taken when it is stopped", async () => {
  await eventually(() => expect(engine.status("report").observedGeneration).toBe(1));
  await engine.stop();
  const answer = send("POST", TRIGGER, { authorization });
  await eventually(() => expect(requestOf(engine.store.get("report"))).toBeTruthy());
  await dashboard.close();
  expect(requestOf(engine.store.get("report"))).toBeFalsy();
  expect((await answer).body).toContain("The request was withdrawn.");
});
