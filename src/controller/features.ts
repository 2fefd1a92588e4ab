// Every feature of the controller, and what each needs of the others. To add one, put it in the list at the end.
import { Bursts, type BurstPorts } from "./bursts/bursts.js";
import { Chains } from "./chains/chains.js";
import { ConcurrencyLimiter } from "./concurrency/limiter.js";
import { ConcurrencyLimits } from "./concurrency/limits.js";
import { DeletedJobs } from "./deleted-jobs.js";
import type { Feature, Host } from "./feature.js";
import { HandlerChecks } from "./handler-check.js";
import { LocalAttempts } from "./in-process/local-attempts.js";
import { RemoteAttempts } from "./in-process/remote-attempts.js";
import { KubeJobAttempts } from "./jobs/kube-job-attempts.js";
import { PodProgress } from "./jobs/pod-progress.js";
import { OutboxDelivery } from "./outbox/delivery.js";
import type { DurableListener, KubeJobStore, LivenessCheck, Ownership, Runner } from "./ports.js";
import type { ProcessMonitor } from "./process-monitor.js";
import type { ReconcilerPorts } from "./reconciler.js";
import { reportingFinishedJobs } from "./finished-jobs.js";

export interface ControllerPorts extends ReconcilerPorts, BurstPorts {
  kubeJobs: KubeJobStore;
  runner: Runner;
  livenessOf: LivenessCheck;
  durableListeners?: DurableListener[];
  /** Given from outside, so that the code of notices is loaded only where there are any. */
  notifier?: (host: Host) => Feature;
}

export interface Features {
  all: Feature[];
  // The controller's own methods use these.
  localAttempts: LocalAttempts;
  limiter: ConcurrencyLimiter;
  outbox: OutboxDelivery;
}

export function createFeatures(
  ports: ControllerPorts,
  host: Host,
  ownership: Ownership,
  processes: ProcessMonitor,
): Features {
  const limiter = new ConcurrencyLimiter();
  const handlerChecks = new HandlerChecks(ports, host);
  const localAttempts = new LocalAttempts(ports, host);
  const kubeJobAttempts = new KubeJobAttempts(ports, host);
  const outbox = new OutboxDelivery(ports, host);
  const bursts = new Bursts(ports, host, { localAttempts, limiter, processes, outbox });

  // Order matters only where a comment says so.
  const all = [
    handlerChecks,
    localAttempts,
    new RemoteAttempts(ports, host, { processes, bursts }),
    kubeJobAttempts,
    // Adds to what kubeJobAttempts has observed.
    new PodProgress(ports, host),
    // A broken chain overrules the handler check.
    new Chains(host, ownership),
    outbox,
    ports.notifier?.(host),
    new ConcurrencyLimits(ports, host, { limiter, localAttempts, bursts }),
    // The journal overrules what the others have observed of an attempt, and a reserved start needs its turn first.
    bursts,
    // Lets go of a deleted job once none of the above has work left for it.
    new DeletedJobs(ports, host, { localAttempts, kubeJobAttempts, processes, ownership, bursts }),
    reportingFinishedJobs(ownership, { handlerChecks, bursts }),
  ];
  return { all: all.filter((feature) => feature !== undefined), localAttempts, limiter, outbox };
}
