import { expect, test } from "vitest";
import { render } from "./render.js";

test("only the scheduler gets the archive's URL, and only if there is one", async () => {
  const archive = { secretName: "audit", secretKey: "dsn", retention: "90d" };
  const [chart, plain] = await Promise.all([render({ archive, schedule: "./schedule.js" }), render()]);

  expect(chart.schedulerPod.spec.containers[0].env).toEqual(
    expect.arrayContaining([
      { name: "SCHEDULEDJOBS_ARCHIVE_URL", valueFrom: { secretKeyRef: { name: "audit", key: "dsn" } } },
      { name: "SCHEDULEDJOBS_ARCHIVE_RETENTION", value: "90d" },
    ]),
  );
  expect(JSON.stringify([chart.all.filter(({ kind }) => kind !== "Deployment"), plain.all])).not.toContain(
    "ARCHIVE_URL",
  );
});
