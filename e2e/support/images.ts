// vitest's global setup for the projects with real Pods.
import { cp, mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { program } from "../../test/support/programs.js";
import { previousRelease } from "../../test/support/released.js";
import { clusterNamed, type Cluster } from "../cluster/cluster.js";
import { exec } from "../cluster/exec.js";
import { buildImages, EXAMPLE_TAG, SHELL_TAG } from "../images/build.js";

export const REPOSITORY = "localhost/scheduledjobs-e2e";

export const NEWER_SHELL_TAG = "localhost/shell:2";

export const PROXY_TAG = "localhost/nginx:1";

export async function setup(): Promise<void> {
  // Several projects share this setup, and vitest runs it for each.
  if (process.env.SCHEDULEDJOBS_IMAGES_BUILT) return;
  process.env.SCHEDULEDJOBS_IMAGES_BUILT = "yes";
  await buildTestImages(clusterNamed(process.env.SCHEDULEDJOBS_CLUSTER!));
}

export async function buildTestImages(cluster: Cluster): Promise<void> {
  const versions = ["1", "2"].map((VERSION) => ({
    tag: `${REPOSITORY}:${VERSION}`,
    context: "e2e/app",
    buildArgs: { BASE: EXAMPLE_TAG, VERSION },
  }));
  const context = await mkdtemp(join(tmpdir(), "scheduledjobs-released-"));
  try {
    await exec("npm", ["pack", "--ignore-scripts", "--pack-destination", context], { cwd: previousRelease() });
    await cp("e2e/upgrade/Dockerfile", join(context, "Dockerfile"));
    const released = { tag: `${REPOSITORY}:released`, context, buildArgs: { BASE: `${REPOSITORY}:1` } };
    const newerShell = {
      tag: NEWER_SHELL_TAG,
      context: "e2e/images/shell",
      buildArgs: { BASE: SHELL_TAG, VERSION: "2" },
    };
    const proxy = { tag: PROXY_TAG, context: join(context, "proxy"), buildArgs: {} };
    await mkdir(proxy.context);
    await ((await cluster.provider()) === "kind"
      ? writeFile(join(proxy.context, "Dockerfile"), "FROM nginx:1.27-alpine\n")
      : copyNginx(proxy.context));
    await buildImages(cluster, [...versions, released, newerShell, proxy]);
  } finally {
    await rm(context, { recursive: true });
  }
}

/** With no registry, the image is made of this machine's nginx and its libraries. */
async function copyNginx(context: string): Promise<void> {
  const nginx = await program("nginx");
  await cp(nginx, join(context, "root/usr/sbin/nginx"), { dereference: true });
  for (const library of (await exec("ldd", [nginx])).match(/\/[^ :]+/g)!)
    await cp(library, join(context, "root", library), { dereference: true });
  await writeFile(join(context, "Dockerfile"), "FROM scratch\nCOPY root /\n");
}
