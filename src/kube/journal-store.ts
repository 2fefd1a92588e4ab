import type { JournalStore, Pages, StoredJournal } from "../controller/bursts/journal.js";
import { GROUP, journalName } from "../api/names.js";
import { ignoring } from "./client/api-error.js";
import type { Api } from "./client/api.js";
import type { StoredLease } from "./objects.js";

const PAGES = `${GROUP}/pages`;

/**
 * Keeps the journal in an annotation of a Lease that nobody holds. A Lease is cheap to write, and the scheduler already
 * has the permission to create one.
 */
export function clusterJournalStore(api: Api, scheduler: string): JournalStore {
  const name = journalName(scheduler);
  return {
    read: () => api.send<StoredLease>("GET", api.path("leases", name)).then(toJournal, ignoring(404)),

    write({ pages, version }) {
      // Without the UID, a PUT would create a Lease that has been deleted, and so bring its pages back.
      const [uid, resourceVersion] = version?.split("/") ?? [];
      // One empty entry clears managedFields. To keep track of them is a quarter of what this write costs the API server.
      const managedFields = version && [{}];
      const annotations = { [PAGES]: JSON.stringify(pages) };
      const body = { metadata: { name, uid, resourceVersion, managedFields, annotations } };
      const written = version
        ? api.send<StoredLease>("PUT", api.path("leases", name), { body }).catch(ignoring(404, 409))
        : api.send<StoredLease>("POST", api.path("leases"), { body }).catch(ignoring(409));
      return written.then((stored) => stored && toJournal(stored));
    },
  };
}

function toJournal({ metadata: { uid, resourceVersion, annotations } }: StoredLease): StoredJournal {
  return { pages: JSON.parse(annotations?.[PAGES] ?? "{}") as Pages, version: `${uid}/${resourceVersion}` };
}
