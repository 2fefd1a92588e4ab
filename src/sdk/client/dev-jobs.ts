// The way from an app's client to the jobs of `scheduledjobs dev`, which runs in another process.
import type { Jobs } from "./jobs.js";

/** Holds a URL on loopback, with a token as its path. */
export const DEV_VARIABLE = "SCHEDULEDJOBS_DEV_URL";

/** No namespace can have this name, so a developer's runs never mix with real ones in a shared database. */
export const DEV_ARCHIVE_NAMESPACE = "(dev)";

export const DEV_METHODS = ["list", "read", "create", "replaceSpec", "delete", "swapRequest", "setSuspended"] as const;

export function devJobs(url: string): Jobs {
  async function call(method: string, args: unknown[]): Promise<unknown> {
    const { origin, pathname } = new URL(url);
    const request = {
      method: "POST",
      headers: { authorization: `Bearer ${pathname.slice(1)}` },
      body: JSON.stringify(args),
    };
    const response = await fetch(`${origin}/${method}`, request).catch(() => undefined);
    if (!response?.ok) {
      throw new Error(
        `scheduledjobs dev does not answer at ${origin}. Each start prints a new ${DEV_VARIABLE}; unset it to use a cluster.`,
      );
    }
    return ((await response.json()) as { result?: unknown }).result;
  }
  const remote = Object.fromEntries(DEV_METHODS.map((method) => [method, (...args: unknown[]) => call(method, args)]));
  const jobs: Jobs = {
    ...(remote as Pick<Jobs, (typeof DEV_METHODS)[number]>),
    namespace: "default",
    inNamespace: () => jobs,
    watch: () => () => {},
    heartbeat: () => Promise.resolve(undefined),
    user: () => Promise.resolve(undefined),
    close() {},
  };
  return jobs;
}
