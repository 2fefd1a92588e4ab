import jsTokens from "js-tokens";

/**
 * Uses of "export" and "module" that export nothing: what compilers add to a script, a property of that name, an
 * exported type, and a check for being the main module.
 */
const NO_EXPORT =
  /\bObject \. defineProperty \( exports , "__esModule"|\bexports \. __esModule|\bexport \{ \}|\bexport (type|interface)\b|\brequire \. main [=!]==? module\b(?! \.)|\bmodule [=!]==? require \. main|\bmodule \. (parent|filename|path)\b|(?<!module) \. (exports?|module)\b|[{,] (exports?|module) :/g;

/** Whether the source certainly exports nothing, judged without running it. False in any doubt. */
export function exportsNothing(source: string, file: string): boolean {
  // Nearly every module gives itself away at once, and a bundle can be megabytes long.
  if (/^(export (async|function|class|const|default) |module\.exports\b)/m.test(source)) return false;
  const words: string[] = [];
  let depth = 0;
  for (const { type, value } of jsTokens(source)) {
    if (/Comment|WhiteSpace|LineTerminator/.test(type)) continue;
    if (value === "{" || value === "}") depth += value === "{" ? 1 : -1;
    // At the top of a CommonJS module, `this` is its exports.
    if (value === "this" && depth === 0) return false;
    const isText = /Literal|Template/.test(type) && !value.includes("__esModule");
    words.push(isText ? "text" : value.replaceAll("'", '"'));
  }
  const code = words.join(" ").replace(NO_EXPORT, " ");
  return !(/\.m[jt]s$/.test(file) ? /\bexport\b/ : /\b(exports?|module|eval)\b/).test(code);
}
