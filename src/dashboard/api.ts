// What the page can ask for, under /api/. A route gets its jobs only from `answer`, which has checked the viewer's rights.
import { setMaxListeners } from "node:events";
import type { Logger } from "pino";
import type { Clock } from "../lib/clock.js";
import { errorLine } from "../lib/error-text.js";
import { failuresOf } from "../api/owed.js";
import { keyOf, runsOf, type ScheduledJob } from "../api/scheduled-job.js";
import type { Archive, Scope } from "../client/history.js";
import { findRun } from "../client/job-state.js";
import type { Jobs } from "../client/jobs.js";
import { JobsClient } from "../client/jobs-client.js";
import type { ReadLog } from "../client/run-log.js";
import { DAY } from "../schedule/duration.js";
import { quote } from "../schedule/errors.js";
import { assertMay, type Right, type Viewer } from "./access.js";
import { ACTIONS, callOf, replaySet, type Call } from "./actions.js";
import { ARCHIVE_DOWN, ArchiveCheck } from "./archive-check.js";
import { calendarOf, chainOf } from "./days.js";
import { Refusal } from "./guard.js";
import { LiveJobs } from "./live-jobs.js";
import { jobsShown, overview, setOf } from "./overview.js";
import { planFor } from "./plans.js";
import { detail, frameOf, type Setting, type Showing } from "./present.js";
import { periodIn, zoneOf } from "./query.js";
import { archivedRun, dateOfRun, lookUpRun, runsPage, runTotals } from "./runs.js";
import type { Frame } from "./views.js";

const DAYS_PLOTTED = 180;
const DELETED_SHOWN = 10;

export interface Source {
  jobs: Jobs;
  /** Where `jobs` spans namespaces, but not all of them. */
  namespaces?: string[];
  readLog: ReadLog;
  place: Frame["place"];
  archive?: Archive;
  warnings?: () => string[];
  /** Set where `jobs` has only those with certain labels. The archive knows no labels. */
  isNarrowed?: boolean;
  log?: Logger;
}

interface Context extends Showing {
  /** Undefined while it is down. */
  archive: Archive | undefined;
  clock: Clock;
}

type Asking = Omit<Context, "find" | "setting">;

/** All that the viewer may see. */
interface Visible extends Context {
  namespaces: string[];
  jobs: ScheduledJob[];
  isNarrowed?: boolean;
}

/** One job, or one set, in a namespace where the viewer has the route's right. */
interface Subject extends Context {
  id: string;
  namespace: string;
  name: string;
  job: ScheduledJob | undefined;
  /** The jobs of its namespace. */
  neighbours: ScheduledJob[];
  argsSince: number;
  readLog: ReadLog;
  client: JobsClient;
  call: Call;
}

type Route =
  | { many(this: void, visible: Visible): unknown; readsArchive?: true }
  | { one(this: void, subject: Subject): unknown; needs: Right; readsArchive?: true };

const followersOf = ({ neighbours, name }: Subject): ScheduledJob[] =>
  neighbours.filter(({ spec }) => spec.after === name);

function scopeOf({ query, namespaces, jobs, isNarrowed }: Visible): Scope {
  const chosen = query.get("ns");
  const inScope = jobs.filter(({ metadata }) => metadata.namespace === (chosen || metadata.namespace));
  return {
    namespace: namespaces.filter((each) => each === (chosen || each)),
    jobs: inScope,
    names: isNarrowed ? inScope.map(({ metadata }) => metadata.name) : undefined,
  };
}

function existing({ job, name }: Subject): ScheduledJob {
  if (!job) throw new Refusal(404, `There is no job ${quote(name)}. It may have been deleted.`);
  return job;
}

export const ROUTES: Record<string, Route> = {
  "GET jobs": { many: (visible) => overview(visible.jobs, visible) },
  "GET frame": { many: ({ setting, query }) => frameOf(setting, query, []) },
  "GET runs": {
    readsArchive: true,
    many: async (visible) => ({
      ...(await runsPage(scopeOf(visible), visible.archive, visible)),
      namespaces: visible.namespaces,
    }),
  },
  "GET totals": { readsArchive: true, many: (visible) => runTotals(scopeOf(visible), visible.archive, visible) },
  "GET deleted": {
    readsArchive: true,
    async many({ archive, namespaces, query, find, isNarrowed }) {
      const archived = archive && !isNarrowed ? await archive.jobs(namespaces, query.get("q")?.trim() ?? "") : [];
      return archived
        .map(keyOf)
        .filter((id) => !find(id))
        .slice(0, DELETED_SHOWN);
    },
  },
  "GET job": {
    needs: "see",
    one(subject) {
      const job = subject.setting.hasArchive ? subject.job : existing(subject);
      return detail({ ...subject, job }, subject);
    },
  },
  "GET calendar": {
    needs: "see",
    one(subject) {
      const { namespace, query, find, setting } = subject;
      const findBeside = (name: string): ScheduledJob | undefined => find(keyOf({ namespace, name }));
      return calendarOf(existing(subject), query.get("month") ?? undefined, findBeside, setting.now);
    },
  },
  "GET chain": {
    needs: "see",
    readsArchive: true,
    async one(subject) {
      const { query, archive, neighbours, setting } = subject;
      const job = existing(subject);
      const date = periodIn(query).from ?? (await dateOfRun(job, query.get("run") ?? "", archive));
      return chainOf(job, date, neighbours, setting.now);
    },
  },
  "GET plan": { needs: "see", one: (subject) => planFor([existing(subject)], subject) },
  "GET plan-for-list": { many: (visible) => planFor(jobsShown(visible.jobs, visible), visible) },
  "GET history": {
    needs: "see",
    readsArchive: true,
    one: ({ namespace, name, job, archive, ...showing }) =>
      runsPage({ namespace, jobs: job ? [job] : [], names: [name] }, archive, showing),
  },
  "GET run": {
    needs: "see",
    readsArchive: true,
    one: (subject) => lookUpRun({ ...subject, followers: followersOf(subject) }, subject.archive, subject),
  },
  "GET days": {
    needs: "see",
    readsArchive: true,
    one: ({ archive, namespace, name, query, clock }) =>
      archive?.days(namespace, name, clock.now() - DAYS_PLOTTED * DAY, zoneOf(query)) ?? [],
  },
  "GET log": {
    needs: "readLogs",
    async one(subject) {
      const { job, query, archive } = subject;
      if (!job) return { lines: [], notes: ["The job has been deleted. Look for the run's id in your log store."] };
      const runId = query.get("run") ?? "";
      const run = runsOf(job.status).find(({ id }) => id === runId) ?? (await archivedRun(subject, runId, archive));
      return subject.readLog(job, run ?? findRun(job, runId), { attempt: Number(query.get("attempt")) || undefined });
    },
  },
  "POST replay-set": {
    needs: "act",
    one({ neighbours, id, client, call, clock }) {
      const failing = neighbours.filter((job) => setOf(job) === id && failuresOf(job).length > 0);
      return replaySet(
        client,
        failing.map(({ metadata }) => metadata.name),
        call,
        clock,
      );
    },
  },
  ...Object.fromEntries(
    Object.entries(ACTIONS).map(([action, act]): [string, Route] => [
      `POST ${action}`,
      { needs: "act", one: ({ client, name, call }) => act(client, name, call) },
    ]),
  ),
};

export class PageApi {
  private readonly live: LiveJobs;
  private readonly archiveCheck: ArchiveCheck | undefined;
  private readonly closing = new AbortController();

  constructor(
    private readonly source: Source,
    private readonly clock: Clock,
  ) {
    const { jobs, archive, log } = source;
    // Each request that waits for its answer listens.
    setMaxListeners(0, this.closing.signal);
    this.live = new LiveJobs(jobs, clock);
    this.archiveCheck =
      archive &&
      new ArchiveCheck(archive, clock, (error) => log?.warn({ error: errorLine(error) }, "the archive is down"));
  }

  /** Withdraws the requests that no scheduler has taken yet. */
  close(): void {
    this.live.stop();
    this.closing.abort();
  }

  /** `name` is such as "GET jobs". */
  async answer(name: string, query: URLSearchParams, viewer: Viewer): Promise<unknown> {
    const route = Object.hasOwn(ROUTES, name) ? ROUTES[name] : undefined;
    if (!route) throw new Refusal(404, "There is nothing here.");
    await this.live.loaded;
    const archive = this.archiveCheck?.isDown() ? undefined : this.source.archive;
    const context = { query, viewer, archive, clock: this.clock };
    try {
      if ("many" in route) return await route.many(await this.visible(context, route.readsArchive));
      const subject = await this.subject(context, route.needs);
      if (viewer.user && route.needs === "act") this.source.log?.info({ user: viewer.user, job: subject.id }, name);
      return await route.one(subject);
    } catch (error) {
      const isOutage = route.readsArchive && !(error instanceof Refusal) && (await this.archiveCheck?.isDownNow());
      throw isOutage ? new Refusal(503, ARCHIVE_DOWN) : error;
    }
  }

  /** In an outage time stands still, or else every job would soon look overdue. */
  private setting({ user }: Viewer, namespaces: Set<string>): Setting {
    const { place, jobs, archive, warnings } = this.source;
    const outage = this.live.outage();
    const isArchiveDown = this.archiveCheck?.isDown() ?? false;
    return {
      place,
      user,
      isArchiveDown,
      now: outage?.since ?? this.clock.now(),
      outage: outage?.why,
      warnings: outage
        ? []
        : [...this.live.leaderWarnings(namespaces), ...(warnings?.() ?? []), ...(isArchiveDown ? [ARCHIVE_DOWN] : [])],
      spansNamespaces: !jobs.namespace,
      hasArchive: archive !== undefined,
    };
  }

  private async visible(context: Asking, readsArchive = false): Promise<Visible> {
    const all = this.live.all();
    let served = this.served();
    if (!served) {
      // A namespace whose last job has been deleted may still have runs.
      const archived = (readsArchive && (await context.archive?.namespaces())) || [];
      served = [...new Set([...all.map(({ metadata }) => metadata.namespace), ...archived])].sort();
    }
    const namespaces = new Set(await context.viewer.visible(served));
    const jobs = all.filter(({ metadata }) => namespaces.has(metadata.namespace));
    return {
      ...context,
      namespaces: [...namespaces],
      jobs,
      isNarrowed: this.source.isNarrowed,
      ...this.within(namespaces, context.viewer),
    };
  }

  /** A colleague's link may be about another namespace, which may well have a job of the same name. */
  private async subject(context: Asking, needs: Right): Promise<Subject> {
    const { query, viewer } = context;
    const { jobs, readLog } = this.source;
    const given = query.get("job") ?? "";
    const [namespace = "", name = ""] = given.includes("/") ? given.split("/") : [jobs.namespace, given];
    if (!namespace || this.served()?.includes(namespace) === false) {
      const advice = viewer.user ? "" : " Start one with -n or -A.";
      throw new Refusal(
        404,
        `This link is about the namespace ${quote(namespace)}, which this dashboard does not show.${advice}`,
      );
    }
    await assertMay(viewer, "see", namespace);
    const id = keyOf({ namespace, name });
    const job = this.live.get(id);
    await assertMay(viewer, needs, namespace, needs === "act" ? job?.metadata.name : undefined);

    const options = { archive: this.source.archive, onBehalfOf: viewer.user };
    return {
      ...context,
      id,
      namespace,
      name,
      job,
      readLog,
      ...this.within(new Set([namespace]), viewer),
      neighbours: this.live.all().filter(({ metadata }) => metadata.namespace === namespace),
      argsSince: job ? this.live.argsSince(job) : Infinity,
      client: new JobsClient(
        withinRights(jobs.namespace ? jobs : jobs.inNamespace(namespace), viewer),
        this.clock,
        options,
      ),
      call: callOf(query, this.closing.signal, this.clock.now()),
    };
  }

  /** Undefined for all. */
  private served(): string[] | undefined {
    return this.source.jobs.namespace ? [this.source.jobs.namespace] : this.source.namespaces;
  }

  private within(namespaces: Set<string>, viewer: Viewer): Pick<Showing, "find" | "setting"> {
    return {
      find: (id) => [this.live.get(id)].find((job) => job && namespaces.has(job.metadata.namespace)),
      setting: this.setting(viewer, namespaces),
    };
  }
}

/** Only a request that has been put together shows whether it has arguments: a replay takes them from the archive. */
function withinRights(jobs: Jobs, viewer: Viewer): Jobs {
  return {
    ...jobs,
    async swapRequest(seen, annotation) {
      const { namespace, name } = seen.metadata;
      if (annotation) await assertMay(viewer, "act", namespace, name);
      if (annotation && "args" in JSON.parse(annotation)) await assertMay(viewer, "sendArgs", namespace, name);
      return jobs.swapRequest(seen, annotation);
    },
  };
}
