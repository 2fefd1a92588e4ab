// Finds a handler's progress and checkpoint among all else that its Pod prints.
//
// The kubelet cannot search a log. Its `tailLines` can leave out the wanted line, and its `limitBytes` keeps the oldest
// bytes. So each look streams all that is new since the previous one, and holds only one line at a time.
import type { LogCursor } from "../../controller/ports.js";
import { HANDLER_CONTAINER } from "../../api/names.js";
import type { Notes } from "../../rules/facts.js";
import { notesIn, PROGRESS_MESSAGE } from "../../rules/jobs/termination-message.js";
import { SECOND } from "../../schedule/duration.js";
import { formatInstant } from "../../schedule/instant.js";
import { ignoring } from "../client/api-error.js";
import type { Api } from "../client/api.js";
import { parseTime } from "../../lib/parse-time.js";

/** A longer line keeps half of this at each end: room for its timestamp, and for a record of notes at its end. */
const MAX_LINE_LENGTH = 16 * 1024;
/** A log that has grown by this many characters since the previous look counts as busy. */
const BUSY_LENGTH = 64 * 1024;
const TIMESTAMP = /^\d{4}-\d\d-\d\dT\S+/;
const RECORD_START = /\{"level":/g;
const NOTES_END = `"msg":"${PROGRESS_MESSAGE}"}`;

/** Gives the latest notes that the log at `path` has after `cursor`, if there are any, and moves the cursor on. */
export async function readNotes(api: Api, path: string, cursor: LogCursor): Promise<Notes | undefined> {
  const sinceTime = cursor.since === undefined ? undefined : formatInstant(cursor.since);
  const query = { container: HANDLER_CONTAINER, timestamps: true, sinceTime };
  // The container may not have started yet, or the Pod may have just gone.
  const response = await api.open("GET", path, { query }).catch(ignoring(400, 404));
  if (!response) return undefined;

  let notes: Notes | undefined;
  let lastLine = "";
  let length = 0;
  for await (const line of api.lines(response, { maxLength: MAX_LINE_LENGTH })) {
    if (line.endsWith(NOTES_END)) notes = notesAtEndOf(line) ?? notes;
    lastLine = line;
    length += line.length;
  }
  cursor.since = nextSince(cursor.since, lastLine);
  cursor.isBusy = length >= BUSY_LENGTH;
  return notes;
}

/** The record follows the kubelet's timestamp, and also any output that did not end with a line break. */
function notesAtEndOf(line: string): Notes | undefined {
  for (const { index } of line.matchAll(RECORD_START)) {
    const notes = notesIn(line.slice(index));
    if (notes?.checkpoint ?? notes?.progress) return notes;
  }
  return undefined;
}

/**
 * `sinceTime` counts whole seconds, and more lines may still come in the second of the last line. So the next look
 * reads that second again. Once is enough, because looks are more than a second apart.
 */
function nextSince(since: number | undefined, lastLine: string): number | undefined {
  const lastTime = parseTime(TIMESTAMP.exec(lastLine)?.[0]);
  if (lastTime === undefined) return since;
  const lastSecond = Math.floor(lastTime / SECOND) * SECOND;
  return lastSecond === since ? since + SECOND : lastSecond;
}
