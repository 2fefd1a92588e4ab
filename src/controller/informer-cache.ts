// The objects of one kind as a watch has shown them, by UID.
//
// What must always hold: the cache never goes back to an older version of an object, unless `set` tells it to.
import type { Watcher } from "./ports.js";

interface Versioned {
  metadata: { uid: string; resourceVersion: string; namespace?: string };
}

export interface CacheHooks<T> {
  /** The key under which `group` finds an object. It must not change in the object's life. */
  groupOf?(item: T): string | undefined;
  /** Gives what to hold in place of an object's new version. `held` is the version before. */
  merge?(item: T, held: T): T;
  changed?(item: T): void;
  deleted?(item: T): void;
}

export class InformerCache<T extends Versioned> implements Watcher<T> {
  private readonly items = new Map<string, T>();
  private readonly groups = new Map<string, Set<string>>();
  /** The latest resourceVersion that the watch has shown, by namespace, since each namespace may have its own watch. */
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

  /** Takes in the answer to a read or a write. That may come after the watch has shown a deletion, and must not undo it. */
  answered(item: T): void {
    if (this.items.has(item.metadata.uid) || this.isAheadOfWatch(item)) this.setIfNewer(item);
  }

  /** Holds this version, even if it is older. */
  set(item: T): void {
    const { uid } = item.metadata;
    const held = this.items.get(uid);
    const key = this.hooks.groupOf?.(item);
    if (!held && key !== undefined) this.groups.set(key, (this.groups.get(key) ?? new Set<string>()).add(uid));
    const merged = (held && this.hooks.merge?.(item, held)) ?? item;
    this.items.set(uid, merged);
    this.hooks.changed?.(merged);
  }

  remove(item: T): void {
    const { uid } = item.metadata;
    const held = this.items.get(uid);
    if (!held) return;
    this.items.delete(uid);
    const key = this.hooks.groupOf?.(held) ?? "";
    const group = this.groups.get(key);
    if (group?.delete(uid) && group.size === 0) this.groups.delete(key);
    // A deletion can bring a last version that the watch has not shown before.
    const isNewer = versionOf(item) > versionOf(held);
    this.hooks.deleted?.(isNewer ? (this.hooks.merge?.(item, held) ?? item) : held);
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
