import { InformerCache, type CacheHooks } from "../controller/informer-cache.js";
import type { Cancel } from "../lib/clock.js";
import type { Api } from "./client/api.js";
import type { Selection } from "./client/watch.js";
import type { Metadata } from "./objects.js";

export type InformerHooks<T> = CacheHooks<T> & { failed(error: unknown): void };

/** The watch of one namespace, or of all. */
interface Scope {
  firstAnswer: Promise<void>;
  cancel?: Cancel;
  hasListed?: boolean;
  failure?: unknown;
}

/**
 * Watches and caches objects that only Job mode needs. The watch starts on demand, so that a scheduler that does not
 * use Job mode needs no permission for them.
 */
export class Informer<T extends { metadata: Metadata }> extends InformerCache<T> {
  private readonly scopes = new Map<string, Scope>();
  private isStopped = false;

  /** If `api` spans all namespaces, one watch serves them all. Otherwise each namespace gets a watch of its own. */
  constructor(
    private readonly api: Api,
    private readonly selection: Selection,
    private readonly on: InformerHooks<T>,
  ) {
    super(on);
  }

  open(namespace: string): Scope | undefined {
    const key = this.api.namespace && namespace;
    if (this.isStopped || this.scopes.has(key)) return this.scopes.get(key);
    let answered = (): void => {};
    const scope: Scope = { firstAnswer: new Promise((resolve) => (answered = resolve)) };
    this.scopes.set(key, scope);
    const replaced = (items: T[]): void => {
      scope.hasListed = true;
      this.replaced(items, key);
      answered();
    };
    const failed = (error: unknown): void => {
      scope.failure = error;
      this.on.failed(error);
      answered();
    };
    const watcher = { replaced, changed: this.changed.bind(this), deleted: this.deleted.bind(this) };
    scope.cancel = this.api.inNamespace(key).watch(this.selection, watcher, failed);
    return scope;
  }

  /**
   * Resolves if the namespace has been listed, after waiting for the first try. Otherwise rejects with the latest
   * failure.
   */
  async listed(namespace: string): Promise<void> {
    const scope = this.open(namespace);
    await scope?.firstAnswer;
    if (!scope?.hasListed) throw scope?.failure;
  }

  /** Ends the watches. Unlike after `stop`, they can be opened again. */
  close(): void {
    for (const { cancel } of this.scopes.values()) cancel?.();
    this.scopes.clear();
  }

  stop(): void {
    this.isStopped = true;
    for (const { cancel } of this.scopes.values()) cancel?.();
  }
}
