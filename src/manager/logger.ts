import { Console } from "node:console";
import { pino, stdTimeFunctions, type DestinationStream, type Logger } from "pino";

const MAX_UNREAD_BYTES = 8 * 1024 * 1024;

/** JSON lines, at the level in SCHEDULEDJOBS_LOG_LEVEL. */
export function createLogger(stream: DestinationStream = linesTo(process.stdout)): Logger {
  const level = process.env.SCHEDULEDJOBS_LOG_LEVEL ?? "info";
  const formatters = { level: (label: string) => ({ level: label }) };
  return pino({ level, base: null, timestamp: stdTimeFunctions.isoTime, formatters }, stream);
}

/**
 * Writes each line at once, because the lines that matter most are the last before a crash or a handler that blocks.
 * While nobody reads the output, lines are buffered up to a limit and then dropped, so that the jobs can go on.
 */
export function linesTo(output: NodeJS.WriteStream): DestinationStream {
  // Unlike the stream itself, a console does not end the process when the pipe is closed.
  const console = new Console(output);
  let dropped = 0;
  const reportDropped = (): void => {
    const msg = "log lines were dropped, because nobody read them";
    console.log(JSON.stringify({ level: "warn", time: new Date(), dropped, msg }));
    dropped = 0;
  };
  return {
    write(line) {
      if (output.writableLength < MAX_UNREAD_BYTES) console.log("%s", line.trimEnd());
      else if (dropped++ === 0) output.once("drain", reportDropped);
    },
  };
}
