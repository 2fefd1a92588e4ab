// Reads the fields that several of the page's questions share.
import { assertZone } from "../schedule/zone.js";

export function wordsOf(text: string | null): string[] {
  return (text ?? "").split(/[\s,]+/).filter(Boolean);
}

export function periodIn(query: URLSearchParams): { from?: string; to?: string } {
  const [from, to] = ["from", "to"].map((field) => query.get(field) || undefined);
  if (from && to && Date.parse(from) > Date.parse(to)) throw new Error("The period ends before it begins.");
  return { from, to };
}

/** The page says in which zone its dates are. */
export function zoneOf(query: URLSearchParams): string {
  const zone = query.get("zone") || "UTC";
  assertZone(zone);
  return zone;
}
