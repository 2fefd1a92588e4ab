// Sets fields in the text of a YAML document, and leaves every other character as it is. To print the document again,
// even from its syntax tree, would change its indentation and its line breaks.
import { isMap, isNode, isScalar, type Document, type Pair, type YAMLMap } from "yaml";

export interface FieldChange {
  path: string[];
  value: string | number | boolean;
}

/** Replaces the text between two offsets. */
export interface TextEdit {
  from: number;
  to: number;
  text: string;
}

/** The edits must not overlap. */
export function applyEdits(source: string, edits: TextEdit[]): string {
  let result = "";
  let offset = 0;
  for (const { from, to, text } of edits.toSorted((a, b) => a.from - b.from)) {
    result += source.slice(offset, from) + text;
    offset = to;
  }
  return result + source.slice(offset);
}

/**
 * The edit that sets one field, and adds any missing mappings on its path. Anchors and merge keys can give an edit a
 * wider effect than that, so the caller has to read the result back.
 */
export function editToSet(source: string, document: Document, { path, value }: FieldChange): TextEdit | undefined {
  const depth = path.findLastIndex((_, index) => isMap(document.getIn(path.slice(0, index), true)));
  if (depth === -1) return undefined;
  const map = document.getIn(path.slice(0, depth), true) as YAMLMap;
  const [key = "", ...inner] = path.slice(depth);
  const present = map.get(key, true);
  if (isNode(present)) {
    const [from, to] = present.range!;
    // After a key with no value there may be no space yet, or a comment may follow at once.
    const text = inFlowStyle(inner, value);
    return {
      from,
      to,
      text: from === to ? `${source[from - 1] === " " ? "" : " "}${text}${source[to] === "#" ? " " : ""}` : text,
    };
  }
  return map.flow
    ? addToFlowMap(map, `${key}: ${inFlowStyle(inner, value)}`)
    : addToBlockMap(source, map, [key, ...inner], value);
}

function inFlowStyle([key, ...inner]: string[], value: FieldChange["value"]): string {
  return key === undefined ? JSON.stringify(value) : `{ ${key}: ${inFlowStyle(inner, value)} }`;
}

function addToFlowMap(map: YAMLMap, field: string): TextEdit {
  const last = map.items.at(-1)?.value;
  const at = isNode(last) ? last.range![1] : map.range![0] + 1;
  return { from: at, to: at, text: isNode(last) ? `, ${field}` : ` ${field} ` };
}

/** The new field goes after the last one that fits on a line, or else first. */
function addToBlockMap(source: string, map: YAMLMap, keys: string[], value: FieldChange["value"]): TextEdit {
  const [start] = map.range!;
  const indent = " ".repeat(start - source.lastIndexOf("\n", start - 1) - 1);
  const field = `${keys.map((key, level) => `${indent}${"  ".repeat(level)}${key}:`).join("\n")} ${JSON.stringify(value)}`;
  const isOneLine = ({ value: node }: Pair): boolean =>
    isScalar(node) && !source.slice(node.range![0], node.range![1]).includes("\n");
  const before = map.items.findLast(isOneLine)?.value;
  if (!isNode(before)) return { from: start, to: start, text: `${field.trimStart()}\n${indent}` };
  const lineBreak = source.indexOf("\n", before.range![1]);
  const lineEnd = lineBreak === -1 ? source.length : lineBreak;
  return { from: lineEnd, to: lineEnd, text: `\n${field}` };
}
