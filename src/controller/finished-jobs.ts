// Tells a controller that runs only once which of its jobs have nothing left to do, so that it knows when to stop.
import { isDeleted } from "../api/scheduled-job.js";
import type { Feature, RunsAheadOfStatus } from "./feature.js";
import type { HandlerChecks } from "./handler-check.js";
import type { Ownership } from "./ports.js";

interface Sources {
  handlerChecks: HandlerChecks;
  bursts: RunsAheadOfStatus;
}

export function reportingFinishedJobs(
  { finished }: Ownership,
  { handlerChecks, bursts }: Sources,
): Feature | undefined {
  if (!finished) return undefined;
  return {
    act(job, verdict) {
      if (!verdict || verdict.write || verdict.effects?.length || verdict.dueSince !== undefined) return;
      const awaitsAnswer = handlerChecks.resultFor(job) === "checking" || bursts.isUnknown(job);
      if (isDeleted(job) || !awaitsAnswer) finished(job);
    },
  };
}
