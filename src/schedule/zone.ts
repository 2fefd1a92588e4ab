import { IANAZone } from "luxon";
import { memoise } from "../lib/memoise.js";
import { nearMiss } from "../lib/near-miss.js";
import { DAY, SECOND } from "./duration.js";
import { quote, ScheduleError } from "./errors.js";

// Intl also takes offsets and Java's abbreviations, by which BST is Bangladesh and AST is Alaska.
const NOT_IANA = /^([+\-\u2212].*|SystemV\/.*|(?!UTC|UCT|GMT|[CEMW]ET|[EHM]ST|PRC|RO[CK])[a-z]{3})$/i;

const problemWith = memoise(1000, (name: string): string | undefined => {
  if (name && !NOT_IANA.test(name) && IANAZone.isValidZone(name)) return undefined;
  const meant = likelyZone(name);
  const fix = offsetFix(name) ?? (meant ? `did you mean ${meant}?` : "use a name such as America/New_York or UTC");
  return `${quote(name)} is not an IANA time zone: ${fix}`;
});

export function isZone(name: string): boolean {
  return problemWith(name) === undefined;
}

export function assertZone(name: string): void {
  const problem = problemWith(name);
  if (problem) throw new ScheduleError(problem);
}

/** The zone that people usually mean by an abbreviation. Ambiguous ones, such as IST, are left out. */
const ABBREVIATED: [RegExp, string][] = [
  [/^(E[SD]?T|Eastern( \w+)? Time)$/i, "America/New_York"],
  [/^(C[SD]?T|Central( Standard| Daylight)? Time)$/i, "America/Chicago"],
  [/^(M[SD]?T|Mountain( \w+)? Time)$/i, "America/Denver"],
  [/^(P[SD]?T|Pacific( \w+)? Time)$/i, "America/Los_Angeles"],
  [/^BST$/i, "Europe/London"],
  [/^CEST$/i, "Europe/Paris"],
  [/^JST$/i, "Asia/Tokyo"],
  [/^AE[SD]T$/i, "Australia/Sydney"],
];
const PART_HOUR_ZONES: Record<string, string> = {
  "+3:30": "Asia/Tehran",
  "+4:30": "Asia/Kabul",
  "+5:30": "Asia/Kolkata",
  "+5:45": "Asia/Kathmandu",
  "+6:30": "Asia/Yangon",
  "+9:30": "Australia/Darwin",
};

function offsetFix(name: string): string | undefined {
  const [, sign, hours, minutes = "00"] =
    /^(?:(?:Etc\/)?(?:UTC|GMT))? ?([+\-\u2212])(\d\d?)(?::?(\d\d))?$/i.exec(name.trim()) ?? [];
  if (!sign) return undefined;
  const fixed = Number(hours) === 0 ? "UTC" : `Etc/GMT${sign === "+" ? "-" : "+"}${Number(hours)}`;
  const zone = minutes === "00" ? fixed : PART_HOUR_ZONES[`${sign}${Number(hours)}:${minutes}`];
  if (!zone || !IANAZone.isValidZone(zone)) return undefined;
  const reversed = zone.startsWith("Etc/") ? ", whose sign is reversed on purpose" : "";
  return `for that offset all year, write ${zone}${reversed}. To follow summer time, name a city, such as Europe/Berlin`;
}

/** For a zone that is valid, but likely not what was meant. */
export function zoneWarning(name: string): string | undefined {
  if (/^[EM]ST$/i.test(name)) return `${name} ignores summer time. To follow it, write timezone: ${likelyZone(name)}`;
  const hours = /^Etc\/GMT\+([1-9]\d?)$/i.exec(name)?.[1];
  return hours && `${name} is ${hours}h behind UTC. For ${hours}h ahead, write timezone: Etc/GMT-${hours}`;
}

function likelyZone(name: string): string | undefined {
  const abbreviated = ABBREVIATED.find(([form]) => form.test(name.trim()));
  if (abbreviated) return abbreviated[1];
  // Intl lists these under their former names, or not at all.
  const zones = ["UTC", "Asia/Kolkata", "Asia/Kathmandu", "Europe/Kyiv", ...Intl.supportedValuesOf("timeZone")];
  const cityOf = (zone: string): string => zone.slice(zone.lastIndexOf("/") + 1);
  const written = name.trim().replaceAll(" ", "_");
  const city = nearMiss(cityOf(written), zones.map(cityOf));
  return zones.find((zone) => cityOf(zone) === city) ?? nearMiss(written, zones);
}

/** A time through which a zone's clock keeps one offset from UTC. */
export interface Period {
  /** The first instant after the period. The next period may have the same offset. */
  end: number;
  offset: number;
  /** The offset before a change of the clocks. Set just after the change, for as long as the clocks moved by. */
  formerOffset?: number;
}

/**
 * The instants at which a zone's clock shows a wall-clock time, which is given as if in UTC. `real` has none in a
 * daylight-saving gap, and two in a repeated hour.
 */
export function instantsOf(
  wall: number,
  timezone: string,
): { candidates: number[]; real: number[]; likeliest: number } {
  const offsetAt = (instant: number): number => zonePeriods(timezone)(instant).offset;
  const asBefore = wall - offsetAt(wall - DAY);
  const candidates = [...new Set([asBefore, wall - offsetAt(wall + DAY)])];
  const real = candidates.filter((instant) => instant + offsetAt(instant) === wall);
  return { candidates, real, likeliest: real[0] ?? asBefore };
}

interface Change {
  at: number;
  from: number;
  to: number;
}

// Looking up an offset is slow, so it is done once for each block of time. Since 1970 no zone has changed its offset
// twice within one block.
const BLOCK = 4 * DAY;

/** Gives the period that holds an instant. */
export const zonePeriods = memoise(1000, (name: string): ((instant: number) => Period) => {
  const zone = IANAZone.create(name);
  const offsetAt = (instant: number): number => Math.round(zone.offset(instant) * 60) * SECOND;
  const offsetBefore = memoise(2000, (block: number) => offsetAt(block * BLOCK - SECOND));

  const changeIn = memoise(2000, (block: number): Change | undefined => {
    const [from, to] = [offsetBefore(block), offsetBefore(block + 1)];
    if (from === to) return undefined;
    let [before, at] = [block * BLOCK - SECOND, (block + 1) * BLOCK - SECOND];
    while (at - before > SECOND) {
      const middle = before + Math.floor((at - before) / SECOND / 2) * SECOND;
      if (offsetAt(middle) === from) before = middle;
      else at = middle;
    }
    return { at, from, to };
  });

  return (instant) => {
    const block = Math.floor(instant / BLOCK);
    for (const change of [changeIn(block - 1), changeIn(block)]) {
      if (!change) continue;
      const settled = change.at + Math.abs(change.to - change.from);
      if (instant < change.at) return { end: change.at, offset: change.from };
      if (instant < settled) return { end: settled, offset: change.to, formerOffset: change.from };
    }
    return { end: (block + 1) * BLOCK, offset: offsetBefore(block + 1) };
  };
});
