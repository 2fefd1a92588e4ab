import cronstrue from "cronstrue";
import { parseCron, splitExpressions, type CronFields } from "./cron-fields.js";
import { formatDuration, parseDuration } from "./duration.js";
import { formatInZone, parseEnd } from "./instant.js";

interface Schedule {
  cron?: string;
  interval?: string | number;
  at?: string;
  after?: string;
  manual?: boolean;
  job?: { follow?: boolean };
  timezone?: string;
  startAt?: string;
  endAt?: string;
  except?: string[];
}

const EXCLUSIONS_SHOWN = 3;

/** Such as "At 09:00, Monday through Friday (Europe/London)" or "Every 15m". */
export function scheduleInWords(schedule: Schedule, defaultTimezone = "UTC"): string {
  const { cron, interval, at, after, startAt, endAt, except = [] } = schedule;
  if ((cron ?? interval ?? at ?? after) === undefined)
    return schedule.job?.follow && !schedule.manual ? "As its CronJob" : "Only on request";
  const timezone = schedule.timezone ?? (interval === undefined ? defaultTimezone : "UTC");
  const time = (text: string): string =>
    text.includes(":") ? formatInZone(parseEnd(text, timezone), timezone).replace(/ \S+$/, "") : text;
  const more = except.length > EXCLUSIONS_SHOWN ? ` and ${except.length - EXCLUSIONS_SHOWN} more` : "";
  const clauses = [
    cron !== undefined && splitExpressions(cron).map(cronInWords).join("; "),
    interval !== undefined && `Every ${formatDuration(parseDuration(interval))}`,
    at !== undefined && `Once, on ${time(at)}`,
    after !== undefined && `After ${after}`,
    startAt && `from ${time(startAt)}`,
    endAt && `until ${time(endAt)}`,
    except.length > 0 && `except ${except.slice(0, EXCLUSIONS_SHOWN).join(", ").replaceAll("..", " to ")}${more}`,
  ].filter(Boolean);
  const needsNoZone = after !== undefined || (interval !== undefined && !schedule.timezone && clauses.length === 1);
  return clauses.join(", ") + (needsNoZone ? "" : ` (${timezone})`);
}

/**
 * cronstrue is given the values that the fields name, a clause at a time. Given the expression itself, it calls a step
 * of 45 "every 45 minutes", and joins the two day fields as if both had to match.
 */
export function cronInWords(expression: string): string {
  const fields = parseCron(expression);
  const months = fields.months.length < 12 ? clause(`* ${asRanges(fields.months)} *`) : "";
  return [timeClause(fields), dayClauses(fields).join(" or "), months].filter(Boolean).join(", ");
}

function timeClause({ hours, minutes }: CronFields): string {
  if (hours.length * minutes.length <= 6) return `At ${clockTimes(hours, minutes)}`;
  const minuteField = asStep(minutes, 60) ?? asRanges(minutes);
  const hourField = asStep(hours, 24) ?? asRanges(hours);
  const isUnbroken = hourField === "*" || /^\d+(-\d+)?$/.test(hourField);
  if (isUnbroken || (minutes.length === 1 && hourField.startsWith("*")))
    return say(`${minuteField} ${hourField} * * *`);
  if (minutes.length === 1) return `At ${clockTimes(hours, minutes)}`;
  return `${say(`${minuteField} * * * *`)}, in the hours that start at ${clockTimes(hours, [0])}`;
}

function clockTimes(hours: number[], minutes: number[]): string {
  const pad = (value: number): string => String(value).padStart(2, "0");
  return new Intl.ListFormat("en").format(
    hours.flatMap((hour) => minutes.map((minute) => `${pad(hour)}:${pad(minute)}`)),
  );
}

function dayClauses({ days, weekdays }: CronFields): string[] {
  if (days?.dates.length === 31 || weekdays?.every.length === 7) return [];
  const patterns = [
    days?.dates.length ? `${asRanges(days.dates)} * *` : "",
    days?.last ? "L * *" : "",
    ...(days?.nearestWeekday ?? []).map((date) => `${date === "last" ? "L" : date}W * *`),
    weekdays?.every.length ? `* * ${asRanges(weekdays.every.map((day) => day || 7).sort())}` : "",
    ...(weekdays?.inMonth ?? []).map(({ weekday, nth }) => `* * ${weekday}${nth === "last" ? "L" : `#${nth}`}`),
  ];
  return patterns.filter(Boolean).map((pattern) => clause(pattern).replace(/^only /, ""));
}

function say(expression: string): string {
  return cronstrue.toString(expression, { use24HourTimeFormat: true });
}

/** The words for the three date fields. */
function clause(dateFields: string): string {
  return say(`0 0 ${dateFields}`).replace("At 00:00, ", "");
}

/** A step, where the values are evenly spaced all the way round. */
function asStep(values: number[], size: number): string | undefined {
  const step = size / values.length;
  if (values.length === 1 || values.some((value, index) => value !== index * step)) return undefined;
  return step === 1 ? "*" : `*/${step}`;
}

function asRanges(values: number[]): string {
  const runs: number[][] = [];
  for (const value of values) {
    if (runs.at(-1)?.at(-1) === value - 1) runs.at(-1)?.push(value);
    else runs.push([value]);
  }
  return runs.map((run) => (run.length > 2 ? `${run[0]}-${run.at(-1)}` : run.join(","))).join(",");
}
