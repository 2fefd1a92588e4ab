import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { Api } from "../kube/client/api.js";
import { connect, describePlace, type ClusterOptions } from "../kube/client/connection.js";
import { DEFAULT_SCHEDULER } from "../api/names.js";
import { schedulerOf, type Manifest } from "../api/scheduled-job.js";
import { deploy, type Change } from "../manifests/deploy.js";
import { messageOf } from "../lib/error-text.js";
import { inspectSchedule, type InspectOptions } from "../manifests/inspect-app.js";
import type { Deployment } from "../manifests/plan.js";
import { referenceTo } from "../manifests/schedule-module.js";
import { assertMeantForCluster } from "./dev-or-cluster.js";
import { note } from "./terminal.js";

export interface ApplyOptions extends InspectOptions, ClusterOptions {
  prune?: boolean;
  output?: "json";
}

const NOTES: Partial<Record<Change["result"], string>> = {
  removed: "is no longer in the schedule: apply with --prune to delete it",
  orphaned: "is from a schedule that the app no longer has: delete it with kubectl",
};

export async function apply(file: string, options: ApplyOptions): Promise<void> {
  assertMeantForCluster("apply", options);
  // Both before the app's code can change KUBECONFIG or the working folder.
  const connection = await connect(options);
  const app = resolve(options.app);
  const { jobs, exit } = await inspectSchedule(file, options);
  note(`In ${describePlace(connection)}:`);
  const changes: Change[] = [];
  let failure = "";
  try {
    const manifests = jobs.map(({ manifest }) => manifest);
    const deployment = toDeployment(app, referenceTo(file, app), manifests, options.scheduler);
    for await (const change of deploy(new Api(connection), deployment, options.prune ?? false)) changes.push(change);
  } catch (error) {
    failure = `error: ${messageOf(error)}\n`;
  }
  const output =
    options.output === "json"
      ? JSON.stringify(changes, null, 2) + "\n"
      : changes.map(({ name, result }) => `scheduledjob/${name} ${NOTES[result] ?? result}\n`).join("");
  await exit(failure ? 1 : 0, output, failure);
}

function toDeployment(app: string, reference: string, manifests: Manifest[], scheduler?: string): Deployment {
  const schedulers =
    scheduler || manifests.length === 0 ? [scheduler ?? DEFAULT_SCHEDULER] : manifests.map(schedulerOf);
  const isGone = (other: string): boolean => !existsSync(resolve(app, other.replace(/#.*/, "")));
  return { reference, manifests, schedulers, isGone };
}
