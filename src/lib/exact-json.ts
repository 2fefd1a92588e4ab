// Users' values travel as JSON, which changes some of them in silence. Those are refused at the door instead.

export const MAX_DEPTH = 100;
const STRING_OR_NUMBER = /"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*/g;

/**
 * Why the value would not come out of JSON as it went in, if it would not. One whose `toJSON` gives text, such as a
 * Date, counts as that text.
 */
export function validateJson(
  value: unknown,
  path: string,
  validateNumber = validateFinite,
  depth = 0,
): string | undefined {
  if (typeof value === "number") return validateNumber(value, path);
  if (value === null || typeof value === "boolean") return undefined;
  if (typeof value === "string") return validateText(value, path);
  if (typeof value === "bigint") return `${path} is the BigInt ${value}, which is not JSON: give it as text`;
  if (typeof value !== "object") return `${path} is ${value ? `a ${typeof value}` : "undefined"}, which is not JSON`;
  if (depth > MAX_DEPTH) return `${path.slice(0, 40)}... refers to itself, or is nested over ${MAX_DEPTH} deep`;

  const kind = Object.prototype.toString.call(value).slice("[object ".length, -1);
  const { toJSON } = value as { toJSON?: () => unknown };
  const json = typeof toJSON === "function" ? toJSON.call(value) : value;
  if (typeof json === "string") return validateText(json, path);
  if (kind === "Date") return `${path} is an invalid Date`;
  if ((kind !== "Object" && kind !== "Array") || hidesItsFields(json)) {
    return `${path} is of the class ${value.constructor.name}, which is not JSON: give a plain object or an array`;
  }
  if (json !== value) return validateJson(json, path, validateNumber, depth + 1);
  // A field that is undefined is left out, and so still reads as undefined. In an array it would become null.
  const fields = Array.isArray(value)
    ? value.entries()
    : Object.entries(value).filter(([, each]) => each !== undefined);
  for (const [key, field] of fields) {
    const inner = `${path}.${key}`;
    const validationError = validateText(String(key), inner) ?? validateJson(field, inner, validateNumber, depth + 1);
    if (validationError) return validationError;
  }
  return undefined;
}

/** The same for `args`. A number that big may be an id that some parser has already rounded to another. */
export function validateArgs(args: unknown, path = "args"): string | undefined {
  return validateJson(args, path, (number, at) => {
    const isRounded = Number.isFinite(number) && Math.abs(number) > Number.MAX_SAFE_INTEGER;
    return isRounded
      ? `${at} is a number too big to be exact in JavaScript: put it in quotes`
      : validateFinite(number, at);
  });
}

/** Why a decimal number, as it was typed, would not reach a handler with those digits. */
export function validateDigits(typed: string): string | undefined {
  const number = Math.abs(Number(typed));
  const digitsOf = (text: string): string => text.replace(/e.*|\D/gi, "").replace(/^0+|0+$/g, "");
  const digits = digitsOf(typed);
  // The shortest form that reads back as this number, or one with more of its digits, as other languages print.
  const forms = [String(number), number.toPrecision(Math.min(digits.length || 1, 100))];
  if (number <= Number.MAX_SAFE_INTEGER && forms.map(digitsOf).includes(digits)) return undefined;
  return `the number ${typed.slice(0, 40)} cannot be exact in JavaScript: put it in quotes`;
}

/** The same for each number of a text that is valid JSON. */
export function validateJsonText(json: string): string | undefined {
  const numbers = (json.match(STRING_OR_NUMBER) ?? []).filter((token) => !token.startsWith('"'));
  return numbers.map(validateDigits).find(Boolean);
}

/** Byte for byte as Go, and so the API server, writes it. */
export function toGoJson(value: unknown): string {
  const escape = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value).replace(/[<>&\u2028\u2029]/g, escape);
}

function validateFinite(number: number, path: string): string | undefined {
  return Number.isFinite(number) ? undefined : `${path} is ${number}, which is not JSON: give it as text, in quotes`;
}

/** As from cutting text in the middle of an emoji. The API server would store U+FFFD in its place. */
function validateText(text: string, path: string): string | undefined {
  return /\p{Surrogate}/u.test(text) ? `${path} holds half of a character, which is not valid Unicode` : undefined;
}

/** An instance of a class with only private fields would become `{}`. */
function hidesItsFields(value: unknown): boolean {
  if (typeof value !== "object" || !value || Array.isArray(value) || Object.keys(value).length > 0) return false;
  return Object.getPrototypeOf(Object.getPrototypeOf(value) ?? value) !== null;
}
