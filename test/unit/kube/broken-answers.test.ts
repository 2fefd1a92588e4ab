// A proxy in front of the API server can answer with anything. None of it may count as a lasting fault.
import { expect, it } from "vitest";
import { listAll } from "../../../src/kube/client/watch.js";
import { clusterLiveness } from "../../../src/kube/process-liveness.js";
import { clusterJobs } from "../../../src/client/cluster-jobs.js";
import { isTransient } from "../../../src/client/polling.js";
import { event, item, list, serve, watched } from "./scripted-server.js";

const BODIES = ["", '{"kind":"Sta', "<html>Sign in</html>", "null", '"busy"', "[]", '{"message":{"text":"busy"}}'];
const failureOf = (promise) => promise.then(() => expect.fail("it succeeded")).catch((error) => error);

it.each(BODIES)("a 502 that claims to be JSON and holds %j is a 502", async (text) => {
  const { api } = await serve([{ code: 502, text }]);
  const error = await failureOf(clusterJobs(api).read("a"));
  expect([error.code, error.message, isTransient(error)]).toEqual([502, expect.stringMatching(/^HTTP 502/), true]);
});

it("an empty 503 is asked again after the time that it names", async () => {
  const { api } = await serve([{ code: 503, text: "", retryAfter: "0" }, { body: item("a", "1") }]);
  expect(await clusterJobs(api).read("a")).toMatchObject({ metadata: { name: "a" } });
});

it("a proxy's long error page becomes one short line", async () => {
  const { api } = await serve([{ code: 502, type: "text/html", text: "<p>Bad Gateway</p>\n".repeat(1000) }]);
  expect((await failureOf(api.send("GET", "/x"))).message).toMatch(/^HTTP 502: <p>Bad Gateway.{1,300}$/);
});

it.each(BODIES)("a 200 that holds %j counts as no answer, for an object and for a list", async (text) => {
  const { api } = await serve([{ text }, { text }]);
  for (const error of [await failureOf(clusterJobs(api).read("a")), await failureOf(clusterJobs(api).list())])
    expect([error.code, error.message]).toEqual([0, expect.stringContaining("cannot be read")]);
});

it("a 200 with an object in place of a list counts as no answer", async () => {
  const { api } = await serve([{ body: { kind: "Status", metadata: {} } }]);
  expect(await failureOf(listAll(api, { resource: "pods" }))).toMatchObject({ code: 0 });
});

it("a proxy's own 404 does not prove that a runner's Pod is gone", async () => {
  const { api } = await serve([
    { code: 404, type: "text/plain", text: "default backend - 404" },
    { code: 404, body: { message: "no Route matched with those values" } },
    { code: 404, body: { kind: "Status", message: 'pods "pod" not found' } },
  ]);
  const fate = () => clusterLiveness(api, { host: "here" })({ name: "pod", podUid: "u", host: "there" });
  await expect(fate()).rejects.toMatchObject({ code: 0 });
  await expect(fate()).rejects.toMatchObject({ code: 0 });
  expect(await fate()).toMatchObject({ state: "gone" });
});

it("a Date header that is no date leaves the server's clock as it was", async () => {
  const { api } = await serve([{ body: {}, date: "soon" }]);
  await api.send("GET", "/x");
  expect(Math.abs(api.serverTime() - Date.now())).toBeLessThan(5000);
});

it.each([
  { text: '{"type":"MODIFIED","object":{"meta' },
  { breaksAfter: '{"type":"MODIFIED","object":{"meta' },
  { text: "<html>Sign in</html>\n" },
  { text: "null\n" },
  { body: { type: "ERROR" } },
  { body: { type: "DELETED", object: {} } },
  { body: { type: "NEWS", object: item("a", "9") } },
])("a watch that is answered with %j resumes from where it was", async (broken) => {
  const { requests, seen, failures } = await watched([list("5", []), broken, event("ADDED", item("a", "6"))]);
  expect(requests.map(({ resourceVersion }) => resourceVersion)).toEqual([undefined, "5", "5", "6"]);
  expect([seen, failures.map(({ code }) => code)]).toEqual([["listed ", "changed a"], [0]]);
});

it("a watch passes over the empty lines with which a proxy keeps it alive", async () => {
  const text = `\n\r\n${JSON.stringify({ type: "ADDED", object: item("a", "6") })}\n`;
  expect(await watched([list("5", []), { text }])).toMatchObject({ seen: ["listed ", "changed a"], failures: [] });
});
