import type { Clock } from "../lib/clock.js";
import type { Archive } from "../client/history.js";

const CHECK_EVERY_MS = 2000;

export const ARCHIVE_DOWN =
  "The archive cannot be read, so only recent runs are shown. Jobs go on, and their runs are kept until it is back. The dashboard's log says why.";

/** Whether the archive answers. It asks only while somebody is looking. */
export class ArchiveCheck {
  private isFailing = false;
  private dueAt = 0;
  private going: Promise<boolean> | undefined;

  constructor(
    private readonly archive: Archive,
    private readonly clock: Clock,
    private readonly failed: (error: unknown) => void,
  ) {}

  /** As of the last check. */
  isDown(): boolean {
    if (this.clock.monotonic() >= this.dueAt) void this.isDownNow();
    return this.isFailing;
  }

  isDownNow(): Promise<boolean> {
    return (this.going ??= this.archive
      .runs({ namespace: "", limit: 0 })
      .then(
        () => (this.isFailing = false),
        (error: unknown) => {
          if (!this.isFailing) this.failed(error);
          return (this.isFailing = true);
        },
      )
      .finally(() => {
        this.going = undefined;
        this.dueAt = this.clock.monotonic() + CHECK_EVERY_MS;
      }));
  }
}
