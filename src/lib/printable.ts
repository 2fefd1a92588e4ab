/** Control characters, and those that reorder the text around them. */
const UNPRINTABLE = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;

/** Users' text as a terminal may be given it: on one line, and with no way to move the cursor or set a colour. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (character) =>
    character === "\t" ? "  " : `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}
