// The one step that takes secrets out of text, before it reaches status, an Event, a log or a terminal.
// Every pattern here takes linear time, since an error can be megabytes long.
import { MASK } from "./mask.js";
import { maskQueryValues } from "./mask-query-values.js";
import { secretsAmong, toWords, type Variable } from "./secret-variables.js";

/** Listing the environment is slow where Kubernetes has filled it with the addresses of Services. */
const RESCAN_MS = 1000;

const PASSWORD = /(password|passwd|passphrase|pwd|(^|_)pass)$/;
const OTHER_SECRET =
  /(secret|token|signature|credentials?|authorization|cookie|(^|_)(auth|jwt|sig)|(api|access|secret|private|account|signing|encryption|license|master|subscription|app|auth)_?key(_base)?)$/;
const PLACE_IN_A_LIST = /(page|next|continuation|cursor|sync)_?token$/;
/** What follows "password:" in a sentence. */
const DIAGNOSIS =
  /^(required|missing|invalid|incorrect|wrong|expired|expected|string|is|not|no|must|cannot|should|too|this|the|value|field)[.:]?$/i;

const URL_PASSWORD = /(:\/\/[^\s"<>:/?#[]*:)(?!\d{1,5}[/?#])([^\s"<>]{1,1000})/g;
/** A name, what joins it to its value, and the value's quote, which JSON inside a string has escaped. */
const NAME = /(?<![\w-])([\w-]{3,100})\]?\\?["']?(=>?|:| =>? | (?=\S)) ?(\\?["'])?/g;
const BARE_VALUE = /[^\s&;,"'\\)\]}<>]+/y;
/** In a command or an assignment of the shell, where punctuation is part of the value. */
const SHELL_WORD = /[^\s"']+/y;
const WHOLE_HEADER = /[^\r\n"'\\]+/y;
const QUOTED: Record<string, RegExp> = {
  '"': /(\\.|[^"\\\n]){0,8000}/y,
  "'": /(\\.|[^'\\\n]){0,8000}/y,
  '\\"': /((?!\\")[^\n]){0,8000}/y,
  "\\'": /((?!\\')[^\n]){0,8000}/y,
};
const SCHEME = /(bearer|basic|token|digest|negotiate|api-?key|bot|ssws) +/iy;

/** In each, the first group is kept and the rest is the secret. */
const KNOWN_FORMS = [
  /(\bBearer +)(?=[a-z]{0,30}[\dA-Z_.~+/-])[\w.~+/-]{8,}=*/g,
  /(\bhttps?:\/\/)[\w-]{20,}(?=@)/g,
  /([?&]key=)[^\s&"'\\]{8,}/g,
  /(\b(?:PASSWORD|IDENTIFIED BY) +')[^']+/g,
  /(\b(?:mysql|mariadb)[\w-]{0,10} [^\n]{0,300}?(?<= )-p)\S+/g,
  /(\b(?:redis-cli [^\n]{0,300}?(?<= )-a|sshpass -p|mongo\w{0,10} [^\n]{0,300}?(?<= )-p) )\S+/g,
  /(\bcurl [^\n]{0,300}?(?<= )(?:-u|--user)[ =]["']?[^\s:]{0,200}:)[^\s"']+/g,
  /(hooks\.slack\.com\/services\/|discord\.com\/api\/webhooks\/|api\.telegram\.org\/bot)[\w:%/-]+/g,
  /(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----)[^-]+/g,
  /((?<![\w-])(?:[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|glpat-|xox[abps]-|AIza))[\w-]{16,}/g,
  /((?<![\w-]))eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*/g,
];

/** Some clients print a URL's path apart from its host, so these know a webhook by its path. As in KNOWN_FORMS, the first group is kept. */
const WEBHOOK_PATHS = [
  // Slack
  /(\/(?:services|workflows|triggers)\/)[TE](?=[A-Z]{0,20}\d)[A-Z\d]{1,20}\/[A-Z\d]{2,20}\/[\w/-]{6,}/g,
  /(\/services\/)T[A-Z]{8,12}\/B[A-Z\d]{8,12}\/\w{24}/g,
  // Telegram
  /(\/bot)\d{1,20}(?::|%3[Aa])[\w-]+/g,
  // Discord
  /(\/api\/(?:v\d{1,2}\/)?webhooks\/)\d{1,20}\/[\w-]{20,}/g,
  // Microsoft Teams
  /(\/IncomingWebhook\/)[\w/-]+/g,
  // Mattermost, Zapier and Lark
  /(\/hooks\/)[a-z\d]{26}(?![\w.-])/g,
  /(\/hooks\/catch\/)\d{1,20}\/\w+/g,
  /(\/open-apis\/bot\/v2\/hook\/)[\w-]+/g,
];

/** Longest first. A value stays after its variable has been deleted. */
let secretValues: string[] = [];
let scannedAt = -Infinity;

export function mask(text: string): string {
  return maskAlso(text, []);
}

/** For text from another process, which had these variables. */
export function maskAlso(text: string, variables: Variable[]): string {
  if (performance.now() - scannedAt > RESCAN_MS) learnSecrets();
  const values = [...secretsAmong(variables).sort(longestFirst), ...secretValues];
  // A query's values go first, since a list of them that began with a mask would be taken as done.
  let masked = values.reduce((rest, value) => rest.replaceAll(value, MASK), maskQueryValues(text));
  masked = maskNamedValues(masked.replace(URL_PASSWORD, maskUrlPassword));
  return [...KNOWN_FORMS, ...WEBHOOK_PATHS].reduce((rest, form) => rest.replace(form, `$1${MASK}`), masked);
}

/** Notes the secrets in the environment. Call it where the app may just have added some, as dotenv does. */
export function learnSecrets(): void {
  const found = secretsAmong(Object.entries(process.env).map(([name, value]) => ({ name, value })));
  secretValues = [...new Set([...secretValues, ...found])].sort(longestFirst);
  scannedAt = performance.now();
}

/** A secret that contains another must be replaced before it, or its remainder would show. */
function longestFirst(a: string, b: string): number {
  return b.length - a.length;
}

/** Whether a field, header or flag of this name holds a secret. `key` alone does not, nor `idempotencyKey`. */
export function isSecretName(name: string): boolean {
  const words = toWords(name);
  return name !== "PWD" && (PASSWORD.test(words) || (OTHER_SECRET.test(words) && !PLACE_IN_A_LIST.test(words)));
}

/** People put "@" and "/" in a database's password as they are. A web address with those would not have worked. */
function maskUrlPassword(all: string, head: string, rest: string, at: number, text: string): string {
  const first = rest.indexOf("@");
  if (first < 1) return head + rest.replace(URL_PASSWORD, maskUrlPassword);
  const isWeb = /https?$/.test(text.slice(Math.max(0, at - 5), at));
  const toHostEnd = rest.slice(first).search(isWeb ? /[/?#,]|$/ : /[?,]|$/);
  const tail = rest.slice(rest.lastIndexOf("@", first + toHostEnd));
  return head + MASK + tail.replace(URL_PASSWORD, maskUrlPassword);
}

function maskNamedValues(text: string): string {
  let masked = "";
  let copied = 0;
  for (const { index, 0: lead, 1: name = "", 2: joint = "", 3: quote } of text.matchAll(NAME)) {
    if (index < copied || !isSecretName(name)) continue;
    const found = findValue(text, index + lead.length, { name, joint, quote });
    if (!found) continue;
    masked += text.slice(copied, found.from) + MASK;
    copied = found.to;
  }
  return masked + text.slice(copied);
}

function findValue(
  text: string,
  start: number,
  { name, joint, quote }: { name: string; joint: string; quote: string | undefined },
): { from: number; to: number } | undefined {
  const isFlag = name.startsWith("-");
  if (joint === " " && (!isFlag || text[start] === "-" || name.startsWith("--no-"))) return undefined;
  const matchAt = (pattern: RegExp, at: number): string => {
    pattern.lastIndex = at;
    return pattern.exec(text)?.[0] ?? "";
  };
  const scheme = matchAt(SCHEME, start);
  const from = start + scheme.length;
  const isShell =
    isFlag || (joint === "=" && /^[A-Z\d_]+$/.test(name) && !"?&".includes(text[start - name.length - 2] ?? " "));
  const pattern = quote ? QUOTED[quote]! : /cookie$/i.test(name) ? WHOLE_HEADER : isShell ? SHELL_WORD : BARE_VALUE;
  const value = matchAt(pattern, from);
  const isPassword = PASSWORD.test(toWords(name));
  if (/^(undefined|null|true|false|[[{(].*|\W{0,2})$/s.test(value) && !(quote && value.length > 2)) return undefined;
  // In SQL, $1 only stands for a value.
  if (!quote && /^\$\d{1,3}$/.test(value)) return undefined;
  // "invalid token: expired" is a sentence.
  const isWord = isPassword ? DIAGNOSIS.test(value) : /^[A-Z]?[a-z]{1,15}[.:]?$/.test(value);
  if (joint === ":" && !quote && !scheme && isWord) return undefined;
  return { from, to: from + value.length };
}
