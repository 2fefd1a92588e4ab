import { once } from "node:events";
import { createServer } from "node:http";
import nodeFetch from "node-fetch";
import { afterAll, beforeAll, describe, expect, it, vi } from "vitest";
import { runWithRetries } from "../../support/run-with-retries.js";

/** This is more than a connection buffers, so the server cannot finish an answer that nobody reads or cancels. */
const LARGE_BODY = Buffer.alloc(32 * 1024 * 1024);
const unfinishedAnswers = new Set();
const server = createServer((request, response) => {
  unfinishedAnswers.add(response.on("close", () => unfinishedAnswers.delete(response)));
  response.writeHead(Number(request.url.split("/")[1])).end(LARGE_BODY);
});
let host;
beforeAll(async () => {
  await once(server.listen(0, "127.0.0.1"), "listening");
  host = `127.0.0.1:${server.address().port}`;
});
afterAll(() => void server.close().closeAllConnections());

describe.each([
  ["fetch", fetch],
  ["node-fetch", nodeFetch],
])("a response of %s", (_, fetcher) => {
  // The responses are kept, because the garbage collector would otherwise cancel their bodies.
  const responses = [];
  async function get(status) {
    const response = await fetcher(`http://${host}/${status}/hush?pin=hush`);
    responses.push(response);
    return response;
  }
  const failure = (status) => ({
    status: "Failed",
    attempts: 3,
    error: `Error: The handler returned a response with status ${status} from ${host}.`,
  });

  it.each([
    ["fails the attempt at 401", () => get(401), () => failure(401)],
    ["fails it among promises", () => [200, 503, 404].map(get), () => failure(503)],
    ["fails it among results", () => Promise.all([200, 400].map(get)), () => failure(400)],
    ["succeeds at 200", () => get(200), () => ({ status: "Succeeded" })],
    ["succeeds if its body was read", () => get(200).then(read), () => ({ status: "Succeeded" })],
    ["gives way to a rejection", () => [get(500), Promise.reject(new Error("no"))], () => ({ error: "Error: no" })],
  ])("%s, and holds no connection", async (_, handler, expected) => {
    unfinishedAnswers.clear();
    expect(await runWithRetries(handler)).toMatchObject(expected());
    await vi.waitFor(() => expect(unfinishedAnswers.size).toBe(0), { timeout: 5000 });
  });
});

async function read(response) {
  await response.arrayBuffer();
  return response;
}

class NextResponse extends Response {}

it.each([
  ["a route's 500", () => Response.json({ pin: "hush" }, { status: 500 }), "a response with status 500."],
  ["a subclass", () => new NextResponse(null, { status: 400 }), "a response with status 400."],
  ["a network error", () => Response.error(), "a response with status 0."],
])("%s fails the attempt", async (_, handler, what) => {
  expect(await runWithRetries(handler)).toMatchObject({ attempts: 3, error: `Error: The handler returned ${what}` });
});

it.each([
  ["a redirect", () => Response.redirect("https://shop.test/", 302)],
  ["data with a status", () => [{ status: 500, ok: false, headers: {} }]],
  ["a response whose clone is unread", () => new Response("body").clone()],
])("%s succeeds", async (_, handler) => expect(await runWithRetries(handler)).toMatchObject({ status: "Succeeded" }));
