import { AsyncResource, createHook, executionAsyncResource } from "node:async_hooks";

/** Sockets, pipes and threads. Whoever opened one, a pool may since have lent it to someone else. */
const CONNECTION = /^(TCP|TLS|PIPE|UDP|HTTP|JSSTREAM|GETADDRINFO|MESSAGEPORT|WORKER|WRITEWRAP)/;

/** Who set some code going. */
export interface Origin<Owner> {
  owner: Owner | undefined;
  /** It was called back by a connection, so `owner` is only who opened that. */
  viaConnection: boolean;
}

/**
 * Follows each callback and promise back to whoever caused it. AsyncLocalStorage would not do: it does not say what
 * came through a connection, and from Node 24 it gives a rejection to whoever rejected the promise, not to its maker.
 */
export class Origins<Owner> {
  private readonly key = Symbol("scheduledjobs.origin");
  private readonly hook;

  /** `before` and `after` are called around every callback, while it is the current one. */
  constructor(around: { before?: () => void; after?: () => void }) {
    this.hook = createHook({
      ...around,
      init: (_id, type, _trigger, resource) => {
        const origin = this.current();
        const isConnection = type !== "PROMISE" && CONNECTION.test(type);
        this.mark(resource, isConnection ? { owner: origin?.owner, viaConnection: true } : origin);
      },
    });
  }

  enable(): void {
    this.hook.enable();
  }

  disable(): void {
    this.hook.disable();
  }

  run<T>(owner: Owner, work: () => T): T {
    const resource = new AsyncResource("scheduledjobs", { requireManualDestroy: true });
    this.mark(resource, { owner, viaConnection: false });
    return resource.runInAsyncScope(work);
  }

  current(): Origin<Owner> | undefined {
    return this.of(executionAsyncResource());
  }

  of(promiseOrResource: object): Origin<Owner> | undefined {
    return (promiseOrResource as Record<symbol, Origin<Owner> | undefined>)[this.key];
  }

  private mark(resource: object, origin: Origin<Owner> | undefined): void {
    (resource as Record<symbol, unknown>)[this.key] = origin;
  }
}
