import { expect, it } from "vitest";
import { JobCache } from "../../../src/controller/job-cache.js";

const version = (resourceVersion, history) => ({
  metadata: { name: "job", uid: "job", resourceVersion },
  status: { history },
});

it("a new version shares the history entries that stay, and takes those that were added or grew", () => {
  const cache = new JobCache(undefined);
  const failed = { id: "a", status: "Failed" };
  cache.changed(version("1", [{ id: "b", status: "Skipped", count: 1 }, failed]));
  const next = version("2", [
    { id: "c", status: "Succeeded" },
    { id: "b", status: "Skipped", count: 2 },
    { ...failed },
  ]);
  cache.changed(next);
  expect(cache.get("job")).toEqual(next);
  expect(cache.get("job").status.history[2]).toBe(failed);
});

it("goes back to a restored etcd's version, also when the jobs are listed again during the read that proves it", async () => {
  let answer;
  const cache = new JobCache({ read: () => new Promise((resolve) => (answer = resolve)) });
  cache.replaced([version("9", [])]);
  cache.replaced([version("3", [])]);
  const refreshed = cache.refresh("job");
  cache.replaced([version("3", [])]);
  answer(version("3", []));
  await refreshed;
  expect(cache.get("job").metadata.resourceVersion).toBe("3");
});

it.each([
  ["a list that was older than the read does not bring back a deleted job", undefined, []],
  ["a restored etcd does bring back a deleted job", version("4", []), ["4"]],
])("%s", async (_what, secondAnswer, versions) => {
  const answers = [undefined, secondAnswer];
  const cache = new JobCache({ read: async () => answers.shift() });
  cache.replaced([version("9", [])]);
  await cache.refresh("job");
  cache.replaced([version("3", [])]);
  cache.changed(version("4", []));
  await new Promise(setImmediate);
  expect(cache.existing().map(({ metadata }) => metadata.resourceVersion)).toEqual(versions);
});

it("keeps nothing of a job that it has forgotten", () => {
  const cache = new JobCache(undefined);
  cache.changed(version("1", []));
  cache.deleted(version("2", []));
  cache.forget(cache.get("job"));
  cache.markStale("job");
  expect(cache.isStale("job")).toBe(false);
});
