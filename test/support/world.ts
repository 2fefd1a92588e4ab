// The real engine on a virtual clock, with replicas that can be killed and cut off.
import { setImmediate } from "node:timers/promises";
import { pino } from "pino";
import { Controller } from "../../src/controller/controller.js";
import { RunOnce } from "../../src/controller/run-once.js";
import { Notifier } from "../../src/notices/notifier.js";
import { Replica } from "../../src/controller/replica.js";
import { handlerRunner } from "../../src/handlers/runner.js";
import { LoadError } from "../../src/handlers/to-handler.js";
import { MemoryKubeJobStore } from "../../src/memory/kube-job-store.js";
import { MemoryJobStore } from "../../src/memory/job-store.js";
import { MemoryLeaseStore } from "../../src/memory/lease-store.js";
import { VirtualClock } from "../../src/memory/virtual-clock.js";
import { encodeRequest } from "../../src/api/request.js";
import { findCondition, runsOf, toManifest } from "../../src/api/scheduled-job.js";
import { parseDuration } from "../../src/schedule/duration.js";
import { formatInstant } from "../../src/schedule/instant.js";

const never = new Promise(() => {});
const SUPERVISOR = { containment: { run: (_owner, work) => work(), began() {}, ended() {} } };

export function createWorld(start = "2027-01-04T15:00:00Z", stored = [], namespace = "default") {
  const clock = new VirtualClock(Date.parse(start));
  const store = new MemoryJobStore(clock, stored);
  const leases = new MemoryLeaseStore();
  const journal = {
    stored: undefined,
    writes: 0,
    read: async () => journal.stored,
    write: async ({ pages, version }) =>
      version === journal.stored?.version ? (journal.stored = { pages, version: String(++journal.writes) }) : undefined,
  };
  const handlers = {};
  const hooks = {};
  const replicas = [];
  const calls = [];
  const logs = [];
  const log = pino({ base: null }, { write: (line) => logs.push(JSON.parse(line)) });

  const runnerOn = (name, ownClock, supervisor = undefined) =>
    handlerRunner({
      supervisor,
      clock: ownClock,
      log,
      hooks,
      async load(reference) {
        const handler = handlers[reference];
        if (!handler) throw new LoadError(`There is no file ${reference}.`);
        const sleep = (duration) => new Promise((resolve) => ownClock.after(parseDuration(duration), resolve));
        const call = (context) => {
          const { jobName: job, attempt, catchUp, trigger } = context;
          const times = { at: formatInstant(clock.now()), for: formatInstant(+context.scheduledAt) };
          calls.push({ job, ...times, attempt, catchUp, trigger, on: name, context });
          return handler(context, sleep);
        };
        return { kind: "function", call };
      },
    });
  const kubeJobs = new MemoryKubeJobStore(runnerOn("pod", clock));

  /** `intercept(method, call)` stands between the replica and every port. With `ownsProcess`, it exits after a hang. */
  function startReplica({
    elected = true,
    scheduler = "default",
    timezone = undefined,
    listeners = [],
    destinations = undefined,
    durableListeners = [],
    ignoreClockSkew = false,
    intercept = (_method, call) => call(),
    livenessOf = undefined,
    hasJournal = false,
    watchLagMs = () => 0,
    ownsProcess = false,
    podUid = undefined,
    runsOnce = false,
  } = {}) {
    const name = `replica-${replicas.length + 1}`;
    const self = { name, diedAt: undefined, cutOff: false, unseen: false, writes: 0 };
    const whileAlive = (callback) => () => self.diedAt === undefined && callback();
    let skewMs = 0;
    const wallTimers = new Set();
    const arm = (timer) => {
      timer.cancel?.();
      timer.cancel = clock.at(timer.time - skewMs, () => wallTimers.delete(timer) && timer.callback());
    };
    /** Sets this replica's clock ahead of the true one. Its timers go by its own clock. */
    self.skew = (aheadMs) => {
      skewMs = aheadMs;
      wallTimers.forEach(arm);
    };
    const ownClock = {
      now: () => clock.now() + skewMs,
      monotonic: () => clock.monotonic(),
      at(time, callback) {
        const timer = { time, callback: whileAlive(callback) };
        wallTimers.add(timer);
        arm(timer);
        return () => wallTimers.delete(timer) && timer.cancel();
      },
      after: (delay, callback) => clock.after(delay, whileAlive(callback)),
    };
    const reach = (port, label, methods) => ({
      watch: (watcher) => port.watch(watcher),
      cached: (uid) => port.cached(uid),
      ownerOf: (job) => port.ownerOf(job),
      updateCronJob: (job, times) => port.updateCronJob?.(job, times),
      cronJobOf: (job) => port.cronJobOf?.(job),
      ...Object.fromEntries(
        methods.map((method) => [
          method,
          async (...args) => {
            if (self.diedAt !== undefined) return never;
            if (self.cutOff) throw new Error("connection refused");
            if (method === "writeStatus") self.writes++;
            const result = await intercept(`${label}.${method}`, () => port[method](...args), ...args);
            return self.diedAt === undefined ? result : never;
          },
        ]),
      ),
    });
    const lagging = (watcher) => {
      const late = (kind) => (item) => {
        const show = whileAlive(() => watcher[kind](item));
        return watchLagMs() > 0 ? ownClock.after(watchLagMs(), show) : show();
      };
      return { replaced: late("replaced"), changed: late("changed"), deleted: late("deleted") };
    };
    const runner = runnerOn(name, ownClock, ownsProcess ? SUPERVISOR : undefined);
    const ports = {
      store: {
        ...reach(store, "store", ["read", "writeStatus", "expire"]),
        watch: (watcher) => store.watch(lagging(watcher)),
      },
      leases: reach(leases, "leases", ["read", "write"]),
      journal: hasJournal ? reach(journal, "journal", ["read", "write"]) : undefined,
      kubeJobs: reach(kubeJobs, "kubeJobs", [
        "check",
        "read",
        "create",
        "unsuspend",
        "reattach",
        "stop",
        "remove",
        ...(kubeJobs.notesOf ? ["notesOf"] : []),
      ]),
      runner: {
        check: runner.check,
        start: (...args) => (self.diedAt === undefined ? runner.start(...args) : { report: () => ({}), abort() {} }),
      },
      async livenessOf({ id }) {
        if (livenessOf) return livenessOf(id);
        const { diedAt, unseen } = replicas.find((each) => each.name === id);
        if (unseen) return { state: "unknown" };
        return diedAt === undefined ? { state: "alive" } : { state: "gone", cause: "died", crashed: true, at: diedAt };
      },
      process: { id: name, name, host: name, pid: 1, podUid, startedAt: formatInstant(clock.now()) },
      clock: ownClock,
      log,
      listeners,
      durableListeners,
      notifier: destinations && ((host) => new Notifier(destinations, { namespace, name: scheduler }, ownClock, host)),
      serverTime: ignoreClockSkew ? undefined : () => clock.now(),
    };
    // Without an election, months pass without a renewal every two seconds.
    const since = clock.now();
    let engine;
    if (runsOnce) engine = new RunOnce(ports, { scheduler, timezone, at: since });
    else if (elected) engine = new Replica(ports, { scheduler, timezone });
    else engine = new Controller(ports, { scheduler, timezoneOf: () => timezone, leadingSince: () => since });
    void engine.start?.();
    replicas.push(Object.assign(self, { engine, kill: () => (self.diedAt ??= clock.now()) }));
    void engine.retired?.then((cause) => engine.stop(0, cause)).then(self.kill);
    return self;
  }

  function apply(name, spec) {
    const manifest = toManifest(name, spec);
    return store.apply({ ...manifest, metadata: { ...manifest.metadata, namespace } });
  }
  const status = (name = "job") => store.get(name).status;
  const world = {
    clock,
    log,
    store,
    leases,
    journal,
    kubeJobs,
    handlers,
    hooks,
    calls,
    logs,
    status,
    startReplica,
    startSolo: (options = {}) => startReplica({ ...options, elected: false }),
    add(spec, handler = () => {}, name = "job") {
      handlers[`./${name}.js`] = handler;
      return apply(name, { handler: `./${name}.js`, ...spec });
    },
    /** Jobs named `${prefix}-0` and so on, which share one handler and so one group. */
    addMany(prefix, count, spec, handler = () => {}) {
      handlers[`./${prefix}.js`] = handler;
      const names = Array.from({ length: count }, (_, index) => `${prefix}-${index}`);
      for (const name of names) apply(name, { handler: `./${prefix}.js`, ...spec });
      return names;
    },
    /** An `intercept` for an API server that takes so many status writes a second, from all replicas together. */
    limitWrites(perSecond) {
      let freeAt = 0;
      return async (method, call) => {
        if (method !== "store.writeStatus") return call();
        freeAt = Math.max(freeAt, clock.monotonic()) + 1000 / perSecond;
        await new Promise((resolve) => clock.after(freeAt - clock.monotonic(), resolve));
        return call();
      };
    },
    edit: (spec, name = "job") => store.patch(name, { spec }),
    async request(request = { action: "Trigger" }, name = "job") {
      await world.pass(0);
      store.patch(name, { annotations: { "scheduledjobs.dev/request": encodeRequest(request) } });
      await world.pass(0);
      return status(name).requests?.at(-1);
    },
    pass: (duration) => clock.advance(parseDuration(duration), setImmediate),
    /** Times of day at which handlers were called, or with "for" the occurrences that they were called for. */
    times: (field = "at") => calls.map((call) => call[field].slice(11, 19)),
    callsOf: (prefix) => calls.filter(({ job }) => job.startsWith(prefix)),
    logged: (message) => logs.filter(({ msg }) => msg === message),
    kubeJobsOf: (name = "job") => kubeJobs.cached(store.get(name).metadata.uid),
    runs: (name = "job") => runsOf(status(name)),
    condition: (type, name = "job") => findCondition(status(name), type),
  };
  return world;
}

/** A world with one job and one scheduler that always leads. */
export function soloWorld(spec, handler?, start?) {
  const world = createWorld(start);
  world.add(spec, handler);
  return { ...world, scheduler: world.startSolo() };
}

/** Wraps a handler, and keeps count of how many of its calls were ever going at once. */
export function counted(handler) {
  let going = 0;
  const counting = async (context, sleep) => {
    counting.most = Math.max(counting.most, ++going);
    try {
      return await handler(context, sleep);
    } finally {
      going--;
    }
  };
  counting.most = 0;
  return counting;
}

export const fail = () => Promise.reject(new Error("boom"));

/** A handler that takes this long, unless its signal aborts. */
export const takes =
  (duration) =>
  ({ signal }, sleep) =>
    Promise.race([
      sleep(duration),
      new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason))),
    ]);
