import { expect } from "vitest";
import { REQUEST_ANNOTATION } from "../../src/api/names.js";
import { toManifest } from "../../src/api/scheduled-job.js";
import { api, eventually, type Namespace } from "./cluster.js";

/** Creating, editing and awaiting the ScheduledJobs of a namespace. */
export function jobsIn(namespace: Namespace) {
  const path = (...rest: string[]) => namespace.path("scheduledjobs", ...rest);
  const get = (name: string) => api.get(path(name));
  const status = async (name: string) => (await get(name)).status;
  return {
    get,
    status,
    names: async () => (await api.list(path())).map((job) => job.metadata.name),
    create: (name: string, spec, labels?) =>
      api.create(path(), { ...toManifest(name, spec), metadata: { name, labels } }),
    edit: (name: string, spec) => api.patch(path(name), { spec }),
    delete: (name: string) => api.delete(path(name)),
    /** Waits for a scheduler to have seen the job, then places the request annotation. */
    async request(name: string, value = String(Math.random())) {
      await eventually(async () => expect((await status(name)).cursor).toBeDefined());
      await api.patch(path(name), { metadata: { annotations: { [REQUEST_ANNOTATION]: value } } });
    },
    /** Waits until status matches, and gives it. */
    reaches: (name: string, expected, options?) =>
      eventually(async () => {
        const current = await status(name);
        expect(current).toMatchObject(expected);
        return current;
      }, options),
  };
}
