import type { Readable } from "node:stream";

/**
 * Yields the lines of a stream, and reads no further ahead than its consumer. Only a line feed ends a line. A line
 * of more than `maxLength` characters loses its middle, so that no line can fill the memory.
 *
 * The iterator of node:readline cannot do this job. It has no limit, and on Node 24 it throws ERR_USE_AFTER_CLOSE if
 * the stream ends while many lines are waiting.
 */
export async function* linesOf(stream: Readable, maxLength = Infinity): AsyncGenerator<string> {
  const shorten = (line: string): string =>
    line.length > maxLength ? line.slice(0, maxLength / 2) + line.slice(-maxLength / 2) : line;

  let unfinished = "";
  for await (const chunk of stream.setEncoding("utf8") as AsyncIterable<string>) {
    const lines = chunk.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = shorten(lines.pop() ?? "");
    for (const line of lines) yield shorten(line);
  }
  if (unfinished) yield unfinished;
}
