import { expect, it } from "vitest";
import { GROUP, PLURAL } from "../../src/api/names.js";
import { validateManifest, withoutNulls } from "../../src/api/validate.js";
import { api, useNamespace } from "../support/cluster.js";
import { STORED } from "../support/stored.js";
import { accepted, refused } from "../unit/api/manifest-cases.js";

const namespace = useNamespace("schema");
const dryRun = (job) => api.create(`${namespace.path(PLURAL)}?dryRun=All&fieldValidation=Strict`, job);

it.each(accepted)("the API server and the validator both accept %s", async (_, job) => {
  await expect(dryRun(job)).resolves.toMatchObject({ kind: "ScheduledJob" });
  expect(validateManifest(withoutNulls(job))).toEqual([]);
});

it.each(refused)("the API server and the validator both refuse: %s", async (_, job) => {
  await expect(dryRun(job)).rejects.toMatchObject({ code: expect.toBeOneOf([400, 422]) });
  expect(validateManifest(withoutNulls(job))).not.toEqual([]);
});

it.each(STORED)("the CRD takes the jobs of $version unchanged", async ({ items }) => {
  for (const { metadata, status, ...job } of items) {
    const created = await api.create(namespace.path(PLURAL), { ...job, metadata: { name: metadata.name } });
    const path = `${namespace.path(PLURAL, metadata.name, "status")}?fieldValidation=Strict`;
    const stored = await api.update(path, { ...created, status });
    expect([stored.spec, stored.status]).toEqual([job.spec, status]);
    await api.delete(namespace.path(PLURAL, metadata.name));
  }
});

function fieldsOf(schema, path = "") {
  return Object.entries((schema.items ?? schema).properties ?? {}).flatMap(([name, field]) => [
    [`${path}.${name}`, field],
    ...fieldsOf(field, `${path}.${name}`),
  ]);
}

it("every field of the installed CRD has a description for kubectl explain", async () => {
  const crd = await api.get(`/apis/apiextensions.k8s.io/v1/customresourcedefinitions/${PLURAL}.${GROUP}`);
  const fields = fieldsOf(crd.spec.versions[0].schema.openAPIV3Schema);
  expect(fields.map(([path]) => path)).toEqual(
    expect.arrayContaining([".spec.retry.backoff", ".status.lastRun.id", ".status.requests.id"]),
  );
  expect(fields.filter(([, field]) => !field.description)).toEqual([]);
});
