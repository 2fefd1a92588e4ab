import { expect } from "vitest";
import { hasEnded } from "../../src/api/scheduled-job.js";
import { api, type Namespace } from "../../test/support/cluster.js";
import { jobsIn } from "../../test/support/jobs.js";
import { until } from "./wait.js";

export const ONLY_ON_REQUEST = { interval: "365d" };

/** The jobs of an app that runs in Pods, where everything takes longer. */
export function appJobsIn(namespace: Namespace) {
  const jobs = jobsIn(namespace);

  const ready = (name: string) =>
    until(async () => {
      const { metadata, status } = await jobs.get(name);
      expect(status.observedGeneration).toBe(metadata.generation);
      expect(status.conditions).toContainEqual(expect.objectContaining({ type: "Ready", status: "True" }));
    });

  /** `handler` is an export of e2e/app/common/handlers.js. */
  const create = (name: string, handler: string, spec = {}, labels = {}) =>
    jobs.create(name, { ...ONLY_ON_REQUEST, handler: `./handlers.js#${handler}`, ...spec }, labels);

  const request = (name: string, value?: string) => ready(name).then(() => jobs.request(name, value));

  const owned = async (plural: string, name: string) =>
    api.list(namespace.path(plural), `scheduledjobs.dev/job-uid=${(await jobs.get(name)).metadata.uid}`);

  return {
    ...jobs,
    ready,
    create,
    request,
    /** Creates a job and asks for one run. */
    start: (...args: Parameters<typeof create>) => create(...args).then(() => request(args[0])),
    /** Waits until lastRun has ended, and gives it. */
    outcome: (name: string) =>
      until(async () => {
        const current = await jobs.status(name);
        expect(current.lastRun && hasEnded(current.lastRun), `an end to ${JSON.stringify(current)}`).toBe(true);
        return current.lastRun;
      }),
    kubeJobs: (name: string) => owned("jobs", name),
    pods: (name: string) => owned("pods", name),
  };
}
