import { expect, it, onTestFinished } from "vitest";
import { Api } from "../../src/kube/client/api.js";
import { connect } from "../../src/kube/client/connection.js";
import { clusterJournalStore } from "../../src/kube/journal-store.js";
import { journalName } from "../../src/api/names.js";
import { api, eventually, kubeconfig, useNamespace } from "../support/cluster.js";
import { ownScheduler } from "../support/scheduler.js";

const namespace = useNamespace("bursts");

it("the journal is written only at its version, and one that was deleted does not come back", async () => {
  const client = new Api(await connect({ kubeconfig, namespace: namespace.name }));
  onTestFinished(() => client.close());
  const store = clusterJournalStore(client, "default");
  expect(await store.read()).toBeUndefined();

  const first = await store.write({ pages: { one: {} }, version: undefined });
  expect(await store.write({ pages: {}, version: undefined })).toBeUndefined();
  const second = await store.write({ ...first, pages: { one: { spans: [[2, "admitted", 250], [1]] } } });
  expect(await store.write({ ...first, pages: {} })).toBeUndefined();
  expect(await store.read()).toEqual({
    pages: { one: { spans: [[2, "admitted", 250], [1]] } },
    version: second.version,
  });

  const { metadata } = await api.get(namespace.path("leases", journalName("default")));
  expect(metadata.managedFields).toBeUndefined();

  await api.delete(namespace.path("leases", journalName("default")));
  expect(await store.write(second)).toBeUndefined();
  expect(await store.read()).toBeUndefined();
});

it("reservations outlive their leader at no cost, and a suspension still wins", async () => {
  const jobs = ownScheduler(namespace, onTestFinished);
  const [leader, follower] = await jobs.startWithFrozenFollower();
  const names = Array.from({ length: 55 }, (_, index) => `job-${index}`);
  // The leader may begin to reserve as late as it likes, so there is a burst every 30 s.
  const spec = { interval: 30, startAt: new Date(Date.now() + 20_000).toISOString().slice(0, 19) + "Z" };
  for (const name of names) await jobs.create(name, "ok", { ...spec, catchUp: "All" });

  const dueAt = await eventually(
    async () => {
      const { scheduledAt } = (await jobs.status("job-0")).reservation;
      expect(Date.parse(scheduledAt) - Date.now()).toBeGreaterThan(3000);
      return Date.parse(scheduledAt);
    },
    { timeout: 100_000 },
  );
  leader.kill();
  await jobs.edit("job-0", { suspend: true });
  follower.kill("SIGCONT");

  const began = () =>
    [leader, follower]
      .flatMap((each) => each.logged("began"))
      .filter(({ scheduledAt }) => Date.parse(scheduledAt) === dueAt);
  for (const name of names.slice(1)) {
    await eventually(async () =>
      expect(Date.parse((await jobs.status(name)).lastSuccess.scheduledAt)).toBeGreaterThanOrEqual(dueAt),
    );
  }
  expect(
    began()
      .map(({ job }) => job)
      .sort(),
  ).toEqual(names.slice(1).sort());
  expect(began().filter(({ time, attempt }) => Date.parse(time) < dueAt || attempt !== 1)).toEqual([]);
  expect(await jobs.status("job-0")).toSatisfy(({ attempt, reservation }) => !attempt && !reservation);

  await eventually(async () => {
    const { metadata } = await api.get(namespace.path("leases", journalName(jobs.scheduler)));
    expect(metadata.annotations["scheduledjobs.dev/pages"]).toMatch(/"packed"/);
  });
}, 240_000);
