// vitest's global setup for the projects that need a cluster.
import { exec } from "./exec.js";

export function setup(): Promise<void> {
  return installCrd("deploy/cluster.yaml");
}

export async function installCrd(file: string): Promise<void> {
  const kubeconfig = process.env.SCHEDULEDJOBS_TEST_KUBECONFIG;
  if (!kubeconfig)
    throw new Error("These tests need the test cluster: use npm run test:cluster, or e2e/cluster/cluster run.");
  const kubectl = (...args: string[]) => exec("kubectl", ["--kubeconfig", kubeconfig, ...args]);
  await kubectl("apply", "--server-side", "--force-conflicts", "--validate=false", "--filename", file);
  await kubectl("wait", "--for=condition=Established", "crd/scheduledjobs.scheduledjobs.dev");
}
