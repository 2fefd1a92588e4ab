// A bad night as a pager sees it, with the chart on a real cluster.
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, expect, test } from "vitest";
import { isAllowed } from "../../test/support/access.js";
import { api, cluster, eventually } from "../../test/support/cluster.js";
import { startReceiver } from "../../test/support/receiver.js";
import { ownAddress } from "../support/archive.js";
import { useRelease } from "../support/release.js";
import { until } from "../support/wait.js";

const MINUTE = 60_000;
const secret = (key) => ({ secretName: "receivers", key });
const notices = [
  { name: "pager", type: "pagerduty", url: secret("pager"), routingKey: secret("key") },
  { name: "beat", type: "heartbeat", url: secret("beat") },
];

let receiver;
const { namespace, jobs, deploy, cli } = useRelease("pager", { replicas: 1, notices }, async ({ path }) => {
  const host = await cluster.hostAddress();
  receiver = await startReceiver(await ownAddress(host));
  const stringData = { pager: receiver.urlOf("pager", host), beat: receiver.urlOf("beat", host), key: "k".repeat(32) };
  await api.create(path("secrets"), { metadata: { name: "receivers" }, stringData });
});
afterAll(() => receiver.close());

/** As PagerDuty keeps them: a trigger joins the open incident of its key, and a resolve with none is dropped. */
function incidents() {
  const all = [];
  for (const { event_action, dedup_key, payload } of receiver.takenBy("pager").map(({ body }) => JSON.parse(body))) {
    const open = all.find(({ key, isResolved }) => key === dedup_key && !isResolved);
    if (event_action === "resolve") Object.assign(open ?? {}, { isResolved: true });
    else if (open) open.events.push(payload.class);
    else all.push({ key: dedup_key, events: [payload.class], next: payload.custom_details.next, isResolved: false });
  }
  return all;
}

test(
  "a job fails, is suspended, mended and caught up through two deploys, and a stall comes in between",
  { timeout: 12 * MINUTE },
  async () => {
    await jobs.create("export", "fail", { interval: 5, catchUp: "All", retry: { maxAttempts: 1 } });
    await until(() =>
      expect(incidents()).toMatchObject([{ next: `scheduledjobs catch-up export -n ${namespace.name}` }]),
    );
    await cli("suspend", "export");
    await deploy({ podLabels: { round: "1" } });
    await jobs.edit("export", { handler: "./handlers.js#report", interval: "1h" });
    await cli("resume", "export");
    // Until the scheduler has seen these edits, one more occurrence can fall in the suspension.
    await jobs.ready("export");
    await cli("catch-up", "export", "--wait");
    // Not the present time: on a busy machine, the command can end many seconds after the last run.
    const caughtUpAt = Date.parse((await jobs.status("export")).lastRun.finishedAt);
    await deploy({ podLabels: { round: "2" } });

    // The wait for the recovery leaves time for the stall.
    const rolePath = namespace.path("roles", "shop-scheduledjobs");
    const { rules } = await api.get(rolePath);
    const status = { group: "scheduledjobs.dev", resource: "scheduledjobs", subresource: "status" };
    const mayWriteStatus = () =>
      isAllowed("shop-scheduledjobs", { ...status, namespace: namespace.name, verb: "update" });
    expect(await mayWriteStatus()).toBe(true);
    await api.patch(rolePath, { rules: rules.filter(({ resources }) => !resources.includes("scheduledjobs/status")) });
    await until(async () => expect(await mayWriteStatus()).toBe(false));
    await jobs.create("other", "report", { interval: "1h" });
    await until(() => expect(incidents()[1]).toMatchObject({ events: ["scheduler.stalled"], isResolved: false }));
    const beats = receiver.takenBy("beat").length;
    await sleep(MINUTE + 10_000);
    expect(receiver.takenBy("beat")).toHaveLength(beats);
    await api.patch(rolePath, { rules });
    await until(() =>
      expect([incidents()[1].isResolved, receiver.takenBy("beat").length > beats]).toEqual([true, true]),
    );

    await eventually(() => expect(incidents()[0].isResolved).toBe(true), { timeout: 6 * MINUTE });
    expect(Date.now() - caughtUpAt).toBeGreaterThan(5 * MINUTE - 10_000);
    expect(incidents().map(({ events }) => events)).toEqual([["job.failing"], ["scheduler.stalled"]]);
  },
);
