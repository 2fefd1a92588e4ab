import {
  Composer,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  Schema,
  stringify,
  visit,
  type Alias,
  type Document,
  type Node,
  type Scalar,
  type YAMLError,
} from "yaml";
import { validateDigits } from "../lib/exact-json.js";
import { ExpansionLimits, LimitError, parseWithinLimits } from "./yaml-limits.js";

export interface YamlError {
  line: number;
  message: string;
  /** Whether the file is over a limit. Such a message quotes nothing of the file. */
  isLimit?: boolean;
}

/**
 * A value that YAML reads differently from how it looks. Unless `isError` is set it is only a warning, since only its
 * author can say whether that reading was meant.
 */
export type Slip = YamlError & { isError: boolean };

export interface YamlDocument {
  value: unknown;
  /** Its offsets are into the text as `withLineFeeds` gives it. */
  syntax: Document.Parsed;
  /** Keys that are given twice. The last value counts. */
  repeatedKeys: YamlError[];
  /** The values under a path that would not arrive as they were typed. */
  slipsIn(path: string[]): Slip[];
  /** The line of a field, or of the nearest field around it that is there. */
  lineOf(path: string[]): number;
}

/** The node that each alias stands for, if an anchor of its name precedes it. */
type AliasTargets = Map<Alias, Node | undefined>;

// kubectl reads YAML 1.1's booleans (yes, off) and integers (010, 1_000), but not its dates or base 60.
const KUBECTL_TAGS = new Schema({ schema: "yaml-1.1" }).tags.filter(
  ({ tag, format }) => /:(bool|int)$/.test(tag) && format !== "TIME",
);

const GO_TIMESTAMP = /^\d{4}-\d\d?-\d\d?(?: \d\d?:\d\d?:[\d.]+|[Tt]\d\d?:\d\d?:[\d.]+(Z|[+-]\d\d:\d\d))?$/;

export const TEMPLATE_ADVICE =
  "this is a template: render it first, as with helm template, and pipe that in with - as the file";

/**
 * Reads YAML or JSON to the values that kubectl would send. An invalid document is left out, and so is all of a file
 * that is over a limit.
 */
export function parseYaml(source: string): { documents: YamlDocument[]; errors: YamlError[] } {
  const text = withLineFeeds(source);
  const lineCounter = new LineCounter();
  const lineAt = (offset = 0): number => lineCounter.linePos(offset).line;
  const documents: YamlDocument[] = [];
  const errors: YamlError[] = [];
  let parsed: Document.Parsed[];
  try {
    parsed = composeDocuments(text, lineCounter);
  } catch (error) {
    if (!(error instanceof LimitError)) throw error;
    return { documents: [], errors: [{ line: lineAt(error.offset), message: error.message, isLimit: true }] };
  }

  const lines = text.split("\n");
  for (const document of parsed) {
    const targets = aliasTargets(document);
    // Later errors mostly follow from the first.
    const error: Pick<YAMLError, "pos" | "message"> | undefined = document.errors[0] ?? danglingAlias(targets);
    try {
      if (error) throw new Error(error.message);
      documents.push({
        value: JSON.parse(JSON.stringify(document.toJS() ?? null)),
        syntax: document,
        repeatedKeys: repeatedKeys(document, lineAt),
        slipsIn: (path) => slipsIn(document, targets, path, lineAt),
        lineOf: (path) => lineAt(offsetOf(document, path)),
      });
    } catch (thrown) {
      const line = lineAt(error?.pos[0] ?? document.contents?.range[0]);
      errors.push({ line, message: explainSyntax((thrown as Error).message, lines[line - 1] ?? "") });
    }
  }
  return { documents, errors };
}

/** YAML takes a lone CR for a line break. The library does not, so a leading comment would swallow the file. */
export function withLineFeeds(source: string): string {
  return source.replace(/\r\n?/g, "\n");
}

function composeDocuments(text: string, lineCounter: LineCounter): Document.Parsed[] {
  const composer = new Composer({
    schema: "core",
    customTags: (tags) => [...KUBECTL_TAGS, ...tags],
    merge: true,
    // The library's check takes quadratic time, and would also refuse documents that are not ScheduledJobs.
    uniqueKeys: false,
    logLevel: "error",
  });
  // The library makes an Error for each syntax error. In a file full of them, their stacks would fill the memory.
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  try {
    const documents = [...composer.compose(parseWithinLimits(text, lineCounter))];
    const limits = new ExpansionLimits();
    for (const document of documents) limits.add(document);
    return documents;
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
}

/** Quotes whatever either version of YAML would take for something other than text. */
export function toYaml(value: unknown): string {
  return stringify(value, { compat: "yaml-1.1", aliasDuplicateObjects: false, lineWidth: 0 });
}

function explainSyntax(message: string, line: string): string {
  const [, field, value] = /\b(cron|schedule):\s+([*@?][^#]*?)\s*(#.*)?$/.exec(line.trimEnd()) ?? [];
  if (value) return `YAML gives a leading ${value[0]} a meaning of its own, so add quotes: ${field}: "${value}"`;
  if (line.includes("\u00a0")) return "this line has a no-break space, as web pages do: type a plain space instead";
  if (line.includes("{{")) return TEMPLATE_ADVICE;
  return `not valid YAML or JSON: ${message.split("\n")[0]}`;
}

/** The library's own `resolve` searches the whole document for each alias, which is too slow for a long List. */
function aliasTargets(document: Document): AliasTargets {
  const anchors = new Map<string | undefined, Node>();
  const targets: AliasTargets = new Map();
  visit(document, {
    Value: (_, node) => void anchors.set(node.anchor, node),
    Alias: (_, alias) => void targets.set(alias, anchors.get(alias.source)),
  });
  return targets;
}

function danglingAlias(targets: AliasTargets): Pick<YAMLError, "pos" | "message"> | undefined {
  const [alias] = [...targets].find(([, target]) => !target) ?? [];
  return alias && { pos: [alias.range?.[0] ?? 0, 0], message: `no anchor &${alias.source} precedes *${alias.source}` };
}

function repeatedKeys(document: Document, lineAt: (offset?: number) => number): YamlError[] {
  const errors: YamlError[] = [];
  visit(document, {
    Map(_, { items }) {
      const seen = new Set<unknown>();
      for (const key of items.map((item) => item.key).filter(isScalar)) {
        if (seen.has(key.value)) {
          const message = `${String(key.value)} is given twice: remove one, or put --- between two manifests`;
          errors.push({ line: lineAt(key.range?.[0]), message });
        }
        seen.add(key.value);
      }
    },
  });
  return errors;
}

function slipsIn(
  document: Document,
  targets: AliasTargets,
  path: string[],
  lineAt: (offset?: number) => number,
): Slip[] {
  const slips: Slip[] = [];
  const seen = new Set<unknown>();
  function walk(node: unknown, isInArgs: boolean): void {
    if (seen.has(node)) return;
    seen.add(node);
    if (isAlias(node)) walk(targets.get(node), isInArgs);
    for (const item of isSeq(node) ? node.items : []) walk(item, isInArgs);
    for (const { key, value } of isMap(node) ? node.items : []) {
      walk(key, isInArgs);
      walk(value, isInArgs || (isScalar(key) && key.value === "args"));
    }
    const slip = isScalar(node) && node.type === "PLAIN" && !node.tag && slipOf(node, isInArgs);
    if (slip) slips.push({ ...slip, line: lineAt(node.range?.[0]) });
  }
  walk(document.getIn(path, true), false);
  return slips;
}

function slipOf({ source = "", value }: Scalar, isInArgs: boolean): Omit<Slip, "line"> | undefined {
  // One with an offset stays the same instant, which is all that counts outside of args.
  const [timestamp, offset] = GO_TIMESTAMP.exec(source) ?? [];
  if (timestamp && (isInArgs || !offset)) {
    const message = `quote ${source}: kustomize rewrites a date or time with no quotes as an instant in UTC`;
    return { message, isError: false };
  }
  if (!isInArgs) return undefined;
  const isReadOtherwise =
    typeof value === "boolean"
      ? !/^(true|false)$/i.test(source)
      : typeof value === "number" && /^[-+]?0\d/.test(source);
  if (isReadOtherwise)
    return { message: `kubectl reads ${source} as ${String(value)}: if it is text, put it in quotes`, isError: false };
  if (typeof value !== "number") return undefined;
  const digits = /^[-+.\d_e]+$/i.test(source) ? source.replaceAll("_", "") : String(value);
  const validationError = Number.isFinite(value)
    ? validateDigits(digits)
    : `${source} is no number in JSON: put it in quotes`;
  return validationError ? { message: `in args, ${validationError}`, isError: true } : undefined;
}

function offsetOf(document: Document, path: string[]): number | undefined {
  let node: unknown = document.contents;
  let offset = document.contents?.range?.[0];
  for (const step of path) {
    const pair = isMap(node)
      ? node.items.findLast(({ key }) => isScalar(key) && String(key.value) === step)
      : undefined;
    node = isSeq(node) ? node.items[Number(step)] : pair?.value;
    const marker = pair?.key ?? node;
    if (isNode(marker)) offset = marker.range?.[0];
  }
  return offset;
}
