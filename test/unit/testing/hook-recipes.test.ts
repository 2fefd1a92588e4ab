// The recipes of docs/reference/hooks.md, all three in one `dev`, with the real SDKs and a sink on loopback.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { resolve } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, expect, it, vi } from "vitest";
import { example, folderWith } from "../../support/folder.js";

const RECIPES = ["tracing.js", "sentry.js", "audit.js"];
/** Both runs go at once, so that scopes or traces that were shared would show. */
const JOBS = `
  import { trace } from "@opentelemetry/api";
  import * as Sentry from "@sentry/node";
  import { defineSchedule } from "scheduledjobs";

  let release, began = 0;
  const both = new Promise((resolve) => (release = resolve));
  async function chargeCard({ jobName, attempt }) {
    Sentry.setTag(jobName, "mine");
    if (++began === 2) release();
    await both;
    trace.getTracer("app").startSpan("query").end();
    if (jobName === "billing" || attempt === 1) throw new RangeError("declined " + jobName);
  }
  export default defineSchedule((schedule) => {
    for (const name of ["billing", "sync"]) schedule.call(chargeCard).name(name).manual().retry({ maxAttempts: 2, backoff: 0 });
  });`;

const received = [];
const bodiesAt = (path) => received.filter(({ url }) => url.startsWith(path)).map(({ body }) => body);
const cleanups = [];
afterAll(() => cleanups.forEach((cleanup) => cleanup()));

beforeAll(async () => {
  const sink = createServer(async (request, response) => {
    received.push({ url: request.url, key: request.headers["idempotency-key"], body: await text(request) });
    const isFirstRecord = request.url === "/audit" && bodiesAt("/audit").length === 1;
    response.writeHead(isFirstRecord ? 503 : 200).end("{}");
  }).listen(0, "127.0.0.1");
  await once(sink, "listening");
  const host = `127.0.0.1:${sink.address().port}`;

  const recipes = Object.fromEntries(RECIPES.map((file) => [file, example("docs/reference/hooks.md", file)]));
  const files = { "package.json": '{ "type": "module" }', "jobs.js": JOBS, ...recipes };
  const cwd = folderWith(files, ["scheduledjobs", "@opentelemetry", "@sentry"], (cleanup) => cleanups.push(cleanup));
  const env = {
    ...process.env,
    OTEL_EXPORTER_OTLP_ENDPOINT: `http://${host}`,
    OTEL_BSP_SCHEDULE_DELAY: "600000",
    OTEL_SERVICE_NAME: "shop",
    SENTRY_DSN: `http://key@${host}/1`,
    AUDIT_URL: `http://${host}/audit`,
  };
  const imports = RECIPES.flatMap((file) => ["--import", `./${file}`]);
  const dev = spawn(process.execPath, [resolve("dist/cli/main.js"), "dev", "jobs.js", "--port", "0", ...imports], {
    cwd,
    env,
  });
  cleanups.push(
    () => sink.close(),
    () => dev.kill(),
  );
  let output = "";
  for (const stream of [dev.stdout, dev.stderr]) stream.on("data", (chunk) => (output += chunk));

  await vi.waitFor(() => expect(output).toContain("Type a job's name"), 100_000);
  dev.stdin.write("billing\nsync\n");
  await vi.waitFor(
    () => expect([bodiesAt("/audit").length, output]).toEqual([3, expect.stringContaining("succeeded")]),
    60_000,
  );
  dev.kill();
  await once(dev, "exit");
}, 180_000);

it("each attempt is a trace of its own, with the handler's spans in it", () => {
  const spans = bodiesAt("/v1/traces").flatMap((body) =>
    JSON.parse(body).resourceSpans.flatMap(({ scopeSpans }) => scopeSpans.flatMap((scope) => scope.spans)),
  );
  const roots = spans.filter(({ name }) => name === "billing" || name === "sync");
  expect(roots.map(({ name, status }) => `${name} ${status.code}`).sort()).toEqual([
    "billing 2",
    "billing 2",
    "sync 0",
    "sync 2",
  ]);
  expect(new Set(roots.map(({ traceId }) => traceId)).size).toBe(4);
  const parents = spans.filter(({ name }) => name === "query").map(({ parentSpanId }) => parentSpanId);
  expect(parents.sort()).toEqual(roots.map(({ spanId }) => spanId).sort());
});

it("the traces have the service's name", () => {
  const { attributes } = JSON.parse(bodiesAt("/v1/traces")[0]).resourceSpans[0].resource;
  expect(attributes).toContainEqual({ key: "service.name", value: { stringValue: "shop" } });
});

it("Sentry gets the real stack, and only that run's tags", () => {
  const items = bodiesAt("/api/1/").flatMap((envelope) => envelope.split("\n").map((line) => JSON.parse(line)));
  const events = items.filter(({ exception }) => exception);
  expect(new Set(events.map(({ tags }) => tags.job))).toEqual(new Set(["billing", "sync"]));
  for (const { exception, tags } of events) {
    expect(exception.values[0].type).toBe("RangeError");
    expect(exception.values[0].stacktrace.frames.at(-1).function).toContain("chargeCard");
    expect(["billing", "sync"].filter((name) => tags[name])).toEqual([tags.job]);
  }
});

it("the audit log gets both runs, although it was down at first, and can tell the repeat by its key", () => {
  const byKey = new Map(received.filter(({ url }) => url === "/audit").map(({ key, body }) => [key, JSON.parse(body)]));
  expect([...byKey.values()].sort((a, b) => a.jobName.localeCompare(b.jobName))).toEqual([
    { jobName: "billing", status: "Failed", error: "RangeError: declined billing" },
    { jobName: "sync", status: "Succeeded" },
  ]);
});
