// The way from an app's client, or from a command, to the jobs of `scheduledjobs dev`, which runs in another process.
import type { Jobs } from "./jobs.js";
import type { ReadLog, RunLog } from "./run-log.js";

/** Holds a URL on loopback, with a token as its path. */
export const DEV_VARIABLE = "SCHEDULEDJOBS_DEV_URL";

export const DEV_METHODS = [
  "list",
  "names",
  "read",
  "create",
  "replaceSpec",
  "delete",
  "swapRequest",
  "setSuspended",
] as const;

/** What `dev` answers: a method's result, or the message of its error. */
export interface DevAnswer {
  result?: unknown;
  error?: string;
}

/** `labelSelector` narrows what is listed. */
export function devJobs(url: string, labelSelector?: string): Jobs {
  const remote = Object.fromEntries(
    DEV_METHODS.map((method) => [method, (...args: unknown[]) => callDev(url, method, args)]),
  ) as Pick<Jobs, (typeof DEV_METHODS)[number]>;
  const jobs: Jobs = {
    ...remote,
    namespace: "default",
    inNamespace: () => jobs,
    list: (set, selector = labelSelector) => remote.list(set, selector),
    watch: () => () => {},
    heartbeat: () => Promise.resolve(undefined),
    user: () => Promise.resolve(undefined),
    close() {},
  };
  return jobs;
}

/** `dev` sends a run's whole log each time, so the lines that `positions` has seen are dropped here. */
export function devLogs(url: string): ReadLog {
  return async (job, run, { positions, attempt } = {}) => {
    const { lines, notes } = (await callDev(url, "readLog", [job, run, { attempt }])) as RunLog;
    const known = positions?.get(run.id) ?? { stamp: "", lines: 0 };
    const linesAt = (stamp: string): RunLog["lines"] => lines.filter(({ time }) => time === stamp);
    const last = lines.at(-1);
    if (last) positions?.set(run.id, { stamp: last.time, lines: linesAt(last.time).length });
    const later = lines.filter(({ time }) => time > known.stamp);
    return { lines: [...linesAt(known.stamp).slice(known.lines), ...later], notes };
  };
}

/** The address of `dev` without its token, which makes it fit to print. */
export function devOrigin(url: string): string {
  if (!URL.canParse(url))
    throw new Error(`${DEV_VARIABLE} is not a URL. Set it as scheduledjobs dev prints it, or unset it.`);
  return new URL(url).origin;
}

async function callDev(url: string, method: string, args: unknown[]): Promise<unknown> {
  const origin = devOrigin(url);
  const request = {
    method: "POST",
    headers: { authorization: `Bearer ${new URL(url).pathname.slice(1)}` },
    body: JSON.stringify(args),
  };
  const answer = await fetch(`${origin}/${method}`, request)
    .then((response) => (response.ok ? (response.json() as Promise<DevAnswer>) : undefined))
    .catch(() => undefined);
  if (!answer) {
    throw new Error(
      `scheduledjobs dev does not answer at ${origin}. Each start prints a new ${DEV_VARIABLE}; unset it to use a cluster.`,
    );
  }
  if (answer.error !== undefined) throw new Error(answer.error);
  return answer.result;
}
