/** Works on keys a few at a time, and on each key once at a time. Keys that can wait go after those that cannot. */
export class WorkQueue {
  private readonly urgent = new Set<string>();
  private readonly patient = new Set<string>();
  /** Being worked on, and whether each was added again meanwhile. */
  private readonly working = new Map<string, boolean>();
  private scheduled = false;

  constructor(
    private readonly concurrency: number,
    private readonly worker: {
      canWait(key: string): boolean;
      /** Never rejects. */
      work(key: string): Promise<void>;
      progressed(): void;
    },
  ) {}

  get isIdle(): boolean {
    return this.urgent.size + this.patient.size + this.working.size === 0;
  }

  add(key: string): void {
    if (this.working.has(key)) {
      this.working.set(key, true);
    } else if (!this.urgent.has(key) && !this.patient.has(key)) {
      (this.worker.canWait(key) ? this.patient : this.urgent).add(key);
      this.schedule();
    }
  }

  private schedule(): void {
    if (this.scheduled) return;
    this.scheduled = true;
    queueMicrotask(() => {
      this.scheduled = false;
      for (const lane of [this.urgent, this.patient]) {
        for (const key of lane) {
          if (this.working.size >= this.concurrency) return;
          lane.delete(key);
          void this.work(key);
        }
      }
    });
  }

  private async work(key: string): Promise<void> {
    this.working.set(key, false);
    await this.worker.work(key);
    const again = this.working.get(key);
    this.working.delete(key);
    if (again) this.add(key);
    this.schedule();
    this.worker.progressed();
  }
}
