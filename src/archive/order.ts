// The order in which runs are read: the latest occurrence first, and then by name. Neither changes when a run ends.
import type { Run } from "../api/scheduled-job.js";

/** Where a run stands in that order. `name` is its namespace and its id. */
export interface Place {
  scheduledAt: number;
  name: string;
}

export function placeOf({ namespace, run }: { namespace: string; run: Run }): Place {
  return { scheduledAt: Date.parse(run.scheduledAt), name: `${namespace}/${run.id}` };
}

/** Whether the first place is further down the list, which means an earlier time. */
export function comesAfter({ scheduledAt, name }: Place, other: Place): boolean {
  return scheduledAt < other.scheduledAt || (scheduledAt === other.scheduledAt && name > other.name);
}
