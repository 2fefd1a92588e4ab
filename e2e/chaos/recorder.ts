import { expect, onTestFinished } from "vitest";
import { Api } from "../../src/kube/client/api.js";
import { connect } from "../../src/kube/client/connection.js";
import { noteVersion, openJobLedger, type JobLedger, type Ledger } from "../../test/simulation/ledger/ledger.js";
import { kubeconfig } from "../../test/support/cluster.js";
import { until } from "../support/wait.js";

/** Keeps the simulation's ledger for a real namespace: calls from the handlers' witness, and deaths from the kubelet. */
export async function startRecorder({ namespace, witness }) {
  const api = new Api(await connect({ kubeconfig, namespace: namespace.name }));
  const jobs = new Map<string, JobLedger>();
  const reservedRuns = new Set<string>();
  const stoppedAt = new Map<string, number>();
  const exitsByPod = new Map<string, number[]>();

  function follow(resource, changed, deleted = changed) {
    onTestFinished(api.watch({ resource }, { replaced: (all) => all.forEach(changed), changed, deleted }, () => {}));
  }
  follow("scheduledjobs", (job) => {
    const { uid, name } = job.metadata;
    if (!jobs.has(uid)) {
      for (const earlier of jobs.values()) if (earlier.name === name) earlier.deletedAt ??= Date.now();
      jobs.set(uid, openJobLedger(job));
    }
    noteVersion(jobs.get(uid), job, Date.now());
    if (job.status.reservation) reservedRuns.add(jobs.get(uid).reservedRun);
  });
  follow("pods", ({ metadata, status }) => {
    if (metadata.deletionTimestamp && !stoppedAt.has(metadata.name)) stoppedAt.set(metadata.name, Date.now());
    const { state, lastState } = status.containerStatuses?.[0] ?? {};
    const exits = [state, lastState].map((each) => Date.parse(each?.terminated?.finishedAt)).filter(Boolean);
    exitsByPod.set(metadata.name, [...new Set([...(exitsByPod.get(metadata.name) ?? []), ...exits])]);
  });

  /** Waits until the watch has shown every version that a list has now, and gives the time of that list. */
  async function catchUpWatch(): Promise<number> {
    const listedAt = Date.now();
    const { items } = await until(() => api.send("GET", api.path("scheduledjobs")));
    const versionOf = ({ metadata }) => BigInt(metadata.resourceVersion);
    await until(() => {
      for (const job of items)
        expect(versionOf(jobs.get(job.metadata.uid).latest)).toBeGreaterThanOrEqual(versionOf(job));
    });
    return listedAt;
  }

  /** Status is taken first: a run that it shows must be among the calls, which are read after. */
  async function read(calmSince: number): Promise<Ledger> {
    const listedAt = await catchUpWatch();
    const ledger: Ledger = { jobs: structuredClone([...jobs.values()]), losses: [], clockErrorMs: 0, calmSince };
    const readAt = Date.now();
    const processes = new Map();
    for (const job of ledger.jobs) {
      // A job that is created again has the same name, and another `life`.
      const events = (await witness.events(job.name)).filter(({ life }) => life === job.specs.at(-1).args.life);
      for (const { event, call, runId, attempt, trigger, scheduledAt, pod, processStartedAt, at } of events) {
        if (event !== "start") continue;
        // What was claimed after that list belongs to the next reading. A deferred attempt is claimed again under its number.
        const isThisAttempt = (each) => each.runId === runId && each.attempt === attempt;
        const isClaimed =
          [...job.claims.values()].filter(isThisAttempt).length > job.deliveries.filter(isThisAttempt).length;
        if (at > readAt || (at > listedAt - 5000 && !isClaimed)) continue;
        const end = events.find((each) => each.event === "end" && each.call === call);
        const process = `${pod}@${processStartedAt}`;
        processes.set(process, Math.min(...(exitsByPod.get(pod) ?? []).filter((exit) => exit > processStartedAt)));
        const times = { scheduledAt: Date.parse(scheduledAt), startedAt: at, endedAt: end?.at };
        job.deliveries.push({ runId, attempt, trigger, process, outcome: end?.outcome, ...times });
      }
    }
    for (const [process, at] of processes) if (at < Infinity) ledger.losses.push({ process, kind: "died", at });
    for (const process of processes.keys()) {
      const at = stoppedAt.get(process.split("@")[0]);
      if (at) ledger.losses.push({ process, kind: "stopped", at });
    }
    return ledger;
  }
  return { read, reservedRuns };
}
