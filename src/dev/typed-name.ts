import { nearMiss } from "../lib/near-miss.js";
import type { Waiting } from "../client/polling.js";
import { submit } from "../client/submit.js";
import { quote } from "../schedule/errors.js";
import { say } from "./readable-log.js";

/** Runs the job whose name was typed. */
export async function runTyped(waiting: Waiting, name: string): Promise<void> {
  const names = (await waiting.jobs.list()).map(({ metadata }) => metadata.name);
  if (!names.includes(name)) {
    const near = nearMiss(name, names);
    const hint = near ? `Did you mean ${near}?` : `The jobs are: ${names.join(", ") || "(none)"}`;
    return say(`There is no job ${quote(name)}. ${hint}`, { style: "yellow" });
  }
  try {
    const { request } = await submit(waiting, name, { action: "Trigger" });
    if (!request.runId) say("will run when its turn comes", { job: name });
  } catch (error) {
    say((error as Error).message, { style: "yellow" });
  }
}
