import { once } from "node:events";
import { request } from "node:http";
import { hostname } from "node:os";
import { json } from "node:stream/consumers";

async function send(method, jobName, body) {
  // No kept-alive connection: the server could close it while a handler blocks the event loop.
  const call = request(`${process.env.WITNESS}/${jobName}`, { method, agent: false }).end(JSON.stringify(body));
  const [response] = await once(call, "response");
  return json(response);
}

/** Records an event of this attempt, and returns all of the job's events so far. */
export function tell({ jobName, runId, attempt, scheduledAt }, event, details) {
  const runner = { pod: hostname(), processStartedAt: performance.timeOrigin };
  return send("POST", jobName, { event, runId, attempt, scheduledAt, ...runner, ...details });
}

export async function isReleased({ jobName }) {
  return (await send("GET", jobName)).some(({ event }) => event === "release");
}
