import { WatchCache, type CacheHooks } from "../../engine/watch-cache.js";
import type { Cancel } from "../../lib/clock.js";
import type { Api } from "./client/api.js";
import type { Selection } from "./client/watch.js";
import type { Metadata } from "./objects.js";

export type CollectionHooks<T> = CacheHooks<T> & { failed(error: unknown): void };

/** Objects that only Job mode needs. They are watched on demand, so a scheduler without it needs no permission. */
export class Collection<T extends { metadata: Metadata }> extends WatchCache<T> {
  private firstAnswer: Promise<void> | undefined;
  private cancel: Cancel | undefined;
  private hasListed = false;
  private failure: unknown;
  private isStopped = false;

  constructor(
    private readonly api: Api,
    private readonly selection: Selection,
    private readonly on: CollectionHooks<T>,
  ) {
    super(on);
  }

  open(): void {
    if (this.isStopped) return;
    this.firstAnswer ??= new Promise((answered) => {
      const replaced = (items: T[]): void => {
        this.hasListed = true;
        this.replaced(items);
        answered();
      };
      const failed = (error: unknown): void => {
        this.failure = error;
        this.on.failed(error);
        answered();
      };
      const watcher = { replaced, changed: this.changed.bind(this), deleted: this.deleted.bind(this) };
      this.cancel = this.api.watch(this.selection, watcher, failed);
    });
  }

  /** Resolves once it has been listed. Until then it rejects with the latest failure to. */
  async listed(): Promise<void> {
    this.open();
    await this.firstAnswer;
    if (!this.hasListed) throw this.failure;
  }

  /** Until it is opened again. */
  close(): void {
    this.cancel?.();
    this.firstAnswer = undefined;
  }

  stop(): void {
    this.isStopped = true;
    this.cancel?.();
  }
}
