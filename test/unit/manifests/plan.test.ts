import { expect, it } from "vitest";
import { planApply } from "../../../src/manifests/plan.js";
import { DEFINED_IN_CODE_LABEL } from "../../../src/api/names.js";
import { manifest } from "../api/manifest-cases.js";

const byHand = (name, handler, spec = {}) => manifest({ handler, ...spec }, { name });
const fromCode = (name, handler = "./schedule.js", spec = {}) =>
  manifest({ handler, ...spec }, { name, labels: { [DEFINED_IN_CODE_LABEL]: "true" } });

function plan(...existing) {
  const { conflicts, removed, orphans } = planApply(
    {
      reference: "./schedule.js",
      manifests: [fromCode("kept")],
      schedulers: ["default"],
      isGone: (h) => h === "./old.js",
    },
    existing,
  );
  const names = (jobs) => jobs.map((job) => job.metadata.name);
  return { conflicts, removed: names(removed), orphans: names(orphans) };
}

it("only what this schedule made for this scheduler is removed", () => {
  const others = [
    byHand("by-hand", "./schedule.js"),
    fromCode("of-another-schedule", "./reports.js"),
    fromCode("of-another-export", "./schedule.js#reports"),
    fromCode("of-another-app", "./schedule.js", { scheduler: "blog" }),
  ];
  expect(plan(fromCode("kept"), fromCode("dropped"), ...others)).toEqual({
    conflicts: [],
    removed: ["dropped"],
    orphans: [],
  });
});

it("a schedule that is gone and shares a job with this one was renamed to it", () => {
  expect(plan(fromCode("kept", "./old.js"), fromCode("dropped", "./old.js"))).toEqual({
    conflicts: [],
    removed: ["dropped"],
    orphans: [],
  });
});

it("the jobs of a schedule that is gone and shares none are left", () => {
  expect(plan(fromCode("stray", "./old.js"))).toEqual({ conflicts: [], removed: [], orphans: ["stray"] });
});

it.each([
  ["written by hand with the handler ./jobs.js", byHand("kept", "./jobs.js")],
  ["written by hand with the handler ./old.js", byHand("kept", "./old.js")],
  ["from the schedule ./reports.js", fromCode("kept", "./reports.js")],
  ["for the scheduler blog", fromCode("kept", "./schedule.js", { scheduler: "blog" })],
])("a name is not taken from a job %s", (conflict, job) => {
  expect(plan(job).conflicts).toEqual([expect.stringContaining(conflict)]);
});

it("a job that was pointed at this schedule by hand is taken over", () => {
  expect(plan(byHand("kept", "./schedule.js")).conflicts).toEqual([]);
});
