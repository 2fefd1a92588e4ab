// `{"text": …}`, as Slack, Mattermost, Google Chat and Discord take it.
import { cutMiddle } from "../../lib/error-text.js";
import type { Message } from "../message.js";
import { describe, digestOf, MOST_JOBS_NAMED } from "./words.js";

/** Discord refuses a longer message. Slack would cut one in two only at 4,000. */
const MAX_CHARACTERS = 2000;
const ERROR_BYTES = { alone: 600, amongOthers: 200 };

export function chatText(messages: Message[], dashboardUrl: string | undefined): string {
  const { heading, next, link } = digestOf(messages, dashboardUrl);
  const maxErrorBytes = heading ? ERROR_BYTES.amongOthers : ERROR_BYTES.alone;
  const linesOf = (message: Message): (string | undefined)[] => [
    describe(message, (name) => `\`${name}\``),
    message.error && ["```", cutMiddle(inert(message.error), maxErrorBytes), "```"].join("\n"),
  ];
  const naming = (count: number): string =>
    [
      heading,
      ...messages.slice(0, count).flatMap(linesOf),
      messages.length > count && `And ${messages.length - count} more.`,
      next && `Next: \`${next}\``,
      link,
    ]
      .filter(Boolean)
      .join("\n");
  let count = MOST_JOBS_NAMED;
  while (count > 1 && naming(count).length > MAX_CHARACTERS) count--;
  return naming(count);
}

/**
 * An error may quote anybody's input. A code block turns Markdown off, but Slack, Mattermost and Google Chat read
 * mentions and links in angle brackets, and do not agree on how to escape those. So they are replaced.
 */
function inert(error: string): string {
  return error
    .replaceAll("`", "'")
    .replaceAll("<", "‹")
    .replaceAll(">", "›")
    .replace(/(?<!\w)@/g, "@\u200b");
}
