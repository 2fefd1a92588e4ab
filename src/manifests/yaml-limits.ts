// The limits within which any YAML or JSON file is read in a heap of 512 MB, and without overflowing the stack.
// The size of a file does not ensure that: the parser needs hundreds of bytes for a token of one character.
import {
  CST,
  isAlias,
  isCollection,
  isNode,
  isPair,
  isScalar,
  Parser,
  type Document,
  type LineCounter,
  type Node,
} from "yaml";
import { lexAsKubectl } from "./yaml-lexer.js";

const MAX_TOKENS = 1_000_000;
/** One token can open a list or a mapping, which takes several times the memory of a scalar. */
const MAX_COLLECTIONS = 150_000;
/** Even an empty document takes kilobytes. */
const MAX_DOCUMENTS = 20_000;
/** This is well above the limit of `args`, so that their own check can name the field. */
const MAX_DEPTH = 200;
/** The library's time grows with the square of their number. */
const MAX_ALIASES = 10_000;
const MAX_EXPANDED_VALUES = 1_000_000;
const MAX_EXPANDED_CHARACTERS = 32_000_000;

const TOO_DEEP = `this is nested more than ${MAX_DEPTH} levels deep: flatten it`;
const SPLIT_IT = "split it into smaller files";

/** The parser is given these beside the tokens that count: spaces, and marks that stand for no text. */
const UNCOUNTED_TOKENS: (CST.TokenType | null)[] = ["space", "scalar", "doc-mode"];

export class LimitError extends Error {
  constructor(
    message: string,
    /** Where in the text the limit was passed. */
    readonly offset: number,
  ) {
    super(message);
  }
}

/** Parses as the library's `Parser.parse` does, but stops as soon as the text is too long or too deep. */
export function* parseWithinLimits(text: string, lineCounter: LineCounter): Generator<CST.Token> {
  const parser = new Parser(lineCounter.addNewLine);
  lineCounter.addNewLine(0);
  let tokens = 0;
  let documents = 0;
  const collections = new Set<CST.Token>();

  function* countingDocuments(parsed: Iterable<CST.Token>): Generator<CST.Token> {
    for (const token of parsed) {
      if (token.type === "document" && ++documents > MAX_DOCUMENTS)
        throw new LimitError(`the file has ${moreThan(MAX_DOCUMENTS)} documents: ${SPLIT_IT}`, token.offset);
      yield token;
    }
  }

  for (const lexeme of lexAsKubectl(text)) {
    if (!UNCOUNTED_TOKENS.includes(CST.tokenType(lexeme)) && ++tokens > MAX_TOKENS) {
      const what = "YAML tokens (keys, values, punctuation and line ends)";
      throw new LimitError(`the file has ${moreThan(MAX_TOKENS)} ${what}: ${SPLIT_IT}`, parser.offset);
    }
    yield* countingDocuments(parser.next(lexeme));
    // Beside the open collections, the stack holds the document and the current scalar.
    if (parser.stack.length > MAX_DEPTH + 2) throw new LimitError(TOO_DEEP, parser.offset);
    const innermost = parser.stack.at(-1);
    if (CST.isCollection(innermost) && collections.add(innermost).size > MAX_COLLECTIONS)
      throw new LimitError(`the file has ${moreThan(MAX_COLLECTIONS)} lists and mappings: ${SPLIT_IT}`, parser.offset);
  }
  yield* countingDocuments(parser.end());
}

interface Size {
  values: number;
  characters: number;
  depth: number;
}

const NOTHING: Size = { values: 0, characters: 0, depth: 0 };

/** Measures what the documents of one file will be once their aliases are expanded, without expanding them. */
export class ExpansionLimits {
  private values = 0;
  private characters = 0;
  private aliases = 0;
  private readonly anchors = new Map<string, Size>();

  /** Throws a LimitError if the file is over a limit with this document. */
  add(document: Document): void {
    this.anchors.clear();
    this.measure(document.contents, 0);
  }

  /** Adds a node to the totals, and gives how many levels of collections it has. */
  private measure(node: unknown, level: number): number {
    if (isPair(node)) return Math.max(this.measure(node.key, level), this.measure(node.value, level));
    if (!isNode(node)) return 0;
    const { values, characters } = this;
    const own = this.ownSize(node);
    this.values += own.values;
    this.characters += own.characters;
    if (isAlias(node)) this.aliases++;
    const exceeded = level + own.depth > MAX_DEPTH ? TOO_DEEP : this.exceededLimit();
    if (exceeded) throw new LimitError(exceeded, node.range?.[0] ?? 0);

    let depth = own.depth;
    for (const item of isCollection(node) ? node.items : []) depth = Math.max(depth, 1 + this.measure(item, level + 1));
    if (node.anchor) {
      this.anchors.set(node.anchor, { values: this.values - values, characters: this.characters - characters, depth });
    }
    return depth;
  }

  /** For a collection, this is without its items. */
  private ownSize(node: Node): Size {
    if (isAlias(node)) return this.anchors.get(node.source) ?? NOTHING;
    if (isScalar(node)) return { values: 1, characters: node.source?.length ?? 0, depth: 0 };
    return { values: 1, characters: 0, depth: 1 };
  }

  private exceededLimit(): string | undefined {
    if (this.aliases > MAX_ALIASES) return `the file has ${moreThan(MAX_ALIASES)} aliases: ${SPLIT_IT}`;
    const expanded = "with each alias counted in full, the file has";
    if (this.values > MAX_EXPANDED_VALUES) return `${expanded} ${moreThan(MAX_EXPANDED_VALUES)} values: ${SPLIT_IT}`;
    if (this.characters > MAX_EXPANDED_CHARACTERS)
      return `${expanded} ${moreThan(MAX_EXPANDED_CHARACTERS)} characters: ${SPLIT_IT}`;
    return undefined;
  }
}

function moreThan(limit: number): string {
  return `more than ${limit.toLocaleString("en-US")}`;
}
