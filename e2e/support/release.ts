import { beforeAll, beforeEach, expect } from "vitest";
import { DEFAULT_SCHEDULER, leaseName } from "../../src/api/names.js";
import { api, helm, kubeconfig, useNamespace, type Namespace } from "../../test/support/cluster.js";
import { exec } from "../cluster/exec.js";
import { REPOSITORY } from "./images.js";
import { appJobsIn } from "./jobs.js";
import { until } from "./wait.js";
import { witnessIn } from "./witness.js";

export const RESTRICTED = { "pod-security.kubernetes.io/enforce": "restricted" };

function schedulersIn(namespace: Namespace) {
  const pods = () => api.list(namespace.path("pods"), "app.kubernetes.io/name=scheduledjobs");
  const container = async (pod: string) => (await api.get(namespace.path("pods", pod))).status.containerStatuses[0];
  return {
    pods,
    container,
    /** Waits until every replica is ready and one leads, and gives that one's Pod. */
    leader: (): Promise<string> =>
      until(async () => {
        const all = await pods();
        for (const pod of all) {
          expect(pod.metadata.deletionTimestamp).toBeUndefined();
          expect(pod.status.containerStatuses).toMatchObject([{ ready: true }]);
        }
        const { spec } = await api.get(namespace.path("leases", leaseName(DEFAULT_SCHEDULER)));
        return all.find((pod) => spec.holderIdentity.includes(pod.metadata.name)).metadata.name;
      }),
    /** The lines with this message, from each replica's present container. */
    async logged(message: string) {
      const logs = await Promise.all(
        (await pods()).map(({ metadata }) => api.get(namespace.path("pods", metadata.name, "log"))),
      );
      const lines = logs.flatMap((log) => log.split("\n")).filter((line) => line.includes(`"msg":"${message}"`));
      return lines.map((line) => JSON.parse(line));
    },
    async printLogs() {
      for (const { metadata } of await pods()) {
        const log = await api.get(namespace.path("pods", metadata.name, "log?tailLines=25")).catch(String);
        console.log(`Log of ${metadata.name}:\n${log}`);
      }
    },
  };
}

/** The chart, installed for the calling file in a namespace of its own that enforces `restricted`. `helm` may be "helm3", and `first` is for the first `deploy`. */
export function useRelease(
  prefix: string,
  { helm: program = "helm", ...values }: Record<string, unknown> = {},
  prepare?: (namespace: Namespace) => Promise<unknown>,
  first = {},
) {
  const namespace = useNamespace(prefix, RESTRICTED);
  const witness = witnessIn(namespace);
  const schedulers = schedulersIn(namespace);
  const helmHere = (args: string[], input?: string) =>
    helm([...args, "--namespace", namespace.name], { input }, program);
  let witnessUrl: string;

  /** Installs or upgrades, with `changes` on top of the file's values. */
  function deploy({
    version = "1",
    release = "shop",
    chart = "charts/scheduledjobs",
    wait = true,
    ...changes
  }: Record<string, unknown> = {}) {
    const image = { repository: REPOSITORY, tag: version };
    const all = { image, env: [{ name: "WITNESS", value: witnessUrl }], ...values, ...changes };
    const args = ["upgrade", "--install", `${release}`, `${chart}`, "--values", "-"];
    // Helm 4 has the API server check each field. Its own check besides would double its time under emulation.
    if (program === "helm") args.push("--disable-openapi-validation");
    return helmHere(wait ? [...args, "--wait"] : args, JSON.stringify(all));
  }

  beforeAll(async () => {
    [witnessUrl] = await Promise.all([witness.start(), prepare?.(namespace)]);
    await deploy(first);
  });
  beforeEach(({ onTestFailed }) => onTestFailed(schedulers.printLogs));

  return {
    namespace,
    witness,
    schedulers,
    deploy,
    witnessUrl: () => witnessUrl,
    helm: helmHere,
    jobs: appJobsIn(namespace),
    /** The command line, as it was built for the image. */
    cli: (...args: string[]) =>
      exec(process.execPath, ["dist/cli/main.js", ...args, "-n", namespace.name, "--kubeconfig", kubeconfig]),
  };
}
