/** Like `Date.parse`, but gives undefined in place of NaN when the text is missing or is not a time. */
export function parseTime(text: string | null | undefined): number | undefined {
  if (!text) return undefined;
  const time = Date.parse(text);
  return Number.isNaN(time) ? undefined : time;
}
