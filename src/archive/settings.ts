// A setting of the archive's connection comes from its URL, or else from the PG* variable that psql would read. Those
// variables are often meant for the app's own database, so every error says which of the two gave the value.
import { ARCHIVE_VARIABLE } from "../api/names.js";
import { quote } from "../schedule/errors.js";

const VARIABLES: Partial<Record<string, string>> = {
  host: "PGHOST",
  port: "PGPORT",
  sslmode: "PGSSLMODE",
  requiressl: "PGREQUIRESSL",
  sslrootcert: "PGSSLROOTCERT",
  sslcert: "PGSSLCERT",
  sslkey: "PGSSLKEY",
  sslpassword: "PGSSLPASSWORD",
  sslcertmode: "PGSSLCERTMODE",
  sslcrl: "PGSSLCRL",
  sslcrldir: "PGSSLCRLDIR",
  ssl_min_protocol_version: "PGSSLMINPROTOCOLVERSION",
  channel_binding: "PGCHANNELBINDING",
  require_auth: "PGREQUIREAUTH",
  gssencmode: "PGGSSENCMODE",
  requirepeer: "PGREQUIREPEER",
};

/** These have no value that means "off", so a URL overrides their variables with an empty one. */
const OFF_WHEN_EMPTY = ["sslcrl", "sslcrldir", "requirepeer", "require_auth"];

/** The parts and parameters of a URL, by libpq's names for them. */
export type Parameters = Partial<Record<string, string>>;

export interface Setting {
  name: string;
  value: string;
  /** The variable that gave the value. Undefined if the URL gave it. */
  variable?: string;
}

export class Settings {
  constructor(
    private readonly given: Parameters,
    private readonly environment: NodeJS.ProcessEnv,
  ) {}

  get(name: string): Setting | undefined {
    const given = this.given[name];
    if (given) return { name, value: given };
    if (given === "" && OFF_WHEN_EMPTY.includes(name)) return undefined;
    const variable = VARIABLES[name];
    const value = variable && this.environment[variable];
    return value ? { name, value, variable } : undefined;
  }

  /** Refuses any other value, since to pass over a slip could weaken the connection. */
  oneOf(name: string, values: readonly string[]): Setting | undefined {
    const setting = this.get(name);
    if (setting && !values.includes(setting.value)) throw settingError(setting, `Use one of ${values.join(", ")}`);
    return setting;
  }
}

export function urlError(what: string): Error {
  return new Error(`${ARCHIVE_VARIABLE} ${what}.`);
}

/** The error quotes the value, so this is not for a password. */
export function settingError({ name, value, variable }: Setting, advice: string): Error {
  if (!variable) return urlError(`has the ${name} ${quote(value)}. ${advice}`);
  return new Error(
    `${variable} is ${quote(value)}. ${advice}, or override it with the parameter ${name} in the archive's URL.`,
  );
}

/** Such as "channel_binding=require" or "PGCHANNELBINDING=require". */
export function describeSetting({ name, value, variable }: Setting): string {
  return `${variable ?? name}=${value}`;
}
