import { expect, it } from "vitest";
import { validateManifest, withoutNulls } from "../../../src/api/validate.js";
import { accepted, manifest, refused } from "./manifest-cases.js";

const messages = (job) => validateManifest(withoutNulls(job)).map(({ message }) => message);

it.each(accepted)("the validator accepts %s", (_, job) => {
  expect(messages(job)).toEqual([]);
});

it.each(refused)("the validator says only: %s", (message, job) => {
  expect(messages(job)).toEqual([expect.stringContaining(message)]);
});

it("the validator reports every problem at once, each with its field", () => {
  const job = manifest({ timeZone: "UTC", timeout: "soon", retry: { maxAttempts: 0 }, job: {} }, { name: "A" });
  const fields = validateManifest(job).map(({ path }) => path.join("."));
  expect(fields.sort()).toEqual(["metadata.name", "spec", "spec.retry.maxAttempts", "spec.timeZone", "spec.timeout"]);
});

it("a null is dropped from spec but kept inside args", () => {
  expect(withoutNulls(manifest({ timeout: null, args: { since: null } }))).toEqual(manifest({ args: { since: null } }));
});
