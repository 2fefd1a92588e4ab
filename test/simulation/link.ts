import type { Cancel } from "../../src/lib/clock.js";
import type { Watcher } from "../../src/controller/ports.js";
import type { Process } from "./process.js";
import { INJECTED, type World } from "./world.js";

const CALL_TIMEOUT_MS = 10_000;
/** For an API server that is busy, and still makes the write. */
const QUEUE_TIMEOUT_MS = 35_000;

/** One replica's way to the API server, with all that can go wrong on it. */
export class Link {
  constructor(
    private readonly world: World,
    private readonly process: Process,
  ) {}

  /** `exposure` scales the odds of a fault: the Lease's calls are many, and would otherwise draw nearly all. */
  call<T>(kind: "read" | "write", what: string, effect: () => T | Promise<T>, exposure = 1): Promise<T> {
    const { world, process } = this;
    const { random, timeline } = world;
    return new Promise((resolve, reject) => {
      const fail = (): void => void process.after(random.spread(1, CALL_TIMEOUT_MS), () => reject(INJECTED));
      const strikes = (fault: Parameters<World["strikes"]>[0]): boolean =>
        world.strikes(fault, 0.08 * exposure, process.name, what);
      const arrive = (): void => {
        const result = effect();
        this.betweenSteps(what, exposure);
        if (process.isPartitioned || (kind === "write" && strikes("write committed without an answer"))) fail();
        else process.after(world.latency(), () => resolve(result));
      };
      const send = (): void => {
        if (process.isPartitioned || strikes("call lost")) return fail();
        if (kind === "read" || !strikes("write delayed past its error")) {
          const queuedMs = what === "status write" ? world.writeDelay() : 0;
          if (queuedMs > QUEUE_TIMEOUT_MS) {
            world.noteOnce("write timed out");
            process.after(QUEUE_TIMEOUT_MS, () => reject(INJECTED));
          }
          return timeline.after(world.latency() + queuedMs, arrive);
        }
        fail();
        timeline.after(random.spread(300, 90_000), () => {
          world.trace?.(process.name, `its delayed ${what} arrives`);
          void Promise.resolve(effect()).then((result) => result && world.note("delayed write took effect"));
        });
      };
      this.betweenSteps(what, exposure);
      if (process.isPaused) process.after(0, send);
      else if (!process.isDead) send();
    });
  }

  /** Events come in order but late. After a break, whatever happened meanwhile shows only in a new list. */
  watch<T>(
    what: string,
    source: (watcher: Watcher<T>) => Cancel,
    watcher: Watcher<T>,
    isRefused = () => false,
  ): Cancel {
    const { world, process } = this;
    const inFlight: (() => void)[] = [];
    let arrivesAt = 0;
    let cancelled = false;
    let unsubscribe: Cancel | undefined;

    const connect = (): void => {
      if (cancelled) return;
      if (process.isPartitioned) return reconnect(process.partitionedUntil - world.now);
      if (isRefused()) return reconnect(0);
      if (unsubscribe) world.note("relist", process.name, what);
      let isBroken = false;
      const send = (event: () => void): void => {
        if (isBroken) return;
        if (
          process.isDead ||
          process.isPartitioned ||
          isRefused() ||
          world.strikes("watch dropped", 0.05, process.name, what)
        ) {
          isBroken = true;
          return reconnect(0);
        }
        const isLate = world.strikes("watch delayed", 0.05, process.name, what);
        const lagMs = world.now < process.watchLag.until ? process.watchLag.ms : 0;
        arrivesAt = Math.max(
          arrivesAt,
          world.now + lagMs + (isLate ? world.random.spread(300, 30_000) : world.latency()),
        );
        inFlight.push(event);
        process.after(arrivesAt - world.now, () => cancelled || inFlight.shift()!());
      };
      unsubscribe?.();
      unsubscribe = source({
        replaced: (items) => send(() => watcher.replaced(items)),
        changed: (item) => send(() => watcher.changed(item)),
        deleted: (item) => send(() => watcher.deleted(item)),
      });
    };
    const reconnect = (waitMs: number): void => void process.after(waitMs + world.random.spread(250, 10_000), connect);

    connect();
    return () => {
      cancelled = true;
      unsubscribe?.();
    };
  }

  /** Called before a call leaves, once it has taken effect, and before a handler begins. */
  betweenSteps(what: string, exposure = 1): void {
    const { world, process } = this;
    if (process.isDead) return;
    if (world.strikes("crash between two steps", 0.025 * exposure, process.name, what)) process.die(true);
    else if (world.strikes("pause between two steps", 0.025 * exposure, process.name, what)) {
      process.pause(world.random.spread(2000, 90_000));
    }
  }
}
