import { Api } from "../../kube/client/api.js";
import { connect, describePlace } from "../../kube/client/connection.js";
import { listAll } from "../../kube/client/watch.js";
import type { StoredCronJob } from "../../kube/objects.js";
import { messageOf } from "../../lib/error-text.js";
import { assertZone } from "../../schedule/zone.js";
import { convertText } from "./from-file.js";
import { undo } from "./hand-back.js";
import { adopt as adoptOne } from "./hand-over.js";
import type { Moved } from "./move.js";
import { NoAnswer } from "./schedulers.js";
import type { TranslateOptions } from "./translate.js";
import { isFolder, manifestsUnder, readText, STDIN } from "../../manifests/inputs.js";
import { formatProblem } from "../../manifests/problem.js";
import { assertMeantForCluster } from "../dev-or-cluster.js";
import type { JobCommandOptions } from "../open-jobs.js";
import { printable } from "../../lib/printable.js";
import { note, printJson } from "../terminal.js";

/** With no cluster to look at, `adopt -f` cannot choose a scheduler that is running. */
const NO_SCHEDULER_NAMED =
  "This needs a scheduler in the CronJob's own namespace, or nothing will run it. For the cluster's scheduler, add --scheduler cluster.ITS_NAMESPACE.";

export interface AdoptOptions extends JobCommandOptions, TranslateOptions {
  all?: boolean;
  undo?: boolean;
  dryRun?: boolean;
  filename?: string;
}

export async function adopt(given: string[], options: AdoptOptions): Promise<void> {
  if (options.timezone) assertZone(options.timezone);
  if ([given.length > 0, options.all, options.filename].filter(Boolean).length !== 1) {
    throw new Error("give one of: the names of CronJobs, --all, or -f FILE");
  }
  if (options.allNamespaces && !options.all) throw new Error("-A goes with --all");
  if (options.filename) return adoptFile(options.filename, options);

  assertMeantForCluster("adopt", options);
  const api = new Api(await connect(options));
  const place = options.allNamespaces ? api.inNamespace("") : api;
  note(`In ${describePlace(place)}${options.dryRun ? ", changing nothing" : ""}:`);
  const cronJobs = options.all
    ? (await listAll<StoredCronJob>(place, { resource: "cronjobs" })).items.map(({ metadata }) => metadata)
    : given.map((name) => ({ namespace: api.namespace, name: name.replace(/^(cronjobs?|cj)(\.batch)?\//, "") }));
  if (cronJobs.length === 0) note("There are no CronJobs.");

  const results = [];
  /** The namespaces in which no scheduler answered. Each further CronJob there would wait just as long, in vain. */
  const silences = new Map<string, NoAnswer>();
  for (const { namespace, name } of cronJobs) {
    const title = `${options.allNamespaces ? `${namespace}/` : ""}cronjob/${name}`;
    const waiting = (what: string): void => note(`${title}: waiting for ${what}`);
    let moved: Omit<Moved, "result"> & { result: Moved["result"] | "refused" };
    try {
      const silence = options.all && silences.get(namespace);
      if (silence) throw silence;
      moved = await (options.undo ? undo : adoptOne)(api.inNamespace(namespace), name, { ...options, waiting });
    } catch (error) {
      if (error instanceof NoAnswer) silences.set(namespace, error);
      moved = { result: "refused", notes: [messageOf(error)] };
    }
    if (moved.result === "refused" || moved.result === "waiting") process.exitCode = 1;
    if (!options.output) console.log([`${title} ${moved.result}`, ...moved.notes].map(printable).join("\n  "));
    results.push({ namespace, name, ...moved });
  }
  if (options.output) printJson(results);
}

async function adoptFile(path: string, options: AdoptOptions): Promise<void> {
  const all = [];
  for (const file of (await isFolder(path)) ? await manifestsUnder(path) : [path]) {
    const text = await readText(file).catch((cause: unknown) =>
      Promise.reject(new Error(`${file} ${messageOf(cause)}`, { cause })),
    );
    if (file === path || text.includes("CronJob"))
      all.push(convertText(text, file === STDIN ? "stdin" : file, options));
  }
  const items = all.flatMap((each) => each.items);
  const problems = all.flatMap((each) => each.problems);
  if (items.length + problems.length === 0)
    throw new Error(`${path} has no CronJob of batch/v1. If it is a template, render it first`);
  if (options.output) printJson({ apiVersion: "v1", kind: "List", items });
  else if (items.length > 0)
    process.stdout.write(all.flatMap((each) => (each.items.length > 0 ? each.text : [])).join("---\n"));
  for (const each of all.flatMap(({ notes }) => notes)) note(`note: ${formatProblem(each)}`);
  if (items.length > 0 && options.scheduler === undefined) note(`note: ${NO_SCHEDULER_NAMED}`);
  for (const each of problems) note(`error: ${formatProblem(each)}`);
  if (problems.length > 0) process.exitCode = 1;
}
