// An API server on loopback that gives the answers of a script.
import { once } from "node:events";
import { Agent, createServer } from "node:http";
import { expect, onTestFinished, vi } from "vitest";
import { Api } from "../../../src/kube/client/api.js";

export const item = (name, resourceVersion) => ({ metadata: { name, resourceVersion } });
export const list = (resourceVersion, items, more?) => ({
  body: { metadata: { resourceVersion, continue: more }, items },
});
export const event = (type, object) => ({ body: { type, object } });

/** Gives the answers in turn, or those of `answers.answerTo(url)`, then holds each request open. */
export async function serve(answers) {
  const requests = [];
  const server = createServer((request, response) => {
    requests.push({ ...Object.fromEntries(new URL(request.url, "http://x").searchParams), at: performance.now() });
    const answer = answers.answerTo?.(new URL(request.url, "http://x")) ?? answers.shift();
    if (answer?.date) response.setHeader("date", answer.date);
    if (answer?.retryAfter) response.setHeader("retry-after", answer.retryAfter);
    if (answer === "reset") request.socket.destroy();
    else if (answer?.breaksAfter) response.write(answer.breaksAfter, () => request.socket.end());
    else if (answer)
      response
        .writeHead(answer.code ?? 200, { "content-type": answer.type ?? "application/json" })
        .end(answer.text ?? (answer.body && `${JSON.stringify(answer.body)}\n`));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  const connection = {
    server: `http://127.0.0.1:${server.address().port}`,
    namespace: "n",
    options: async () => ({}),
    createAgent: () => new Agent(),
  };
  return { api: new Api(connection), requests };
}

export async function watched(answers) {
  const expected = answers.length + 1;
  const { api, requests } = await serve(answers);
  const seen = [];
  const failures = [];
  const note = (kind) => (items) => seen.push(`${kind} ${[items].flat().map(({ metadata }) => metadata.name)}`);
  const watcher = { replaced: note("listed"), changed: note("changed"), deleted: note("deleted") };
  onTestFinished(api.watch({ resource: "scheduledjobs" }, watcher, (error) => failures.push(error)));
  await vi.waitFor(() => expect(requests).toHaveLength(expected), { timeout: 30_000 });
  return { requests, seen, failures };
}
