import type { Watcher } from "../../engine/ports.js";
import type { Metadata } from "./objects.js";

/** A watched collection, grouped for look-up. It never goes back to an older version of an object. */
export class Mirror<T extends { metadata: Metadata }> implements Watcher<T> {
  private groups = new Map<string, Map<string, T>>();

  constructor(
    private readonly groupOf: (item: T) => string | undefined,
    private readonly on: { changed(item: T): void; deleted?(item: T): void },
  ) {}

  group(key: string): T[] {
    return [...(this.groups.get(key)?.values() ?? [])];
  }

  replaced(items: T[]): void {
    const listed = new Set(items.map((item) => item.metadata.uid));
    for (const group of this.groups.values()) {
      for (const item of group.values()) if (!listed.has(item.metadata.uid)) this.deleted(item);
    }
    for (const item of items) this.changed(item);
  }

  changed(item: T): void {
    const key = this.groupOf(item) ?? "";
    const group = this.groups.get(key) ?? new Map<string, T>();
    const held = group.get(item.metadata.uid);
    if (held && BigInt(held.metadata.resourceVersion) >= BigInt(item.metadata.resourceVersion)) return;
    this.groups.set(key, group.set(item.metadata.uid, item));
    this.on.changed(item);
  }

  /** The answer to a write, which must not bring back an object that has been deleted since. */
  written(item: T): void {
    if (this.groups.get(this.groupOf(item) ?? "")?.has(item.metadata.uid)) this.changed(item);
  }

  deleted(item: T): void {
    const key = this.groupOf(item) ?? "";
    const group = this.groups.get(key);
    group?.delete(item.metadata.uid);
    if (group?.size === 0) this.groups.delete(key);
    this.on.deleted?.(item);
    this.on.changed(item);
  }
}
