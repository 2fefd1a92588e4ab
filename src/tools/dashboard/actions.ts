import type { JobsClient } from "../../sdk/client/jobs-client.js";
import type { Action, ActionResult } from "./views.js";

type Perform = (
  client: JobsClient,
  name: string,
  call: { query: URLSearchParams; signal: AbortSignal },
) => Promise<ActionResult>;

/** What the page's buttons do. */
export const ACTIONS: Record<Action, Perform> = {
  trigger: async (client, name, { signal }) => started(`A run of ${name}`, await client.trigger(name, { signal })),
  replay: async (client, name, { query, signal }) =>
    started(`The replay of ${name}`, await client.replay(name, query.get("run") ?? "", { signal })),
  cancel: async (client, name, { query, signal }) => ({
    message: (await client.cancel(name, { force: query.has("force"), signal })).message ?? "",
  }),
  suspend: (client, name) => client.suspend(name).then(() => ({ message: `${name} is suspended.` })),
  resume: (client, name) => client.resume(name).then(() => ({ message: `${name} is resumed.` })),
};

function started(subject: string, run: { id: string } | undefined): ActionResult {
  return { message: `${subject} ${run ? "has started" : "is waiting its turn"}.`, runId: run?.id };
}
