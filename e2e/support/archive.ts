import { afterAll, beforeAll } from "vitest";
import { api, type Namespace } from "../../test/support/cluster.js";
import { startPostgres } from "../../test/support/postgres.js";

export const ARCHIVE_VALUES = { archive: { secretName: "archive" } };

/** PostgreSQL on this machine, at the address by which Pods reach it. `prepare` is for `useRelease`, which comes after. */
export function useArchive() {
  let postgres, url;
  beforeAll(async () => {
    const [{ status }] = await api.list("/api/v1/nodes");
    const node = status.addresses.find(({ type }) => type === "InternalIP").address;
    // The Docker-free node is this machine. Under kind, this machine is the gateway of the node's network.
    const host = node.replace(/\d+$/, "1");
    postgres = await startPostgres({ listen_addresses: `127.0.0.1,${host}` });
    url = postgres.url.replace("127.0.0.1", host);
  });
  afterAll(() => postgres.close());
  return {
    server: () => postgres,
    prepare: ({ path }: Namespace) =>
      api.create(path("secrets"), { metadata: { name: "archive" }, stringData: { url } }),
  };
}
