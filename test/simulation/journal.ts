import type { JournalStore, StoredJournal } from "../../src/controller/bursts/journal.js";
import { entriesOf, type Page } from "../../src/controller/bursts/page.js";
import type { Link } from "./link.js";
import { INJECTED, type World } from "./world.js";

const NOTHING_ADMITTED = { pages: new Proxy({}, { get: () => ({ closed: true }) }), version: undefined };

/** The journal of bursts, as the API server keeps it. */
export class JournalObject {
  private stored: StoredJournal | undefined;
  private version = 0;

  constructor(private readonly world: World) {}

  delete(): boolean {
    const existed = this.stored !== undefined;
    this.stored = undefined;
    return existed;
  }

  over(link: Link, who: string): JournalStore {
    const { world } = this;
    const { without } = world.options;
    const call = <T>(kind: "read" | "write", effect: () => T): Promise<T> =>
      world.hasLasting("the journal is refused", who)
        ? Promise.reject(INJECTED)
        : link.call(kind, `journal ${kind}`, effect);
    const write = (journal: StoredJournal): StoredJournal | undefined => {
      if (journal.version !== this.stored?.version) return undefined;
      const version = String(++this.version);
      const pages = Object.entries(journal.pages).map(([id, page]) => [
        id,
        {
          ...page,
          ...(without === "admission" && { packed: undefined, spans: [] }),
          ...(without === "closing" && { closed: undefined }),
        },
      ]);
      this.stored = { pages: Object.fromEntries(pages), version };
      world.burstChecks.journalWritten(this.stored.pages);
      world.trace?.(who, `journal ${Object.entries(this.stored.pages).map(showPage).join("; ")}`);
      return { ...journal, version };
    };
    const read = (): StoredJournal | undefined => {
      // A loss matters most just before a new leader looks.
      if (this.stored && world.strikes("journal deleted", 0.2, who)) this.delete();
      return this.stored ?? (without === "lost-page" ? NOTHING_ADMITTED : undefined);
    };
    return {
      read: () => call("read", read),
      write: (journal) => call("write", () => write(journal)),
    };
  }
}

function showPage([name, page]: [string, Page]): string {
  const slots = entriesOf(page).map((entry) => (entry ? `${entry.mark}${entry.endedMs ?? ""}` : "-"));
  return [name, page.closed && "closed", page.delivered && "delivered", ...slots].filter(Boolean).join(" ");
}
