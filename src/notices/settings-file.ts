// The file of `--notices`: the chart's list of that name.
import { dirname, resolve } from "node:path";
import { PAGERDUTY_URL } from "./formats/pagerduty.js";
import type { ReceiverSettings, SecretSource } from "./receiver.js";
import { messageOf } from "../lib/error-text.js";
import { nearMiss } from "../lib/near-miss.js";
import { validateNamespace } from "../api/metadata-rules.js";
import { DNS_LABEL } from "../api/names.js";
import { parseSelector } from "../api/selector.js";
import { isRecord } from "../api/validate.js";
import { validateVisible } from "../schedule/errors.js";
import { readText } from "../manifests/inputs.js";
import { parseYaml } from "../manifests/yaml.js";

const FIELDS: Record<ReceiverSettings["type"], string[]> = {
  chat: ["name", "type", "url", "selector", "namespaces"],
  teams: ["name", "type", "url", "selector", "namespaces"],
  pagerduty: ["name", "type", "routingKey", "url", "selector", "namespaces"],
  webhook: ["name", "type", "url", "signingKey", "selector", "namespaces"],
  heartbeat: ["name", "type", "url"],
};

/** Throws for the first invalid entry. No message quotes a URL or a key. */
export async function readNotices(file: string): Promise<ReceiverSettings[]> {
  const text = await readText(file).catch((cause: unknown) => {
    throw new Error(`${file}: ${messageOf(cause)}`, { cause });
  });
  const { documents, errors } = parseYaml(text);
  const [document, ...others] = documents.filter(({ value }) => value !== null);
  if (errors[0]?.isLimit) throw new Error(`${file}:${errors[0].line}: ${errors[0].message}`);
  if (errors[0]) throw new Error(`${file}:${errors[0].line}: this line ${syntaxError(text, errors[0].line)}`);
  const [repeated] = document?.repeatedKeys ?? [];
  if (repeated) throw new Error(`${file}:${repeated.line}: this notice has a key twice`);
  const given = document?.value;
  const [list, path] = isRecord(given) ? [given.notices, ["notices"]] : [given, []];
  if (!Array.isArray(list) || others.length > 0)
    throw new Error(`${file} must be one list of notices, each with a name, a type and a url`);

  const names = new Set<string>();
  return list.map((entry: unknown, index) => {
    try {
      const receiver = toReceiver(entry, dirname(file));
      if (names.has(receiver.name)) throw new Error("another has that name");
      names.add(receiver.name);
      return receiver;
    } catch (cause) {
      const name = isRecord(entry) && isName(entry.name) ? entry.name : index + 1;
      throw new Error(`${file}:${document!.lineOf([...path, String(index)])}: notice ${name}: ${messageOf(cause)}`, {
        cause,
      });
    }
  });
}

function toReceiver(entry: unknown, folder: string): ReceiverSettings {
  if (!isRecord(entry)) throw new Error("it must have a name, a type and a url");
  const given = Object.fromEntries(Object.entries(entry).filter(([, value]) => value !== null));
  const { name, type, url, signingKey, routingKey, selector, namespaces } = given;
  if (!isName(name)) throw new Error("its name must be up to 63 lower-case letters, digits and hyphens");
  if (!isType(type)) throw new Error("its type must be chat, teams, pagerduty, webhook or heartbeat");
  const unknown = Object.keys(given).find((field) => !FIELDS[type].includes(field));
  if (unknown !== undefined) {
    const which = /^\w+$/.test(unknown) ? unknown : "such field";
    throw new Error(`a ${type} has no ${which}: use ${nearMiss(unknown, FIELDS[type]) ?? FIELDS[type].join(", ")}`);
  }
  if (selector !== undefined && typeof selector !== "string")
    throw new Error("its selector must be text, such as team=shop");
  parseSelector(selector ?? "");
  const isNamespace = (each: unknown): each is string => typeof each === "string" && !validateNamespace(each);
  if (namespaces !== undefined && !(Array.isArray(namespaces) && namespaces[0] && namespaces.every(isNamespace)))
    throw new Error("its namespaces must be a list of names, such as [shop, data]");
  return {
    name,
    type,
    selector,
    namespaces,
    url: toSecret("url", url ?? (type === "pagerduty" ? PAGERDUTY_URL : undefined), folder),
    routingKey: type === "pagerduty" ? toSecret("routingKey", routingKey, folder) : undefined,
    signingKey: signingKey === undefined ? undefined : toSecret("signingKey", signingKey, folder),
  };
}

/** A Secret is a folder beside the file, with a file for each key. */
function toSecret(field: string, value: unknown, folder: string): SecretSource {
  if (typeof value === "string" && value) return value;
  const { secretName, key, ...rest } = isRecord(value) ? value : ({} as Record<string, unknown>);
  const isPart = (part: unknown): part is string => typeof part === "string" && /^(?!\.\.?$)[\w.-]+$/.test(part);
  if (!isPart(secretName) || !isPart(key) || Object.keys(rest).length > 0)
    throw new Error(`its ${field} must be text, or { secretName, key }`);
  return { secretName, key, file: resolve(folder, secretName, key) };
}

function isType(type: unknown): type is ReceiverSettings["type"] {
  return typeof type === "string" && Object.hasOwn(FIELDS, type);
}

function isName(name: unknown): name is string {
  return typeof name === "string" && name.length <= 63 && DNS_LABEL.test(name);
}

/** In place of the parser's own message, which may quote a URL. */
function syntaxError(text: string, lineNumber: number): string {
  const line = text.split("\n")[lineNumber - 1] ?? "";
  return validateVisible(line) ?? (/^ *\t/.test(line) ? "is indented with a tab: use spaces" : "is not valid YAML");
}
