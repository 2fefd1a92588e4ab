// Loaded only where `notices` has an entry.
import type { Logger } from "pino";
import { Counter, Gauge, type Registry } from "prom-client";
import { beat, sendMessages, type ReceiverSettings } from "./receiver.js";
import type { ControllerPorts } from "../controller/controller.js";
import type { Answer } from "./http.js";
import { Notifier } from "./notifier.js";
import type { Destination } from "./outlet.js";
import type { SchedulerName } from "./stall-watch.js";
import type { Cancel, Clock } from "../lib/clock.js";
import { failureLog } from "../lib/failure-log.js";
import { parseSelector } from "../api/selector.js";
import { MINUTE, SECOND } from "../schedule/duration.js";

/** So that a heartbeat which fails, or a leader that is new, need not wait for the next minute. */
const HEARTBEAT_TICK_MS = 5 * SECOND;

export interface NoticeSettings {
  receivers: ReceiverSettings[];
  dashboardUrl?: string;
}

export interface StartedNotices {
  notifier: ControllerPorts["notifier"];
  /** Beats for as long as `isLeading` holds, and the replica can write status. */
  startHeartbeats(isLeading: () => boolean): Cancel;
}

export function startNotices(
  { receivers, dashboardUrl }: NoticeSettings,
  scheduler: SchedulerName,
  { clock, log, registry }: { clock: Clock; log: Logger; registry?: Registry },
): StartedNotices {
  let notifier: Notifier | undefined;
  const logFailure = failureLog(log, clock);
  const ofDestination = { labelNames: ["destination"], registers: registry ? [registry] : [] };
  const failures = new Counter({
    name: "scheduledjobs_notice_failures_total",
    help: "Notices and heartbeats that a destination did not take.",
    ...ofDestination,
  });
  for (const { name } of receivers) failures.inc({ destination: name }, 0);
  new Gauge({
    name: "scheduledjobs_notices_waiting",
    help: "How many jobs have a notice that a destination has yet to get.",
    ...ofDestination,
    collect() {
      for (const [destination, count] of notifier?.backlog() ?? []) this.set({ destination }, count);
    },
  });

  const noted = ({ name }: ReceiverSettings, sent: Promise<Answer>): Promise<void> =>
    sent.then(
      () => {},
      (error: Error) => {
        failures.inc({ destination: name });
        logFailure(`could not tell ${name}; will try again`, error.message, { destination: name });
        throw error;
      },
    );

  function toDestination(receiver: ReceiverSettings): Destination {
    const { name, type, selector = "", namespaces } = receiver;
    const matches = parseSelector(selector);
    return {
      name,
      gathers: type === "chat" || type === "teams",
      ignoresNeedlessClosing: type === "pagerduty",
      wants: ({ metadata }) => (namespaces?.includes(metadata.namespace) ?? true) && matches(metadata.labels),
      send: (messages) => noted(receiver, sendMessages(receiver, messages, dashboardUrl)),
    };
  }

  function keepBeating(receiver: ReceiverSettings, isLeading: () => boolean): Cancel {
    let dueAt = -Infinity;
    let cancel: Cancel;
    const tick = (): void => {
      cancel = clock.after(HEARTBEAT_TICK_MS, tick);
      if (!isLeading() || notifier?.stalls.isFailing) return;
      // Half a tick early, or the ticks' own drift would make each minute 65 s.
      if (clock.monotonic() < dueAt - HEARTBEAT_TICK_MS / 2) return;
      dueAt = clock.monotonic() + MINUTE;
      noted(receiver, beat(receiver)).catch(({ retryAfterMs = 0 }: { retryAfterMs?: number }) => {
        dueAt = clock.monotonic() + Math.min(Math.max(retryAfterMs, 2 * HEARTBEAT_TICK_MS), MINUTE);
      });
    };
    tick();
    return () => cancel();
  }

  const destinations = receivers.filter(({ type }) => type !== "heartbeat").map(toDestination);
  return {
    notifier: (host) => (notifier = new Notifier(destinations, scheduler, clock, host)),
    startHeartbeats(isLeading) {
      const cancels = receivers.filter(({ type }) => type === "heartbeat").map((each) => keepBeating(each, isLeading));
      return () => cancels.forEach((cancel) => cancel());
    },
  };
}
