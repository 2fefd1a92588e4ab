// vitest's global setup for the projects with real Pods.
import { cp, mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { releasedPackage } from "../../test/support/released.js";
import { clusterNamed } from "../cluster/cluster.js";
import { exec } from "../cluster/exec.js";
import { buildImages, EXAMPLE_TAG, SHELL_TAG } from "../images/build.js";

export const REPOSITORY = "localhost/scheduledjobs-e2e";

export const NEWER_SHELL_TAG = "localhost/shell:2";

export async function setup(): Promise<void> {
  // Several projects share this setup, and vitest runs it for each.
  if (process.env.SCHEDULEDJOBS_IMAGES_BUILT) return;
  process.env.SCHEDULEDJOBS_IMAGES_BUILT = "yes";
  const versions = ["1", "2"].map((VERSION) => ({
    tag: `${REPOSITORY}:${VERSION}`,
    context: "e2e/app",
    buildArgs: { BASE: EXAMPLE_TAG, VERSION },
  }));
  const context = await mkdtemp(join(tmpdir(), "scheduledjobs-released-"));
  try {
    await exec("npm", ["pack", "--ignore-scripts", "--pack-destination", context], { cwd: releasedPackage("0.1.0") });
    await cp("e2e/upgrade/Dockerfile", join(context, "Dockerfile"));
    const released = { tag: `${REPOSITORY}:released`, context, buildArgs: { BASE: `${REPOSITORY}:1` } };
    const newerShell = {
      tag: NEWER_SHELL_TAG,
      context: "e2e/images/shell",
      buildArgs: { BASE: SHELL_TAG, VERSION: "2" },
    };
    await buildImages(clusterNamed(process.env.SCHEDULEDJOBS_CLUSTER!), [...versions, released, newerShell]);
  } finally {
    await rm(context, { recursive: true });
  }
}
