import type { Request } from "../../resource/request.js";
import { findJob } from "../../sdk/client/jobs.js";
import type { Waiting } from "../../sdk/client/polling.js";
import { submit } from "../../sdk/client/submit.js";
import type { Action, ActionResult } from "./views.js";

type Perform = (waiting: Waiting, name: string, query: URLSearchParams) => Promise<ActionResult>;

/** What the page's buttons do. */
export const ACTIONS: Record<Action, Perform> = {
  trigger: (waiting, name) => start(waiting, name, { action: "Trigger" }, `A run of ${name}`),
  replay: (waiting, name, query) =>
    start(waiting, name, { action: "Replay", runId: query.get("run") ?? "" }, `The replay of ${name}`),
  async cancel(waiting, name, query) {
    const { request } = await submit(waiting, name, { action: "Cancel", force: query.has("force") });
    return { message: request.message ?? "" };
  },
  suspend: (waiting, name) => setSuspended(waiting, name, true),
  resume: (waiting, name) => setSuspended(waiting, name, false),
};

async function start(waiting: Waiting, name: string, ask: Request, subject: string): Promise<ActionResult> {
  const { runId } = (await submit(waiting, name, ask)).request;
  return { message: `${subject} ${runId ? "has started" : "is waiting its turn"}.`, runId };
}

async function setSuspended({ jobs }: Waiting, name: string, suspend: boolean): Promise<ActionResult> {
  await findJob(jobs, name);
  await jobs.setSuspended(name, suspend);
  return { message: `${name} is ${suspend ? "suspended" : "resumed"}.` };
}
