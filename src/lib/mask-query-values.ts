// Takes the values of a query out of the errors of databases and their libraries, and keeps the SQL and the cause.
// It works on text, so that it also covers a message that was copied into another error, or that a command printed.
import { MASK } from "./mask.js";

/** A way in which an error quotes values. They are not escaped, so they can hold quotes and line breaks. */
interface Quotation {
  /** The form is looked for only in a text that has these words. */
  onlyWith?: string;
  opening: RegExp;
  /** The values reach to the last match of this, or without one to the frames of the stack. */
  closing?: RegExp;
}

/** Drizzle lists the bound values after the SQL. The pattern allows for a message that is indented or inside JSON. */
const DRIZZLE_PARAMS: Quotation = {
  onlyWith: "Failed query: ",
  opening: /\nparams: |\n {1,40}'?params: (?!\[)|\\nparams: /g,
};

const KEY = /\bKey \([^\n=]{1,300}\)=\(/g;

const QUOTATIONS: Quotation[] = [
  // TypeORM and MikroORM quote the criteria for which they found no row.
  { opening: /Could not find any entity of type "[^"\n]{1,200}" matching: /g },
  { opening: /(?<=\w) not found \(\{\s/g, closing: /\s\}\)/g },
  // PostgreSQL quotes the row or the key that broke a constraint, and a value that does not fit its type.
  { opening: /Failing row contains \(/g, closing: /\)\./g },
  { onlyWith: ") already exists.", opening: KEY, closing: /\) already exists\./g },
  { onlyWith: ") is ", opening: KEY, closing: /\) is (?:not present in|still referenced from|duplicated)/g },
  { onlyWith: ") conflicts with ", opening: KEY, closing: /\)\./g },
  {
    opening:
      /(?:invalid input (?:syntax|value) for [^:\n]{1,100}|value out of range|malformed \w{1,20} literal): \\?"/g,
    closing: /\\?"(?=$|[`)]|['"],?$|",")/gm,
  },
  { onlyWith: " is out of range for type ", opening: /\bvalue \\?"/g, closing: /\\?" is out of range for type /g },
  { onlyWith: '" is invalid.', opening: /\bToken \\?"/g, closing: /\\?" is invalid\./g },
  { opening: /\bJSON data, line \d{1,9}: /g },
  {
    opening: /\bportal (?:"[^"\n]{1,100}" )?(?:with parameters:|parameter) \$\d{1,5} = '/g,
    closing: /'(?=["']?,?$)/gm,
  },
  // MySQL and MongoDB do the same in their own words.
  { opening: /\bDuplicate entry '/g, closing: /' for key /g },
  { opening: /\bIncorrect \w{1,20} value: '/g, closing: /' for column /g },
  { opening: / dup key: \{ /g, closing: / \}/g },
];

const FRAME = /^ +(?:at .*(?::\d+|<anonymous>|\(index \d+|\(native)\)?|\.\.\. \d+ lines matching .*)(?: \{|,)?$/;

/** The list of bound values among the fields of an error, as `console.error` and JSON print it. */
const PRINTED_LIST = /\n( {1,40})(?:params|parameters): \[(?:\n(?:\1 .*\n){0,1000}\1\]|.*\])/g;
const JSON_LIST = /("(?:params|parameters)":)\[.*/g;
const PRINTED_QUERY = /Failed query: |\n {1,40}(?:query|sql): /;

const PRISMA_CALL = /Invalid `[^`\n]{1,300}` invocation/;
/** Prisma prints the arguments of a call that it refuses, with one value in each line. */
const PRISMA_ARGUMENT = /^([ +?]{1,80}(?:\w{1,100}: )?(?:new \w{1,20}\()?").*(?="\)?,?$)/gm;

/** Query builders quote their identifiers, which tells their SQL from a sentence. */
const BUILT_STATEMENT =
  /\b(?:insert (?:ignore )?into|update|delete from|select(?: distinct)?) (?:["`]|\* from|count\()/gi;
/** Knex puts a dash between the SQL and the cause. */
const LITERAL_OR_END = /'| - (?!interval )(?=[a-z])|\n/gi;
const BEFORE_A_LITERAL = /[ (,=[<>|][ENX]?$/i;

export function maskQueryValues(text: string): string {
  // Lists of values go first, since the quotes in them would mislead the search for literals.
  const withoutLists = maskPrintedLists(maskQuotations(text, DRIZZLE_PARAMS));
  const masked = QUOTATIONS.reduce(maskQuotations, maskInlinedValues(withoutLists));
  return PRISMA_CALL.test(text) ? masked.replace(PRISMA_ARGUMENT, `$1${MASK}`) : masked;
}

/** Masks the string literals of a text that is nothing but SQL. */
export function maskLiterals(sql: string): string {
  let masked = "";
  let copied = 0;
  for (let quote = sql.indexOf("'"); quote >= 0; quote = sql.indexOf("'", copied)) {
    masked += `${sql.slice(copied, quote)}'${MASK}'`;
    copied = endOfLiteral(sql, quote);
  }
  return masked + sql.slice(copied);
}

function maskPrintedLists(text: string): string {
  if (!PRINTED_QUERY.test(text)) return text;
  return text
    .replace(PRINTED_LIST, (list) => `${list.slice(0, list.indexOf("["))}[ ${MASK} ]`)
    .replace(JSON_LIST, `$1[${MASK}]`);
}

function maskQuotations(text: string, { onlyWith = "", opening, closing }: Quotation): string {
  if (!text.includes(onlyWith)) return text;
  const openings = [...text.matchAll(opening)];
  const quotations = openings.map(({ index, 0: lead }, position) => {
    const rest = text.slice(index + lead.length, openings[position + 1]?.index);
    // Text is masked again on its way to status, and by then the cause follows the mask on the same line.
    if (rest.startsWith(MASK) && !/^[\w,*]/.test(rest.slice(MASK.length))) return lead + rest;
    const end = (closing && lastIndexOf(closing, rest)) ?? startOfFrames(rest);
    return end === 0 ? lead + rest : lead + MASK + rest.slice(end);
  });
  return text.slice(0, openings[0]?.index) + quotations.join("");
}

function lastIndexOf(pattern: RegExp, text: string): number | undefined {
  let last: number | undefined;
  for (const { index } of text.matchAll(pattern)) last = index;
  return last;
}

/**
 * Where the frames of a stack begin, or the end of a text that has none. A value can itself hold a stack, so frames
 * count only if they end the text or lead to the printed fields of the error.
 */
function startOfFrames(text: string): number {
  let start: number | undefined;
  let offset = 0;
  for (const line of text.trimEnd().split("\n")) {
    start = offset > 0 && FRAME.test(line) ? (start ?? offset - 1) : undefined;
    if (start !== undefined && line.endsWith(" {")) break;
    offset += line.length + 1;
  }
  return start ?? text.length;
}

/** MikroORM, and Knex on MySQL and SQLite, write the values into the SQL with which their messages begin. */
function maskInlinedValues(text: string): string {
  let masked = "";
  let copied = 0;
  for (const { index } of text.matchAll(BUILT_STATEMENT)) {
    if (index < copied) continue;
    const end = endOfStatement(text, index);
    const statement = text.slice(index, end);
    masked += text.slice(copied, index) + (text.startsWith(" - ", end) ? maskLiterals(statement) : statement);
    copied = end;
  }
  return masked + text.slice(copied);
}

function endOfStatement(text: string, start: number): number {
  LITERAL_OR_END.lastIndex = start;
  for (let found = LITERAL_OR_END.exec(text); found; found = LITERAL_OR_END.exec(text)) {
    // A quote where no literal can begin closes a string in which the SQL was printed.
    if (found[0] !== "'" || !BEFORE_A_LITERAL.test(text.slice(found.index - 2, found.index))) return found.index;
    LITERAL_OR_END.lastIndex = endOfLiteral(text, found.index);
  }
  return text.length;
}

/**
 * Outside MySQL a literal can end in a backslash, as in 'C:\', so where `\'` may be an end, nobody can tell which of the
 * later quotes open a literal. All of them are masked as one.
 */
function afterLastQuoteOfLine(sql: string, position: number): number {
  const lineEnd = sql.indexOf("\n", position);
  return sql.lastIndexOf("'", lineEnd < 0 ? sql.length : lineEnd) + 1;
}

/** The position after a literal's closing quote. A quote inside it is doubled, or in MySQL follows a backslash. */
function endOfLiteral(sql: string, openingQuote: number): number {
  for (let position = openingQuote + 1; position < sql.length; position++) {
    if (/^\\'[,) ]/.test(sql.slice(position, position + 3))) return afterLastQuoteOfLine(sql, position);
    if (sql[position] === "\\" || sql.startsWith("''", position)) position++;
    else if (sql[position] === "'") return position + 1;
  }
  return sql.length;
}
