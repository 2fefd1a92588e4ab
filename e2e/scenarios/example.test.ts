import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import { kubectl, useNamespace } from "../../test/support/cluster.js";
import { EXAMPLE_TAG } from "../images/build.js";
import { appJobsIn } from "../support/jobs.js";
import { RESTRICTED } from "../support/release.js";
import { until } from "../support/wait.js";

const namespace = useNamespace("example", RESTRICTED);
const jobs = appJobsIn(namespace);

test("the example app runs from the plain manifests, renamed by kustomize, and kubectl shows the failing job's error", async ({
  onTestFinished,
}) => {
  const folder = await mkdtemp(join(tmpdir(), "scheduledjobs-kustomize-"));
  onTestFinished(() => rm(folder, { recursive: true }));
  const plain = (await readFile("deploy/scheduler.yaml", "utf8")).replaceAll("YOUR_IMAGE:YOUR_TAG", EXAMPLE_TAG);
  await writeFile(join(folder, "scheduler.yaml"), plain);
  await writeFile(join(folder, "kustomization.yaml"), "namePrefix: prod-\nresources: [scheduler.yaml]\n");
  const input = await kubectl(["kustomize", folder]);
  await kubectl(["-n", namespace.name, "apply", "-f", "-", "-f", "deploy/example/jobs.yaml"], { input });
  await jobs.request("daily-metrics-snapshot");

  for (const name of ["daily-metrics-snapshot", "sync-orders", "sales-report"]) {
    await until(async () => expect(await jobs.status(name)).toHaveProperty("lastSuccess"));
  }
  await until(async () =>
    expect(await kubectl(["-n", namespace.name, "get", "scheduledjobs"])).toMatch(
      /refresh-rates +every 10s +True +false +Failed .* Error: rates API responded 503/,
    ),
  );
});
