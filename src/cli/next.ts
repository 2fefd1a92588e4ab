import { upcoming, within } from "../schedule/cadence.js";
import { cronCadence } from "../schedule/cron.js";
import { quote, ScheduleError } from "../schedule/errors.js";
import { END_OF_TIME, formatInstant, formatInZone, parseInstant } from "../schedule/instant.js";
import { scheduleInWords } from "../schedule/words.js";

export interface NextOptions {
  timezone: string;
  from?: string;
  count: string;
  output?: "json";
}

const MAX_COUNT = 10_000;

export function next(cron: string, { timezone, from, count, output }: NextOptions): void {
  const cadence = within(cronCadence(cron, timezone), { to: END_OF_TIME });
  if (!/^[1-9]\d*$/.test(count) || Number(count) > MAX_COUNT) {
    throw new ScheduleError(`--count is ${quote(count)}: use a whole number from 1 to ${MAX_COUNT}`);
  }
  const times = upcoming(cadence, from === undefined ? Date.now() : parseInstant(from, timezone), Number(count));
  if (output === "json") return console.log(JSON.stringify(times.map(formatInstant), null, 2));

  const lines = times.map((time) => {
    const note = cadence.isShifted(time) ? "  (moved out of a daylight-saving gap)" : "";
    return `${formatInstant(time)}  ${formatInZone(time, timezone)}${note}`;
  });
  console.log([scheduleInWords({ cron, timezone }), ...lines].join("\n"));
}
