// Which values of environment variables are secrets, to be masked wherever they stand.

export interface Variable {
  name: string;
  value?: string;
}

/** A shorter value would be found in harmless text. */
const LEAST_VALUE_LENGTH = 8;

const SECRET_NAME =
  /password|passwd|passphrase|secret|token|credential|apikey|(^|_)(pass|salt)(_|$)|_pwd|(api|access|private|account|signing|encryption|license|master|subscription|app|auth)_key(_|$)/;
/** These words name secrets, as in STRIPE_KEY, but also settings, as in PARTITION_KEY and AUTH_STRATEGY. */
const AMBIGUOUS_NAME = /(^|_)(key|auth)(_|$)/;
/** Variables that only describe a secret, or a Service that is named after one. */
const ABOUT_A_SECRET =
  /(^|_)(public|publishable|idempotency)_|_(file|path|dir|name|id|user|username|host|port|addr|sock|domain|url|uri|endpoint|type|mode|method|provider|header|prefix|issuer|audience|region|ttl|expiry|algorithm)$|_port_/;
const NAME_OF_A_COLUMN = /(^|_)(partition|sort|primary|foreign|shard|routing)_key$/;

/** A longer run of letters is more likely a generated key than a word. */
const PLAIN_WORD = /^([A-Za-z][a-z]{0,14}|[A-Z]{1,15})$/;
const COLUMN = /^[a-z]{1,15}([_.][a-z]{1,15}|[A-Z][a-z]{1,14}){1,3}$/;

/** The secrets in these variables, each also as JSON and a URL would spell it. */
export function secretsAmong(variables: Variable[]): string[] {
  return variables
    .flatMap(({ name, value = "" }) => secretsIn(toWords(name), value.trim()))
    .filter((secret) => secret.length >= LEAST_VALUE_LENGTH)
    .flatMap((secret) => [secret, JSON.stringify(secret).slice(1, -1), encodeURIComponent(secret)]);
}

function secretsIn(name: string, value: string): string[] {
  const isSecret = holdsSecret(name, value);
  const urlPassword = /^[\w+]+:\/\/[^\s:/]*:([^\s/]+)@/.exec(value)?.[1];
  const urlPath = isSecret || /(^|_)(web)?hooks?(_|$)/.test(name) ? unguessablePath(value) : undefined;
  return [isSecret ? value : undefined, urlPassword, urlPath].filter((secret) => secret !== undefined);
}

function holdsSecret(name: string, value: string): boolean {
  if (/webhook(_url)?$/.test(name)) return true;
  if (ABOUT_A_SECRET.test(name)) return false;
  if (SECRET_NAME.test(name)) return true;
  const isSetting = PLAIN_WORD.test(value) || (NAME_OF_A_COLUMN.test(name) && COLUMN.test(value));
  return AMBIGUOUS_NAME.test(name) && !isSetting;
}

/** Some clients print a URL's path apart from its host. A path of mere words, such as /api/v1/events, is no secret. */
function unguessablePath(url: string): string | undefined {
  const path = /^https?:\/\/[^/?#]+(\/[^?#]*)/.exec(url)?.[1];
  const isGenerated = (step: string): boolean => step.length >= (/[\dA-Z]/.test(step) ? LEAST_VALUE_LENGTH : 20);
  return path?.split("/").some(isGenerated) ? path : undefined;
}

/** X-Api-Key, apiKey and API_KEY all end in api_key. */
export function toWords(name: string): string {
  return name
    .replace(/([a-z\d])([A-Z])/g, "$1_$2")
    .replaceAll("-", "_")
    .toLowerCase();
}
