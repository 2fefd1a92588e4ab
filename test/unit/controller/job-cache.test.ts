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
