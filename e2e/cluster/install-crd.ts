// vitest's global setup for the projects that need a cluster.
import { exec } from "./exec.js";

export function setup(): Promise<void> {
  return installCrd("crds/scheduledjobs.yaml");
}

export async function installCrd(file: string): Promise<void> {
  const kubeconfig = process.env.SCHEDULEDJOBS_TEST_KUBECONFIG;
  if (!kubeconfig) throw new Error("These tests need the test cluster: run npm test, or use e2e/cluster/cluster run.");
  const crd = ["--kubeconfig", kubeconfig, "--filename", file];
  await exec("kubectl", ["apply", "--server-side", "--force-conflicts", "--validate=false", ...crd]);
  await exec("kubectl", ["wait", "--for=condition=Established", ...crd]);
}
