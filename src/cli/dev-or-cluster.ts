// While SCHEDULEDJOBS_DEV_URL is set, a command reaches a cluster only if its own options name one.
import type { ClusterOptions } from "../kube/client/connection.js";
import { DEV_VARIABLE } from "../client/dev-jobs.js";

/** The URL of `dev`, if that is where a command with these options is meant to act. */
export function devUrlFor({ context, kubeconfig }: ClusterOptions): string | undefined {
  return context || kubeconfig ? undefined : process.env[DEV_VARIABLE] || undefined;
}

/** Stops a command that cannot work against `dev`. Its user may believe that they are only rehearsing. */
export function assertMeantForCluster(command: string, options: ClusterOptions): void {
  if (!devUrlFor(options)) return;
  throw new Error(
    `${command} needs a cluster, but ${DEV_VARIABLE} points the commands at scheduledjobs dev. ` +
      "Unset it, or name the cluster with --context or --kubeconfig.",
  );
}
