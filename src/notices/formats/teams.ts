// An Adaptive Card, as the webhook of a Microsoft Teams workflow takes it. It stays far below the limit of 28 KB.
import type { Message } from "../message.js";
import { describe, digestOf, MOST_JOBS_NAMED, trialText } from "./words.js";

export function teamsMessage(messages: Message[], dashboardUrl: string | undefined): object {
  const { heading, next, link } = digestOf(messages, dashboardUrl);
  const unnamed = messages.length - MOST_JOBS_NAMED;
  const body = [
    heading && paragraph(heading, { weight: "Bolder" }),
    ...messages
      .slice(0, MOST_JOBS_NAMED)
      .flatMap((message) => [paragraph(describe(message)), message.error && paragraph(message.error, MONOSPACE)]),
    unnamed > 0 && paragraph(`And ${unnamed} more.`),
    next && paragraph(`Next: ${next}`, MONOSPACE),
  ];
  const actions = link && [{ type: "Action.OpenUrl", title: "Open the dashboard", url: link }];
  return inEnvelope({ body: body.filter(Boolean), actions });
}

export function teamsTrial(name: string): object {
  return inEnvelope({ body: [paragraph(trialText(name))] });
}

const MONOSPACE = { fontType: "Monospace" };

/** A TextBlock would read Markdown, and so make a link of anybody's input. A TextRun does not. */
function paragraph(text: string, style = {}): object {
  return { type: "RichTextBlock", inlines: [{ type: "TextRun", text, ...style }] };
}

function inEnvelope(card: object): object {
  const content = {
    $schema: "http://adaptivecards.io/schemas/adaptive-card.json",
    type: "AdaptiveCard",
    version: "1.2",
    ...card,
  };
  return {
    type: "message",
    attachments: [{ contentType: "application/vnd.microsoft.card.adaptive", contentUrl: null, content }],
  };
}
