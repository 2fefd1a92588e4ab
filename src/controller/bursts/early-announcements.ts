// Status can lag minutes behind a large burst, and the journal has no room for a run's summary. So a run whose end is in
// the journal goes to the log and the listeners at once, from memory. A deploy or a deletion then costs them nothing.
//
// What must always hold: a page is marked `delivered` only if every listener has had each run that ended on it.
import type { ScheduledJob } from "../../api/scheduled-job.js";
import type { Write } from "../../rules/decide.js";
import type { Host, Verdict } from "../feature.js";
import type { OutboxDelivery } from "../outbox/delivery.js";
import { isEnd } from "./page.js";
import type { PageWriter } from "./page-writer.js";
import type { Reservations } from "./reservations.js";

interface Parts {
  pageWriter: PageWriter;
  reservations: Reservations;
  outbox: OutboxDelivery;
}

export class EarlyAnnouncements {
  constructor(
    private readonly host: Host,
    private readonly parts: Parts,
  ) {}

  /** Call each time that the job is reconciled. */
  update(job: ScheduledJob, verdict: Verdict): void {
    const { reservations, outbox } = this.parts;
    const slot = reservations.slotOf(job);
    const write = verdict?.write;
    if (slot && write && isEnd(slot.storedEntry) && !slot.isAnnounced) {
      slot.isAnnounced = true;
      this.host.announceEarly(job, onlyLastRunOf(job, write));
    }
    const awaitsAnnouncement = slot !== undefined && isEnd(slot.entry) && !slot.isAnnounced;
    if (!awaitsAnnouncement && !outbox.isDelivering(job.metadata.uid)) this.forget(job.metadata.uid);
  }

  forget(uid: string): void {
    for (const { undelivered } of this.parts.reservations.bursts) undelivered.delete(uid);
  }

  /** Marking a page takes a journal write, which could delay a start. So a page is marked only once no run waits. */
  markDeliveredPages(): void {
    const { reservations, pageWriter } = this.parts;
    for (const burst of reservations.bursts) {
      const isDelivered = burst.hasUnmarkedEnds && burst.undelivered.size === 0;
      if (!isDelivered || burst.waiting.size > 0 || pageWriter.hasUnwritten) continue;
      burst.hasUnmarkedEnds = false;
      void pageWriter.markDelivered(burst);
    }
  }
}

/** The write may end other runs too, such as an occurrence that it skips. Those hold only once it is stored. */
function onlyLastRunOf({ status: { lastRun, outbox: stored = [] } }: ScheduledJob, write: Write): Write {
  const outbox = write.status.outbox?.filter(
    ({ run }) => run.id === lastRun?.id || stored.some((each) => each.run === run),
  );
  return {
    ...write,
    status: { ...write.status, outbox },
    changes: write.changes.filter(({ id }) => id === lastRun?.id),
  };
}
