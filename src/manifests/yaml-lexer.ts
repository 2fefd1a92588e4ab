import { Lexer } from "yaml";

/** Private fields of the library's lexer. It has no option for what they are used for here. */
interface LexerState {
  /** How many brackets are open. */
  flowLevel: number;
  /** The least indentation of a line that continues the present value. The next key or dash sets it afresh. */
  indentNext: number;
}

/**
 * The library's lexemes, with one rule of YAML left out, as kubectl does: inside brackets, a line may have any
 * indentation. So a `[` list can have its items level with its key.
 */
export function* lexAsKubectl(text: string): Generator<string> {
  const lexer = new Lexer();
  const state = lexer as unknown as LexerState;
  for (const lexeme of lexer.lex(text)) {
    if (state.flowLevel > 0) state.indentNext = 0;
    yield lexeme;
  }
}
