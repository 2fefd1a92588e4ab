import type { Watcher } from "./ports.js";

interface Versioned {
  metadata: { uid: string; resourceVersion: string; namespace?: string };
}

export interface CacheHooks<T> {
  /** The key under which `group` finds an object. It must not change in the object's life. */
  groupOf?(item: T): string | undefined;
  /** What to hold in place of an object's new version. */
  merge?(item: T, held: T): T;
  changed?(item: T): void;
  deleted?(item: T): void;
}

/** A watched collection, by UID. It holds the newest version seen of each object, and never goes back to an older. */
export class InformerCache<T extends Versioned> implements Watcher<T> {
  private readonly items = new Map<string, T>();
  private readonly groups = new Map<string, Set<string>>();
  /** How far the watch has got in each namespace, which may have one of its own. */
  private readonly watched = new Map<string | undefined, bigint>();

  constructor(private readonly hooks: CacheHooks<T> = {}) {}

  get(uid: string): T | undefined {
    return this.items.get(uid);
  }

  all(): T[] {
    return [...this.items.values()];
  }

  group(key: string): T[] {
    return [...(this.groups.get(key) ?? [])].flatMap((uid) => this.items.get(uid) ?? []);
  }

  replaced(items: T[], namespace?: string): void {
    const listed = new Set(items.map((item) => item.metadata.uid));
    for (const [uid, item] of this.items)
      if (!listed.has(uid) && (!namespace || item.metadata.namespace === namespace)) this.remove(item);
    for (const item of items) this.changed(item);
  }

  changed(item: T): void {
    this.noteWatched(item);
    this.setIfNewer(item);
  }

  deleted(item: T): void {
    this.noteWatched(item);
    this.remove(item);
  }

  /** From a read or a write. Its answer may come after the watch has shown a deletion, which it must not undo. */
  answered(item: T): void {
    if (this.items.has(item.metadata.uid) || this.isAheadOfWatch(item)) this.setIfNewer(item);
  }

  /** Whatever its version. */
  set(item: T): void {
    const { uid } = item.metadata;
    const held = this.items.get(uid);
    const key = this.hooks.groupOf?.(item);
    if (!held && key !== undefined) this.groups.set(key, (this.groups.get(key) ?? new Set<string>()).add(uid));
    this.replace((held && this.hooks.merge?.(item, held)) ?? item);
  }

  /** Holds this in place of an object, as it is. */
  replace(item: T): void {
    this.items.set(item.metadata.uid, item);
    this.hooks.changed?.(item);
  }

  remove(item: T): void {
    const { uid } = item.metadata;
    const held = this.items.get(uid);
    if (!held) return;
    this.items.delete(uid);
    const key = this.hooks.groupOf?.(held) ?? "";
    const group = this.groups.get(key);
    if (group?.delete(uid) && group.size === 0) this.groups.delete(key);
    this.hooks.deleted?.(versionOf(item) > versionOf(held) ? (this.hooks.merge?.(item, held) ?? item) : held);
  }

  private setIfNewer(item: T): void {
    const held = this.items.get(item.metadata.uid);
    if (!held || versionOf(item) > versionOf(held)) this.set(item);
  }

  private noteWatched(item: T): void {
    if (this.isAheadOfWatch(item)) this.watched.set(item.metadata.namespace, versionOf(item));
  }

  private isAheadOfWatch(item: T): boolean {
    return versionOf(item) > (this.watched.get(item.metadata.namespace) ?? 0n);
  }
}

export function versionOf({ metadata }: Versioned): bigint {
  return BigInt(metadata.resourceVersion);
}
