// What to write here for a schedule of another tool: @nestjs/schedule, Spring, Quartz, EventBridge or a crontab.
const DAY_NAMES = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];

/** The fix for an expression with more than five fields. `isValid` checks an expression of five. */
export function translate(fields: string[], isValid: (cron: string) => boolean): string {
  const cronIfValid = (five: string[]): string | undefined => {
    const cron = five.join(" ").replaceAll("?", "*");
    return isValid(cron) ? `cron: "${cron}"` : undefined;
  };
  const [second = "", ...rest] = fields;
  const isCommand = fields.length > 7 || !/^([\d*?,/#-]|SUN|MON|TUE|WED|THU|FRI|SAT|L)+$/i.test(fields[5] ?? "");
  const crontab = isCommand && cronIfValid(fields.slice(0, 5));
  if (crontab) return `drop the command, and write ${crontab}`;

  // EventBridge has no seconds but a year, so its "?" stands one place earlier than Quartz's.
  const isEventBridge =
    fields.length === 6 && (fields[2] === "?" || fields[4] === "?" || /^\d{4}/.test(fields[5] ?? ""));
  const five = isEventBridge ? fields.slice(0, 5) : rest.slice(0, 5);
  const named = withDayNames(five);
  const asWritten = cronIfValid(five);
  const isQuartz = isEventBridge || fields.length === 7 || five.includes("?");
  const shifted = isQuartz && named[4] !== five[4] && cronIfValid(named);
  if (!asWritten && !shifted) return "drop any seconds or year field, or use interval for less than a minute";

  if (!isEventBridge && !/^\d+$/.test(second)) {
    const step = second === "*" ? "1" : /^[*0]\/(\d+)$/.exec(second)?.[1];
    if (step && five.every((field) => /^[*?]$/.test(field))) return `write interval: ${step}s in place of cron`;
    return `cron fires at most once a minute, as ${shifted || asWritten}. For more often, use interval, such as ${step ?? 30}s`;
  }
  const year = isEventBridge ? fields[5] : fields[6];
  const losses = [
    !isEventBridge && Number(second) > 0 ? `, which runs ${Number(second)}s earlier` : "",
    year && year !== "*" ? ", which runs in every year" : "",
  ].join("");
  if (!shifted) return `write ${asWritten}${losses}`;
  const dialect = isEventBridge ? "EventBridge" : "Quartz";
  const spring =
    !isEventBridge && fields.length === 6 && asWritten ? `. From Spring, which counts from 0, write ${asWritten}` : "";
  return `${dialect} counts from Sunday = 1, so write ${shifted}${losses}${spring}`;
}

/** A "?" with numbered weekdays suggests a Quartz expression without its seconds. That is valid here, but a day off. */
export function quartzWarning(cron: string): string | undefined {
  const fields = cron.trim().split(/\s+/);
  const named = fields[2] === "?" ? withDayNames(fields) : fields;
  if (named[4] === fields[4]) return undefined;
  return `here Sunday is 0. If this comes from Quartz, which counts from Sunday = 1, write cron: "${named.join(" ")}"`;
}

/** Replaces Quartz's weekday numbers with names. A step, and the number after a #, are not weekdays and stay. */
function withDayNames(five: string[]): string[] {
  return five.map((field, at) =>
    at === 4 ? field.replace(/(?<![/#\d])[1-7](?!\d)/g, (day) => DAY_NAMES[Number(day) - 1]!) : field,
  );
}
