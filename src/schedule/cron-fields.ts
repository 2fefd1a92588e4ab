import { CronExpressionParser } from "cron-parser";
import { memoise } from "../lib/memoise.js";
import { translate } from "./cron-dialects.js";
import { quote, ScheduleError } from "./errors.js";

/** The values that a cron expression names, each list in ascending order. */
export interface CronFields {
  minutes: number[];
  hours: number[];
  months: number[];
  /** Absent when the field is not restricted. */
  days?: { dates: number[]; last: boolean; nearestWeekday: (number | "last")[] };
  /** Absent when the field is not restricted. Sunday is 0. */
  weekdays?: { every: number[]; inMonth: WeekdayInMonth[] };
}

export interface WeekdayInMonth {
  weekday: number;
  nth: number | "last";
}

const MACROS = new Map([
  ["@hourly", "0 * * * *"],
  ["@daily", "0 0 * * *"],
  ["@midnight", "0 0 * * *"],
  ["@weekly", "0 0 * * 0"],
  ["@monthly", "0 0 1 * *"],
  ["@yearly", "0 0 1 1 *"],
  ["@annually", "0 0 1 1 *"],
]);

const FIELDS = {
  minute: { position: 0, label: "minute", takes: "0-59" },
  hour: { position: 1, label: "hour", takes: "0-23" },
  dayOfMonth: { position: 2, label: "day of month", takes: "1-31, L, or such as 15W or LW" },
  month: { position: 3, label: "month", takes: "1-12 or JAN-DEC" },
  dayOfWeek: { position: 4, label: "day of week", takes: "0-7, SUN-SAT, or such as FRIL or MON#2" },
};
type Field = keyof typeof FIELDS;

// cron-parser is more lenient: it reads 1-2-3 as 1-2, for one.
const ITEM = /^([*?]|(\d+|[A-Z]{3})(-(\d+|[A-Z]{3}))?)(\/\d+)?$/;
const WEEKDAY_IN_MONTH = /^([0-7]|[A-Z]{3})(?:L|#([1-5]))$/;
const NEAREST_WEEKDAY = /^(L|0?[1-9]|[12]\d|3[01])W$/;
const UNRESTRICTED = /^[*?](\/1)?$/;

const MAX_EXPRESSIONS = 10;

/** The expressions of a `cron`, which semicolons or line ends separate. */
export function splitExpressions(cron: string): string[] {
  const expressions = cron.split(/[;\r\n]/).flatMap((each) => each.trim().replace(/\s+/g, " ") || []);
  if (expressions.length > MAX_EXPRESSIONS)
    throw new ScheduleError(`cron has ${expressions.length} expressions: use at most ${MAX_EXPRESSIONS}`);
  // An empty text goes on to `parseCron`, which says what is missing.
  return expressions.length > 0 ? expressions : [cron.trim()];
}

/** Reads one expression. */
export function parseCron(expression: string): CronFields {
  const refuse = (why: string): never => {
    throw new ScheduleError(`cron ${quote(expression)} ${why}`);
  };
  const texts = splitFields(expression, refuse);
  const itemsOf = (field: Field): string[] => (texts[FIELDS[field].position] ?? "").split(",");
  const isRestricted = (field: Field): boolean => !itemsOf(field).some((item) => UNRESTRICTED.test(item));
  const valuesOf = (field: Field, items = itemsOf(field)): number[] => {
    const values = items.flatMap((item) => expand(field, item) ?? refuse(explain(field, item)));
    return [...new Set(values)].sort((a, b) => a - b);
  };

  const fields: CronFields = { minutes: valuesOf("minute"), hours: valuesOf("hour"), months: valuesOf("month") };

  const dates = itemsOf("dayOfMonth").filter((item) => item !== "L" && !NEAREST_WEEKDAY.test(item));
  const nearestWeekday = itemsOf("dayOfMonth")
    .filter((item) => NEAREST_WEEKDAY.test(item))
    .map((item) => (item === "LW" ? "last" : parseInt(item, 10)));
  const days = { dates: valuesOf("dayOfMonth", dates), last: itemsOf("dayOfMonth").includes("L"), nearestWeekday };
  if (isRestricted("dayOfMonth")) fields.days = days;

  const plain = itemsOf("dayOfWeek").filter((item) => !WEEKDAY_IN_MONTH.test(item));
  const inMonth = itemsOf("dayOfWeek").flatMap((item): WeekdayInMonth[] => {
    const [, day, nth] = WEEKDAY_IN_MONTH.exec(item) ?? [];
    return valuesOf("dayOfWeek", day ? [day] : []).map((weekday) => ({ weekday, nth: nth ? Number(nth) : "last" }));
  });
  const weekdays = { every: valuesOf("dayOfWeek", plain), inMonth };
  if (isRestricted("dayOfWeek")) fields.weekdays = weekdays;
  return fields;
}

function splitFields(expression: string, refuse: (why: string) => never): string[] {
  const text = MACROS.get(expression.trim().toLowerCase()) ?? expression.trim();
  const [, zone, rest] = /^(?:CRON_)?TZ=(\S*)\s*(.*)/is.exec(text) ?? [];
  if (zone !== undefined) refuse(`names a zone: write cron: ${quote(rest)} and timezone: ${quote(zone)}`);
  const [, every, amount, unit] = /^(?:@every\b\s*((?:\d+[hms])+$)?|rate\((\d+) ([mhd]))/i.exec(text) ?? [];
  if (/^(@every\b|rate\()/i.test(text))
    refuse(`is an interval: write interval: ${every ?? (amount ? amount + unit : "5m")} in place of cron`);
  if (text.startsWith("@")) refuse(`is not a known macro: use one of ${[...MACROS.keys()].join(", ")}`);
  const texts =
    text
      .toUpperCase()
      .replace(/^CRON\((.*)\)$/, "$1")
      .match(/\S+/g) ?? [];
  if (texts.length === 5 && !/^cron\(/i.test(text)) return texts;
  const fix = texts.length > 5 ? translate(texts, isValid) : 'such as "0 2 * * *"';
  return refuse(`needs 5 fields (minute, hour, day of month, month, day of week) and has ${texts.length}: ${fix}`);
}

function isValid(expression: string): boolean {
  try {
    return Boolean(parseCron(expression));
  } catch {
    return false;
  }
}

/** One list item at a time, because cron-parser refuses a list whose items overlap. */
function expand(field: Field, item: string): number[] | undefined {
  if (!ITEM.test(item)) return undefined;
  const isWeekday = field === "dayOfWeek";
  const text = isWeekday ? item.replace(/^(?!SUN|0)(\w+)-(SUN|0)\b/, "$1-7") : item;
  const fields = parsedFields(["0", "0", "*", "*", "*"].with(FIELDS[field].position, text).join(" "));
  return fields?.[field].values.map((value) => (isWeekday ? Number(value) % 7 : Number(value)));
}

const parsedFields = memoise(500, (expression: string) => {
  try {
    return CronExpressionParser.parse(expression, { tz: "UTC" }).fields;
  } catch {
    return undefined;
  }
});

function explain(field: Field, item: string): string {
  const { label, takes } = FIELDS[field];
  const validationError = `has ${quote(item)} as its ${label}`;
  const [, low = "", high = ""] = /^(\w+)-(\w+)/.exec(item) ?? [];
  if (/^H\b/.test(item)) return `${validationError}: name a fixed time, and set jitter to spread the load`;
  if (/\/0+$/.test(item)) return `${validationError}: a step must be at least 1`;
  if ((expand(field, low)?.[0] ?? 0) > (expand(field, high)?.[0] ?? Infinity)) {
    return `${validationError}: a range cannot wrap around, so list two ranges with a comma`;
  }
  return `${validationError}: use ${takes}, with *, lists, ranges and steps`;
}
