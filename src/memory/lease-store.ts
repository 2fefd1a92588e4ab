import type { Lease, LeaseStore } from "../controller/ports.js";
import type { Cancel } from "../lib/clock.js";

export class MemoryLeaseStore implements LeaseStore {
  private lease: Lease | undefined;
  private version = 0;
  private readonly watchers = new Set<(lease: Lease) => void>();

  watch(changed: (lease: Lease) => void): Cancel {
    this.watchers.add(changed);
    return () => this.watchers.delete(changed);
  }

  read(): Promise<Lease | undefined> {
    return Promise.resolve(this.lease);
  }

  write(lease: Lease): Promise<Lease | undefined> {
    if (lease.version !== this.lease?.version) return Promise.resolve(undefined);
    const stored = (this.lease = { ...lease, version: String(++this.version) });
    for (const changed of this.watchers) changed(stored);
    return Promise.resolve(stored);
  }

  delete(): void {
    this.lease = undefined;
  }
}
