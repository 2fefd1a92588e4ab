// The one object that says which reservations may have started, and which have succeeded.
export const MARKS = { none: ".", admitted: "a", succeeded: "s" } as const;
export type Mark = (typeof MARKS)[keyof typeof MARKS];

/** One burst. It is opened before any reservation names it, so a page that is missing has been lost. */
export interface Page {
  /** One character for each slot. */
  marks: string;
  /** Set by a new leader. The marks are then final. */
  closed?: boolean;
}

export type Pages = Record<string, Page>;

export interface StoredJournal {
  pages: Pages;
  /** Undefined for one that is yet to be created. */
  version: string | undefined;
}

export interface JournalStore {
  /** Never stale. */
  read(): Promise<StoredJournal | undefined>;
  /** Writes only if the journal is still at its version, and gives undefined if it is not. */
  write(journal: StoredJournal): Promise<StoredJournal | undefined>;
}

export function markOf(page: Page | undefined, slot: number): Mark {
  return (page?.marks[slot] as Mark | undefined) ?? MARKS.none;
}

export function isOpen(page: Page | undefined): boolean {
  return page !== undefined && !page.closed;
}

/** Each change is one guarded write, and gives the page as it is then stored. */
export class Journal {
  private known: StoredJournal | undefined;
  private latest: Promise<unknown> = Promise.resolve();

  constructor(private readonly store: JournalStore) {}

  open(id: string): Promise<Page | undefined> {
    return this.change(id, (pages) => ({ ...pages, [id]: { marks: "" } }));
  }

  /** Changes nothing unless the page is open. With `isNeeded`, it also drops the other pages that are not. */
  mark(id: string, marks: string, isNeeded: (id: string) => boolean = () => true): Promise<Page | undefined> {
    return this.change(id, (pages) => {
      const kept = Object.entries(pages).filter(([other]) => isNeeded(other));
      return isOpen(pages[id]) ? { ...Object.fromEntries(kept), [id]: { marks } } : undefined;
    });
  }

  close(id: string): Promise<Page | undefined> {
    return this.change(id, (pages) =>
      isOpen(pages[id]) ? { ...pages, [id]: { ...pages[id]!, closed: true } } : undefined,
    );
  }

  private change(id: string, edit: (pages: Pages) => Pages | undefined): Promise<Page | undefined> {
    const attempt = async (): Promise<Page | undefined> => {
      const remembered = this.known;
      this.known = undefined;
      const journal = remembered ?? (await this.store.read()) ?? { pages: {}, version: undefined };
      const pages = edit(journal.pages);
      // Only a read can vouch that there is nothing to change.
      if (!pages) return remembered ? attempt() : journal.pages[id];
      this.known = await this.store.write({ pages, version: journal.version });
      return this.known ? pages[id] : attempt();
    };
    return (this.latest = this.latest.then(attempt, attempt));
  }
}
