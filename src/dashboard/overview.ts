// The list of jobs: which match, in which order, and which fold into their set.
import { healthOf, isBusy, NEEDS_ATTENTION, type Health, type HealthState } from "../api/health.js";
import { SET_LABEL } from "../api/names.js";
import { keyOf, workOf, type ScheduledJob } from "../api/scheduled-job.js";
import { isSuspended } from "../api/suspension.js";
import { frameOf, rowOf, type Setting, type Showing } from "./present.js";
import { wordsOf } from "./query.js";
import type { Filter, Overview, SetRow } from "./views.js";

/** The page gets one screenful or two, so its cost does not grow with the number of jobs. */
const PAGE_SIZE = 50;
/** A set has at most this many rows besides its own, so that a thousand failing tenants bury no other job. */
const ROWS_OF_A_SET = 3;

type Entry = Health & { job: ScheduledJob; id: string; set: string | undefined; isRunning: boolean; second: number };
type Line = Entry | (Omit<SetRow, "mayAct"> & { state: HealthState });

/** Every open page asks each second, so a job is judged only once in that time. */
const entries = new WeakMap<ScheduledJob, Entry>();

const RANKS = new Map<HealthState, number>(NEEDS_ATTENTION.map((state, index) => [state, index]));
const rank = ({ state }: { state: HealthState }): number => RANKS.get(state) ?? RANKS.size;
const needsAttention = (entry: Entry): boolean => RANKS.has(entry.state);

const FILTERS: Record<Filter, (entry: Entry) => boolean> = {
  all: () => true,
  attention: needsAttention,
  running: ({ isRunning }) => isRunning,
  suspended: ({ job }) => isSuspended(job),
};

const SELECTOR = /(?<=^|[\s,])([\w./-]+) *(!?)==? *([\w.-]*)(?=$|[\s,])/g;

/** A word of the search. `label` is set for one such as `team=shop` or `team!=shop`. */
type Term = { word: string; label?: { key: string; value: string; isNegated: boolean } };

/** The jobs of the query's namespace, set and search; and as `shown`, those of them that pass its filter. */
function search(jobs: ScheduledJob[], { query, setting }: Showing): { found: Entry[]; shown: Entry[]; terms: Term[] } {
  const [namespace, set] = [query.get("ns"), query.get("set")];
  const terms = termsOf(query.get("q") ?? "", jobs);
  const found = jobs
    .map((job) => entryOf(job, setting.now))
    .filter((entry) => (!namespace || entry.job.metadata.namespace === namespace) && (!set || entry.set === set))
    .filter((entry) => terms.every((term) => matches(entry, term, setting)))
    .sort((a, b) => (a.id < b.id ? -1 : 1));
  const filter = Object.entries(FILTERS).find(([name]) => name === query.get("show"))?.[1] ?? FILTERS.all;
  return { found, shown: found.filter(filter), terms };
}

/** The jobs that the list has, on all its pages. */
export function jobsShown(jobs: ScheduledJob[], showing: Showing): ScheduledJob[] {
  return search(jobs, showing).shown.map(({ job }) => job);
}

export async function overview(jobs: ScheduledJob[], showing: Showing): Promise<Overview> {
  const { find, query, setting, viewer } = showing;
  const set = query.get("set");
  const { found, shown, terms } = search(jobs, showing);
  const filters = Object.entries(FILTERS);
  const lines = (set ? shown : foldSets(shown)).toSorted((a, b) => rank(a) - rank(b));
  const page = Math.max(1, Math.min(Math.floor(Number(query.get("page"))) || 1, Math.ceil(lines.length / PAGE_SIZE)));
  // By name, so that the timeline's reach stays as it is while jobs fail and recover.
  const sample = found.filter((entry) => set || !entry.set).slice(0, PAGE_SIZE);
  const frame = frameOf(
    setting,
    query,
    sample.map(({ job }) => job),
  );

  const rows = lines
    .slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE)
    .map((line) => ("job" in line ? rowOf(line.job, frame, find) : line));

  return {
    ...frame,
    page,
    pageSize: PAGE_SIZE,
    matching: lines.length,
    counts: Object.fromEntries(filters.map(([name, test]) => [name, found.filter(test).length])) as Overview["counts"],
    rows: await Promise.all(rows.map(async (row) => ({ ...row, mayAct: await viewer.may("act", row.namespace) }))),
    failing: found.filter(({ failure }) => failure).length,
    steerable: {
      suspend: shown.filter(({ job }) => !job.spec.suspend).length,
      resume: shown.filter(({ job }) => job.spec.suspend).length,
      "catch-up": shown.filter(({ owedCount }) => owedCount > 0).length,
    },
    isByLabel: terms.some(({ label }) => label),
    namespaces: [...new Set(jobs.map(({ metadata }) => metadata.namespace))].sort(),
  };
}

function entryOf(job: ScheduledJob, now: number): Entry {
  const second = Math.floor(now / 1000);
  const known = entries.get(job);
  if (known?.second === second) return known;
  // A run that waits to go again holds its job, but nothing is running.
  const isRunning = isBusy(job) && !job.status.lastRun?.nextAttemptAt;
  const entry = { job, id: keyOf(job.metadata), set: setOf(job), isRunning, second, ...healthOf(job, now) };
  entries.set(job, entry);
  return entry;
}

/** If no job has the label, `code=503` is text to look for in the errors. Otherwise spaces around its sign do not count. */
function termsOf(text: string, jobs: ScheduledJob[]): Term[] {
  const labels: Term[] = [];
  const rest = text.replace(SELECTOR, (word, key: string, not: string, value: string) => {
    if (!not && !jobs.some(({ metadata }) => metadata.labels?.[key] !== undefined)) return word;
    labels.push({ word, label: { key, value, isNegated: not === "!" } });
    return "";
  });
  return [...labels, ...wordsOf(rest).map((word) => ({ word }))];
}

function matches({ job, id, problem = "" }: Entry, { word, label }: Term, setting: Setting): boolean {
  const { metadata } = job;
  if (label) return (metadata.labels?.[label.key] === label.value) !== label.isNegated;
  const text = `${setting.spansNamespaces ? id : metadata.name} ${workOf(job)} ${metadata.labels?.[SET_LABEL] ?? ""} ${problem}`;
  return text.toLowerCase().includes(word.toLowerCase());
}

export function setOf({ metadata }: ScheduledJob): string | undefined {
  const set = metadata.labels?.[SET_LABEL];
  return set && `${metadata.namespace}/${set}`;
}

function foldSets(shown: Entry[]): Line[] {
  const lines: Line[] = shown.filter(({ set }) => !set);
  const sets = new Map<string, Entry[]>();
  for (const entry of shown) {
    const id = entry.set;
    if (id) (sets.get(id) ?? sets.set(id, []).get(id))?.push(entry);
  }

  for (const [id, members] of sets) {
    members.sort((a, b) => rank(a) - rank(b));
    const own =
      members.length <= ROWS_OF_A_SET ? members.length : members.slice(0, ROWS_OF_A_SET).filter(needsAttention).length;
    lines.push(...members.splice(0, own));
    if (!members[0]) continue;
    const counts = new Map<HealthState, number>();
    for (const { state } of members) counts.set(state, (counts.get(state) ?? 0) + 1);
    const [namespace = "", set = ""] = id.split("/");
    lines.push({ id, namespace, set, folded: members.length, counts: [...counts], state: members[0].state });
  }
  return lines;
}
