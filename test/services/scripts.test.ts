// The scripts behind npm start and npm run test:cluster, with stand-ins for the programs that they call.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { ENTRY } from "../../e2e/cluster/cluster.js";
import { exec } from "../../e2e/cluster/exec.js";
import { findChromium } from "../dashboard/chromium.js";
import { folderWith } from "../support/folder.js";

function machineWith(programs) {
  const bin = folderWith(
    Object.fromEntries(Object.entries(programs).map(([name, body]) => [name, `#!/bin/sh\n${body}`])),
  );
  return { bin, env: { PATH: `${bin}:/usr/bin:/bin`, SCHEDULEDJOBS_CLUSTER: "never-started" } };
}

it("an install waits while apt is busy, and gives up on any other error", async () => {
  const busyOnce = `echo "$*" >>"$0.calls"; [ "$(wc -l <"$0.calls")" -gt 1 ] || { echo "E: Could not get lock" >&2; exit 100; }`;
  const { bin, env } = machineWith({ "apt-get": busyOnce });
  await exec("e2e/apt.sh", ["jq"], { env });
  expect(readFileSync(join(bin, "apt-get.calls"), "utf8")).toMatch(
    /^update -qq\nupdate -qq\n-o DPkg::Lock::Timeout=600 install .* jq\n$/,
  );
  await expect(
    exec("e2e/apt.sh", ["jq"], machineWith({ "apt-get": "echo 'E: no route' >&2; exit 100" })),
  ).rejects.toThrow("no route");
});

it("kind can start without helm3, and asks its node how to reach this machine", async () => {
  const docker = '[ "$1" = info ] || printf "192.168.65.254 STREAM host.docker.internal\\n192.168.65.254 DGRAM\\n"';
  const { env } = machineWith({ docker, kind: "", kubectl: "", helm: "" });
  await expect(exec(ENTRY, ["check"], { env })).resolves.toBe("");
  expect(await exec(ENTRY, ["host-address"], { env })).toBe("192.168.65.254\n");
});

it("Chromium need not be on the PATH", () => {
  expect(findChromium({ CHROME_PATH: process.execPath, PATH: "" })).toBe(process.execPath);
});
