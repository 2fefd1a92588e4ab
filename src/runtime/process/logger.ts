import { destination, pino, stdTimeFunctions, type DestinationStream, type Logger } from "pino";

/**
 * JSON lines on standard output, at the level in SCHEDULEDJOBS_LOG_LEVEL. They are written at once,
 * because the lines that matter most are the last before a crash or a handler that blocks.
 */
export function createLogger(stream: DestinationStream = destination({ sync: true })): Logger {
  const level = process.env.SCHEDULEDJOBS_LOG_LEVEL ?? "info";
  const formatters = { level: (label: string) => ({ level: label }) };
  return pino({ level, base: null, timestamp: stdTimeFunctions.isoTime, formatters }, stream);
}
