/** A schedule, zone, duration or time that cannot be used. The message names the value and the fix. */
export class ScheduleError extends Error {
  override name = "ScheduleError";
}

/** A user's value as a message shows it: quoted, on one line, and cut if it is long. */
export function quote(value: unknown): string {
  if (typeof value !== "string") return String(value);
  return JSON.stringify(value.length > 80 ? `${value.slice(0, 80)}...` : value);
}

/**
 * The validation error for text with an invisible character. Any other advice would suggest text that looks the same.
 */
export function validateVisible(value: unknown): string | undefined {
  const [character] = /(?! )[\p{Zs}\p{Cf}]/u.exec(String(value)) ?? [];
  if (!character) return undefined;
  const what = character === "\u00a0" ? "a no-break space" : "an invisible character";
  const code = character.codePointAt(0)!.toString(16).toUpperCase().padStart(4, "0");
  return `has ${what} (U+${code}), as text from web pages does: type it again`;
}
