// What a handover relies on in Kubernetes' own CronJob controller. Kubernetes' docs do not promise it, so
// npm run test:versions runs this file on each version that is supported.
import { setTimeout as sleep } from "node:timers/promises";
import { expect, it } from "vitest";
import { api, eventually, useNamespace } from "../support/cluster.js";

const namespace = useNamespace("controller");
/** No node takes it. */
const POD = { restartPolicy: "Never", nodeSelector: { no: "node" }, containers: [{ name: "main", image: "none" }] };

const create = (name, spec) =>
  api.create(namespace.path("cronjobs"), {
    metadata: { name },
    spec: { jobTemplate: { metadata: { labels: { of: name } }, spec: { template: { spec: POD } } }, ...spec },
  });
const countJobs = async (name) => (await api.list(namespace.path("jobs"), `of=${name}`)).length;
const setLastScheduleTime = (name, time) =>
  api.patch(namespace.path("cronjobs", name, "status"), { status: { lastScheduleTime: new Date(time).toISOString() } });

it.concurrent.for([
  ["* * * * *", "minutely"],
  ["@every 5s", "often"],
] as const)("under %s, a deadline of 0 starts nothing and warns of nothing", async ([schedule, name], { expect }) => {
  const [stopped, control] = [`stopped-${name}`, `control-${name}`];
  await create(stopped, { schedule, startingDeadlineSeconds: 0 });
  await create(control, { schedule });
  await eventually(async () => expect(await countJobs(control)).toBeGreaterThan(0), { timeout: 100_000 });
  await sleep(10_000);
  const events = await api.list(namespace.path("events"));
  expect([await countJobs(stopped), events.filter(({ involvedObject }) => involvedObject.name === stopped)]).toEqual([
    0,
    [],
  ]);

  await api.patch(namespace.path("cronjobs", stopped), { spec: { startingDeadlineSeconds: null } });
  await eventually(async () => expect(await countJobs(stopped)).toBeGreaterThan(0));
  for (const each of [stopped, control]) await api.delete(namespace.path("cronjobs", each));
});

it("a CronJob that takes the work back starts the latest occurrence, unless lastScheduleTime has that", async () => {
  const DAY = 86_400_000;
  const latest = Math.floor(Date.now() / 60_000 - 5) * 60_000;
  const schedule = `${new Date(latest).getUTCMinutes()} ${new Date(latest).getUTCHours()} * * *`;
  for (const [name, time] of [
    ["told", latest],
    ["untold", latest - 3 * DAY],
  ] as const) {
    await create(name, { schedule, timeZone: "Etc/UTC", startingDeadlineSeconds: 0 });
    await setLastScheduleTime(name, time);
    await api.patch(namespace.path("cronjobs", name), { spec: { startingDeadlineSeconds: null } });
  }
  await eventually(async () => {
    const { status } = await api.get(namespace.path("cronjobs", "untold"));
    expect(Date.parse(status.lastScheduleTime)).toBe(latest);
  });
  expect([await countJobs("told"), await countJobs("untold")]).toEqual([0, 1]);
});
