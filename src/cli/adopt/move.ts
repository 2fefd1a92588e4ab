// What hand-over.ts and hand-back.ts share. They move a live CronJob's work to a ScheduledJob, and back.
//
// What must always hold: each step is one write, after which one of the two may start runs, or neither, but never both.
// All that a later step needs is stored by then, so the command can be killed and run again.
import { ignoring } from "../../kube/client/api-error.js";
import { MERGE_PATCH, type Api } from "../../kube/client/api.js";
import type { StoredCronJob } from "../../kube/objects.js";
import { GROUP } from "../../api/names.js";
import type { Manifest } from "../../api/scheduled-job.js";
import type { TranslateOptions } from "./translate.js";

/** On the CronJob: an occurrence from before the ScheduledJob existed, which the CronJob had yet to start. */
export const OWED_ANNOTATION = `${GROUP}/owed`;
/** On the ScheduledJob while it is handed back: whether it was suspended before that. */
export const UNDO_ANNOTATION = `${GROUP}/undo-suspended`;
export const POLL_MS = 500;
/** The API server takes it from our user agent. */
const FIELD_MANAGER = "scheduledjobs";

export interface Moved {
  /** `waiting`: the ScheduledJob takes over once a deploy has made the change that `notes` name. */
  result:
    | "adopted"
    | "already adopted"
    | "waiting"
    | "handed back"
    | "would be adopted"
    | "would be handed back"
    | "converted"
    | "would be converted";
  notes: string[];
  manifest?: Manifest;
}

export interface MoveOptions extends TranslateOptions {
  dryRun?: boolean;
  /** Called with a description of what the command is waiting for. */
  waiting(this: void, what: string): void;
}

export async function readCronJob(api: Api, name: string): Promise<StoredCronJob> {
  const cronJob = await api.send<StoredCronJob>("GET", api.path("cronjobs", name)).catch(ignoring(404));
  if (!cronJob) throw new Error(`there is no such CronJob in the namespace ${api.namespace}`);
  return cronJob;
}

export function patch<T>(api: Api, path: Parameters<Api["path"]>, body: object, dryRun?: "All"): Promise<T> {
  return api.send<T>("PATCH", api.path(...path), { body, contentType: MERGE_PATCH, query: { dryRun } });
}

/** To have written a field is to own it, and the owner's next server-side apply that changes it would conflict. */
export async function disown(api: Api, name: string): Promise<void> {
  for (let tries = 0; tries < 5; tries++) {
    const { managedFields = [], resourceVersion } = (await readCronJob(api, name)).metadata;
    const others = managedFields.filter(({ manager, subresource }) => manager !== FIELD_MANAGER || subresource);
    if (others.length === managedFields.length) return;
    // An empty list would leave them as they are.
    const metadata = { resourceVersion, managedFields: others.length > 0 ? others : [{}] };
    if (await patch(api, ["cronjobs", name], { metadata }).catch(ignoring(409))) return;
  }
}

export function withoutBlanks(notes: (string | false | undefined)[]): string[] {
  return notes.filter((note) => typeof note === "string");
}
