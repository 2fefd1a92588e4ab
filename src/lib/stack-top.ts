// The part of a stack that status and the archive keep, so that a failure can be traced once its Pod's log is gone.
import { stackOf, statusLine } from "./error-text.js";

const MAX_STACK_BYTES = 1024;
const FRAMES_PER_ERROR = 5;
const MAX_LINE_BYTES = 200;
const FRAME = /^\s+at /;
/** How `stackOf` begins each error after the first. */
const NEXT_ERROR = /\n(?=Caused by: |Error \d+ of \d+: )/;

/** The first line and the first frames of an error and of each of its causes, with secrets masked. */
export function stackTop(thrown: unknown): string | undefined {
  const lines = stackOf(thrown).split(NEXT_ERROR).flatMap(topOfOneError);
  return fitStack(lines.join("\n"));
}

/** As many whole lines as fit, each masked. It takes any text, since a Pod's handler could have written it. */
export function fitStack(stack: string): string | undefined {
  let fitted = "";
  for (const given of stack.split("\n")) {
    const line = (FRAME.test(given) ? "  " : "") + statusLine(given, MAX_LINE_BYTES);
    const longer = fitted ? `${fitted}\n${line}` : line;
    if (Buffer.byteLength(longer) > MAX_STACK_BYTES) break;
    fitted = longer;
  }
  return fitted || undefined;
}

/** A thrown value that is no error has no frames. It may hold anything, so only the log gets it. */
function topOfOneError(stack: string): string[] {
  const [heading = "", ...rest] = stack.split("\n");
  const frames = rest.filter((line) => FRAME.test(line)).slice(0, FRAMES_PER_ERROR);
  return frames.length > 0 ? [heading, ...frames] : [];
}
