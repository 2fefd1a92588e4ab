import { quote } from "../schedule/errors.js";

const KEY = String.raw`([\w./-]+)`;
const REQUIREMENT = new RegExp(
  String.raw`^(?:(!)\s*${KEY}|${KEY}(?:\s*(==?|!=)\s*([\w.-]*)|\s+(in|notin)\s*\(([\w.,\s-]*)\))?)$`,
);

/** Reads a label selector as Kubernetes does, such as `team=shop,tier in (a,b),!legacy`. */
export function parseSelector(selector: string): (labels: Record<string, string> | undefined) => boolean {
  const parts = selector.trim() ? selector.split(/,(?![^()]*\))/) : [];
  const tests = parts.map((part) => {
    const [isValid, lacks, lacking, key = lacking ?? "", sign, value, word = sign, list = value] =
      REQUIREMENT.exec(part.trim()) ?? [];
    if (!isValid) throw new Error(`${quote(selector)} is not a label selector such as team=shop or tier in (a,b).`);
    const values = list?.split(",").map((each) => each.trim());
    const isNegated = lacks !== undefined || word === "!=" || word === "notin";
    return (labels: Record<string, string>): boolean =>
      (Object.hasOwn(labels, key) && (values?.includes(labels[key]!) ?? true)) !== isNegated;
  });
  return (labels = {}) => tests.every((test) => test(labels));
}
