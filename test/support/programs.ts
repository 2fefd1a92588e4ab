// Programs that only the tests need: the one on the PATH, or else Debian's or conda-forge's.
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, readdir, rename, rm } from "node:fs/promises";
import { delimiter, join, resolve } from "node:path";
import { clusterNamed } from "../../e2e/cluster/cluster.js";
import { exec } from "../../e2e/cluster/exec.js";

const CACHE = resolve("node_modules/.cache/test-programs");
const PATH = process.env.PATH!.split(delimiter);
const OAUTH2_PROXY_VERSION = "7.15.1";

/** Debian 12 has promtool inside its prometheus package. */
const PACKAGES = {
  prometheus: ["prometheus"],
  promtool: ["promtool", "prometheus"],
  "lua5.1": ["lua5.1"],
  nginx: ["nginx"],
};

const findIn = (folders: string[], name: string) => folders.map((folder) => join(folder, name)).find(existsSync);

export async function program(name: keyof typeof PACKAGES): Promise<string> {
  const found = findIn([...PATH, CACHE], name);
  if (found) return found;
  const failures = [];
  for (const debianPackage of PACKAGES[name]) {
    await unpack(debianPackage, name).catch((error) => failures.push(error.message));
    if (existsSync(join(CACHE, name))) return join(CACHE, name);
  }
  throw new Error(`This test needs ${name}. Put it on the PATH, or run apt-get update.\n${failures.join("\n")}`);
}

/** The script that loads bash-completion, which the completion scripts of this package and of kubectl both need. */
export async function bashCompletion(): Promise<string> {
  const path = "share/bash-completion/bash_completion";
  const installed = findIn(["/usr", "/usr/local", "/opt/homebrew"], path);
  if (installed) return installed;
  const root = await cached("bash-completion", async (folder) => {
    await mkdir(folder);
    await unpackInto(folder, ["bash-completion"]);
  });
  return join(root, "usr", path);
}

/** The command that starts oauth2-proxy. Debian has no package of it, and conda-forge's for x86 is emulated on Arm. */
export async function oauth2ProxyCommand(): Promise<string[]> {
  const onPath = findIn(PATH, "oauth2-proxy");
  if (onPath) return [onPath];
  if (process.platform !== "linux" || !findIn(PATH, "micromamba"))
    throw new Error("This test needs oauth2-proxy on the PATH. On Linux, micromamba will do instead.");
  const installed = await cached(`oauth2-proxy-${OAUTH2_PROXY_VERSION}`, (folder) => {
    const source = ["--override-channels", "-c", "conda-forge", "--platform", "linux-64"];
    return online("micromamba", [
      "create",
      "-y",
      "-q",
      ...source,
      "-p",
      folder,
      `oauth2-proxy=${OAUTH2_PROXY_VERSION}`,
    ]);
  });
  return [...(process.arch === "x64" ? [] : await x64Emulator()), join(installed, "bin/oauth2-proxy")];
}

async function x64Emulator(): Promise<string[]> {
  const root = await cached("x64-emulator", async (folder) => {
    await mkdir(folder);
    await unpackInto(folder, ["qemu-user-static", "libc6-amd64-cross"]);
  });
  return [join(root, "usr/bin/qemu-x86_64-static"), "-L", join(root, "usr/x86_64-linux-gnu")];
}

/** A folder that `create` makes once. It gets its name last, so that an interrupted download is not taken for whole. */
async function cached(name: string, create: (folder: string) => Promise<unknown>): Promise<string> {
  const folder = join(CACHE, name);
  if (existsSync(folder)) return folder;
  await withScratch(async (scratch) => {
    await create(join(scratch, name));
    await rename(join(scratch, name), folder);
  });
  return folder;
}

function unpack(debianPackage: string, name: string) {
  return withScratch(async (scratch) => {
    await unpackInto(scratch, [debianPackage]);
    await rename(join(scratch, name === "nginx" ? "usr/sbin" : "usr/bin", name), join(CACHE, name));
  });
}

/** Unpacked and not installed, since installing a server would start it. */
async function unpackInto(cwd: string, debianPackages: string[]) {
  await online("apt-get", ["download", "-qq", ...debianPackages], cwd);
  for (const archive of await readdir(cwd)) {
    await exec("dpkg", ["-x", archive, "."], { cwd });
    await rm(join(cwd, archive));
  }
}

async function withScratch(work: (scratch: string) => Promise<void>) {
  await mkdir(CACHE, { recursive: true });
  const scratch = await mkdtemp(join(CACHE, "unpack-"));
  await work(scratch).finally(() => rm(scratch, { recursive: true }));
}

/** Runs on the machine's own network, since the cluster's has no route out. */
function online(command: string, args: string[], cwd?: string) {
  const cluster = process.env.SCHEDULEDJOBS_CLUSTER;
  return cluster ? clusterNamed(cluster).outside([command, ...args], { cwd }) : exec(command, args, { cwd });
}
