// `adopt -f`. It hands over each CronJob of a file, adds its ScheduledJob below it, and leaves all other text alone.
import { isDeepStrictEqual } from "node:util";
import { isCollection } from "yaml";
import { messageOf } from "../../lib/error-text.js";
import { CONSENT_ANNOTATIONS } from "../../api/handover.js";
import { handoverOf } from "../../api/read-handover.js";
import { OWN_NAME } from "../../api/names.js";
import type { Manifest } from "../../api/scheduled-job.js";
import { flatten } from "../../manifests/candidates.js";
import type { FileProblem } from "../../manifests/problem.js";
import { applyEdits, editToSet, type FieldChange, type TextEdit } from "../../manifests/yaml-edit.js";
import { parseYaml, toYaml, withLineFeeds, type YamlDocument } from "../../manifests/yaml.js";
import { translate, type TranslateOptions } from "./translate.js";
import { readWrittenCronJob, setAt, valueAt } from "./written-cron-job.js";

/** What `kubectl get` adds, and what would be wrong to keep in Git. */
const ASSIGNED_METADATA = ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"];
const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";

export interface Converted {
  text: string;
  /** Each CronJob as it is handed over, and after it its ScheduledJob. */
  items: object[];
  notes: FileProblem[];
  problems: FileProblem[];
}

interface Adoption {
  /** The changes of the CronJob, by their paths in its document. */
  changes: FieldChange[];
  /** The CronJob's own path. */
  at: string[];
  manifest: Manifest;
}

export function convertText(source: string, file: string, options: TranslateOptions): Converted {
  const text = withLineFeeds(source.endsWith("\n") ? source : `${source}\n`);
  const { documents, errors } = parseYaml(text);
  const problems = errors.map((error) => ({ file, ...error }));
  const converted: Converted = { text, items: [], notes: [], problems };
  const edits: TextEdit[] = [];

  for (const document of documents) {
    const adoptions = adoptionsIn(document, file, options, converted);
    if (adoptions.length === 0) continue;
    const changes = adoptions.flatMap((each) => each.changes);
    const changed = structuredClone(document.value) as object;
    for (const { path, value } of changes) setAt(changed, path, value);
    for (const { at, manifest } of adoptions) converted.items.push(withoutAssigned(valueAt(changed, at)), manifest);

    const inPlace = editInPlace(text, document, changes, changed);
    if (!inPlace) {
      const message =
        "This document is printed afresh, without its comments: it is JSON, comes from a cluster, or shares the fields to change through an anchor.";
      converted.notes.push({ file, line: document.lineOf([]), message });
    }
    const jobs = adoptions.map(({ manifest }) => `---\n${toYaml(manifest)}`).join("");
    const [from, , to] = document.syntax.range;
    edits.push({ from, to, text: `${(inPlace ?? printAfresh(document, changed)).replace(/\n?$/, "\n")}${jobs}` });
  }
  const edited = applyEdits(text, edits);
  return { ...converted, text: source.includes("\r\n") ? edited.replaceAll("\n", "\r\n") : edited };
}

/** Adds what there is to say of the document's CronJobs to `report`. */
function adoptionsIn(
  document: YamlDocument,
  file: string,
  options: TranslateOptions,
  report: Pick<Converted, "notes" | "problems">,
): Adoption[] {
  // Where a --- is missing, the manifest that follows hides the one before.
  const hidden = document.repeatedKeys.filter(({ message }) => message.startsWith("kind "));
  report.problems.push(...hidden.map((error) => ({ file, ...error })));
  if (hidden.length > 0) return [];

  return flatten(document.value, []).flatMap(({ value, at }) => {
    if (value.kind !== "CronJob" || !/^batch\/v1(beta1)?$/.test(String(value.apiVersion))) return [];
    const name = valueAt(value, ["metadata", "name"]);
    const source = { file, line: document.lineOf(at), job: typeof name === "string" ? name : undefined };
    try {
      const { changes, manifest, notes } = planAdoption(value, options);
      report.notes.push(...notes.map((message) => ({ ...source, message })));
      return { at, manifest, changes: changes.map((change) => ({ ...change, path: [...at, ...change.path] })) };
    } catch (error) {
      report.problems.push({ ...source, message: messageOf(error) });
      return [];
    }
  });
}

function planAdoption(
  written: Record<string, unknown>,
  options: TranslateOptions,
): Omit<Adoption, "at"> & { notes: string[] } {
  const { cronJob, variables } = readWrittenCronJob(written);
  // What the first handover wrote would be taken for the owner's own setting.
  if (handoverOf(cronJob).form) throw new Error("it is already handed over");
  const { manifest, differences } = translate(cronJob, options);
  const [overwritten, movedTo] = options.bySuspending
    ? ["suspend", "suspend"]
    : ["startingDeadlineSeconds", "startingDeadline"];
  const copiedTo = {
    "metadata.name": "metadata.name",
    "metadata.namespace": "metadata.namespace",
    [`spec.${overwritten}`]: `spec.${movedTo}`,
  };
  for (const [field, text] of variables) if (copiedTo[field]) setAt(manifest, copiedTo[field].split("."), text);

  const changes: FieldChange[] = [
    {
      path: ["metadata", "annotations", CONSENT_ANNOTATIONS[options.bySuspending ? "suspension" : "deadline"]],
      value: OWN_NAME,
    },
    { path: ["spec", overwritten], value: options.bySuspending ? true : 0 },
  ];
  const notes = [...differences];
  if (variables.size > 0) notes.push(`A variable keeps these from being checked: ${[...variables.keys()].join(", ")}.`);
  if (cronJob.spec.schedule.includes("TZ="))
    notes.push("Kubernetes creates no new CronJob with a zone in its schedule: move that to timeZone.");
  if (written.apiVersion !== "batch/v1") changes.push({ path: ["apiVersion"], value: "batch/v1" });
  return { changes, manifest, notes };
}

/** The document's text with the changes made. Undefined where that text would not do. */
function editInPlace(
  text: string,
  { syntax, value }: YamlDocument,
  changes: FieldChange[],
  expected: object,
): string | undefined {
  // kubectl takes a file that begins with a bracket for JSON, and would not read the YAML that follows.
  const isJson = isCollection(syntax.contents) && syntax.contents.flow;
  const isFromCluster = flatten(value, []).some((item) => valueAt(item.value, ["metadata", "uid"]));
  if (isJson || isFromCluster) return undefined;
  const [from, , to] = syntax.range;
  const edits = changes
    .flatMap((change) => editToSet(text, syntax, change) ?? [])
    .map((edit) => ({ ...edit, from: edit.from - from, to: edit.to - from }));
  const edited = applyEdits(text.slice(from, to), edits);
  return isDeepStrictEqual(parseYaml(edited).documents[0]?.value, expected) ? edited : undefined;
}

function printAfresh({ syntax }: YamlDocument, value: object): string {
  const resources = flatten(value, []).map((item) => toYaml(withoutAssigned(item.value)));
  return `${syntax.directives.docStart ? "---\n" : ""}${resources.join("---\n")}`;
}

/** Nulls stay, since one can mean something, such as the empty value of a nodeSelector. */
function withoutAssigned(resource: unknown): object {
  const without = (fields: unknown, keys: string[]): Record<string, unknown> =>
    Object.fromEntries(Object.entries(fields ?? {}).filter(([key]) => !keys.includes(key)));
  const metadata = without(valueAt(resource, ["metadata"]), ASSIGNED_METADATA);
  if (metadata.annotations) metadata.annotations = without(metadata.annotations, [LAST_APPLIED]);
  return { ...without(resource, ["status"]), metadata };
}
