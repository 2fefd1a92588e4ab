// The journal is the one object that says which reserved runs may have started, and how they ended. It has a page for
// each burst.
//
// What must always hold: the entries of a page that a new leader has closed never change again.
import type { Page } from "./page.js";

export type Pages = Record<string, Page>;

/** `version` is undefined for one that is yet to be created. */
export type StoredJournal = { pages: Pages; version: string | undefined };

export interface JournalStore {
  /** Asks the API server, and never a cache. */
  read(): Promise<StoredJournal | undefined>;
  /** Writes only if the journal is still at its version, and gives undefined if it is not. */
  write(journal: StoredJournal): Promise<StoredJournal | undefined>;
}

export function isOpen(page: Page | undefined): boolean {
  return page !== undefined && !page.closed;
}

/** Each change is one guarded write, and gives the pages as they are then stored. */
export class Journal {
  private known: StoredJournal | undefined;
  private latest: Promise<unknown> = Promise.resolve();

  constructor(private readonly store: JournalStore) {}

  /** The pages as they are stored, once the changes that are under way have been made. */
  read(): Promise<Pages> {
    return this.change(() => undefined);
  }

  open(id: string): Promise<Pages> {
    return this.change((pages) => ({ ...pages, [id]: {} }));
  }

  /** Stores each updated page that is still open. The same write drops the pages that are no longer needed. */
  update(updated: Pages, isNeeded: (id: string) => boolean): Promise<Pages> {
    return this.change((pages) => {
      const open = Object.entries(updated).filter(([id]) => isOpen(pages[id]));
      const kept = Object.entries(pages).filter(([id]) => isNeeded(id));
      return open.length > 0 ? Object.fromEntries([...kept, ...open]) : undefined;
    });
  }

  close(id: string): Promise<Pages> {
    return this.change((pages) => (isOpen(pages[id]) ? { ...pages, [id]: { ...pages[id], closed: true } } : undefined));
  }

  /** The next update of the page takes this mark off again. */
  markDelivered(id: string): Promise<Pages> {
    return this.change((pages) => pages[id] && { ...pages, [id]: { ...pages[id], delivered: true } });
  }

  /** Changes go one after another. `edit` gives undefined if there is nothing to change. */
  private change(edit: (pages: Pages) => Pages | undefined): Promise<Pages> {
    const attempt = async (): Promise<Pages> => {
      const remembered = this.known;
      this.known = undefined;
      const journal = remembered ?? (await this.store.read()) ?? { pages: {}, version: undefined };
      const pages = edit(journal.pages);
      // The remembered journal may be out of date, so only a read can show that there is nothing to change.
      if (!pages) return remembered ? attempt() : journal.pages;
      this.known = await this.store.write({ pages, version: journal.version });
      return this.known ? pages : attempt();
    };
    const changed = this.latest.then(attempt, attempt);
    this.latest = changed;
    return changed;
  }
}
