import type { Api } from "./api.js";
import type { Resource } from "./requests.js";

const METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

/** For hints and completion. Several times as fast as a list, but from the API server's cache, which may be behind. */
export async function listNames(api: Api, resource: Resource): Promise<string[]> {
  const call = { accept: METADATA_ONLY, query: { resourceVersion: 0 } };
  const { items } = await api.send<{ items: { metadata: { name: string } }[] }>("GET", api.path(resource), call);
  return items.map(({ metadata }) => metadata.name);
}
