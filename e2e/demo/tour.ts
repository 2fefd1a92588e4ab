import { setTimeout as sleep } from "node:timers/promises";
import type { V1Lease, V1PodList } from "@kubernetes/client-node" with { "resolution-mode": "import" };
import { DEFAULT_SCHEDULER, leaseName, REQUEST_ANNOTATION } from "../../src/api/names.js";
import { runsOf, type ScheduledJob } from "../../src/api/scheduled-job.js";
import type { Cluster } from "../cluster/cluster.js";
import { buildImages, EXAMPLE_IMAGE } from "../images/build.js";
import { pauseAndCatchUp, say } from "./pause.js";

export const NAMESPACE = "shop";

/** Installs the example app, shows its jobs, pauses one, and then kills the leader. */
export async function tour(cluster: Cluster, signal: AbortSignal): Promise<void> {
  const quietly = (line: string): Promise<string> => cluster.run(line.split(" "), { signal });
  const get = async <T>(what: string): Promise<T> =>
    JSON.parse(await quietly(`kubectl -n ${NAMESPACE} get ${what} -o json`)) as T;
  async function show(line: string): Promise<void> {
    console.log(`$ ${line}`);
    await cluster.run(line.split(" "), { signal, show: true });
  }
  const untilLastRunSucceeded = (value: boolean, jobs: string): Promise<string> =>
    quietly(`kubectl -n ${NAMESPACE} wait --timeout=3m --for=condition=LastRunSucceeded=${value} ${jobs}`);

  say("Building the example app's image from deploy/example/Dockerfile");
  await buildImages(cluster, [], signal);

  say("Installing it as the scheduler");
  const image = `--set image.repository=${EXAMPLE_IMAGE.repository} --set image.tag=${EXAMPLE_IMAGE.tag}`;
  await show(`helm install shop charts/scheduledjobs -n ${NAMESPACE} --create-namespace --wait ${image}`);

  say("Adding a cron job, an interval job, one that fails, and one that runs in a Pod of its own");
  await show(`kubectl -n ${NAMESPACE} apply -f deploy/example/jobs.yaml`);
  await quietly(`kubectl -n ${NAMESPACE} wait --timeout=3m --for=condition=Ready scheduledjobs --all`);

  say("Running the nightly job now, and waiting until each job has run");
  await show(`kubectl -n ${NAMESPACE} annotate sj daily-metrics-snapshot ${REQUEST_ANNOTATION}=now`);
  await untilLastRunSucceeded(false, "sj/refresh-rates");
  await untilLastRunSucceeded(true, "sj/daily-metrics-snapshot sj/sync-orders sj/sales-report");

  say("Adopting a shell CronJob, and running it now");
  await show(`kubectl -n ${NAMESPACE} apply -f deploy/example/cronjob.yaml`);
  await show(`node dist/cli/main.js adopt --all -n ${NAMESPACE}`);
  await quietly(`kubectl -n ${NAMESPACE} wait --timeout=3m --for=condition=Ready sj/purge-media`);
  await show(`node dist/cli/main.js trigger purge-media -n ${NAMESPACE}`);
  await untilLastRunSucceeded(false, "sj/purge-media");
  await show(`kubectl -n ${NAMESPACE} get scheduledjobs`);
  await show(`kubectl -n ${NAMESPACE} get pods`);

  await pauseAndCatchUp((line) => show(`node dist/cli/main.js ${line} -n ${NAMESPACE}`), signal);

  const holder = (await get<V1Lease>(`lease/${leaseName(DEFAULT_SCHEDULER)}`)).spec?.holderIdentity;
  const leader = (await get<V1PodList>("pods")).items.find((pod) => holder?.includes(pod.metadata!.name!));
  const container = leader?.status?.containerStatuses?.[0]?.containerID;
  if (!container) throw new Error(`No running Pod holds the Lease, whose holder is "${holder}".`);

  say(`Killing the leader, ${leader.metadata!.name}, with SIGKILL`);
  await cluster.killContainer(container);
  const killedAt = Date.now();
  const recentRuns = async () =>
    runsOf((await get<ScheduledJob>("sj/sync-orders")).status)
      .filter((run) => Date.parse(run.scheduledAt) > killedAt - 5000)
      .reverse();
  const caughtUp = async (): Promise<boolean> =>
    (await recentRuns()).some(
      (run) => Date.parse(run.scheduledAt) > killedAt && run.status === "Succeeded" && !run.catchUp,
    );
  while (!(await caughtUp())) {
    if (Date.now() - killedAt > 120_000) throw new Error("No replica caught up within 2 minutes.");
    await sleep(1000, undefined, { signal });
  }

  console.log("sync-orders is due every 2 s. Its runs around the kill:");
  const rows = (await recentRuns()).map(({ scheduledAt, startedAt = "", status, catchUp, runner }) => [
    scheduledAt.slice(11, 19),
    {
      status,
      "seconds late": Math.round((Date.parse(startedAt) - Date.parse(scheduledAt)) / 100) / 10,
      catchUp,
      runner,
    },
  ]);
  console.table(Object.fromEntries(rows));
}
