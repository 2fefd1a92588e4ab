// Whether a connection to the archive uses TLS, and what it checks of the server's certificate.
import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import type { ConnectionOptions } from "node:tls";
import { describeSetting, urlError, type Setting, type Settings } from "./settings.js";

/** From the weakest to the strongest. */
const SSL_MODES = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];
/** node-postgres's name for TLS with no check of the certificate. */
const NO_VERIFY = "no-verify";
const MODE_NAMES = [...SSL_MODES, NO_VERIFY];
const TLS_VERSIONS = ["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"];
const USUAL_FILES = { sslrootcert: "root.crt", sslcert: "postgresql.crt", sslkey: "postgresql.key" };

export interface TlsPolicy {
  use: "never" | "if offered" | "always";
  /** Reads the files anew at each call, since certificates rotate. */
  options(): ConnectionOptions;
}

/** A setting other than sslmode that cannot be honoured with a weaker mode than `mode`. */
interface Demand {
  setting: Setting;
  mode: string;
}

export function tlsPolicyOf(settings: Settings): TlsPolicy {
  const mode = sslModeOf(settings);
  const minVersion = settings.oneOf("ssl_min_protocol_version", TLS_VERSIONS)?.value;
  return {
    use: mode === "disable" ? "never" : mode === "allow" || mode === "prefer" ? "if offered" : "always",
    options: () => ({
      ...certificateOptions(mode, settings),
      // Node's own minimum is TLS 1.2, and no setting lowers it.
      ...(minVersion === "TLSv1.3" && { minVersion }),
    }),
  };
}

/** The strongest mode that any setting asks for. Only the URL's own sslmode can overrule a variable's demand. */
function sslModeOf(settings: Settings): string {
  const stated = settings.oneOf("sslmode", MODE_NAMES);
  const isInUrl = stated !== undefined && !stated.variable;
  const demands = demandsOf(settings, isInUrl).filter(({ setting }) => !(isInUrl && setting.variable));
  if (isInUrl && stated.value === "disable" && demands[0])
    throw urlError(`has both sslmode=disable and ${describeSetting(demands[0].setting)}, which needs TLS`);

  const modes = [stated?.value ?? "prefer", ...demands.map(({ mode }) => mode)];
  const ranks = modes.map((mode) => SSL_MODES.indexOf(mode === NO_VERIFY ? "require" : mode));
  return SSL_MODES[Math.max(...ranks)]!;
}

function demandsOf(settings: Settings, hasModeInUrl: boolean): Demand[] {
  const demands: Demand[] = [];
  const add = (setting: Setting | undefined, modeByValue: Partial<Record<string, string>>): void => {
    const mode = setting && Object.hasOwn(modeByValue, setting.value) ? modeByValue[setting.value] : undefined;
    if (setting && mode) demands.push({ setting, mode });
  };

  // Other Node drivers write ssl=true or ssl=require, and Prisma writes sslaccept=strict.
  const ssl = settings.oneOf("ssl", ["true", "1", "false", "0", ...MODE_NAMES]);
  add(ssl, { true: "require", 1: "require", require: "require", [NO_VERIFY]: "require" });
  add(ssl, { "verify-ca": "verify-ca", "verify-full": "verify-full" });
  add(settings.oneOf("sslaccept", ["strict", "accept_invalid_certs"]), { strict: "verify-full" });
  add(settings.oneOf("requiressl", ["0", "1"]), { 1: "require" });
  add(settings.oneOf("sslnegotiation", ["postgres", "direct"]), { direct: "require" });
  add(settings.get("channel_binding"), { require: "require" });

  const authority = settings.get("sslrootcert");
  if (authority?.value === "system") demands.push({ setting: authority, mode: "verify-full" });
  // A URL that names an authority means it to be checked, which a server could avoid by offering no TLS.
  else if (authority && !authority.variable && !hasModeInUrl) demands.push({ setting: authority, mode: "require" });
  return demands;
}

function certificateOptions(mode: string, settings: Settings): ConnectionOptions {
  const [ca, cert, key] = Object.entries(USUAL_FILES).map(([name, usual]) => readPem(settings.get(name), usual));
  const trustsSystem = settings.get("sslrootcert")?.value === "system";
  // Anybody can have a certificate from a public authority, so with those only the host's name proves anything.
  const checksName = mode === "verify-full" || (!ca && (mode === "verify-ca" || trustsSystem));
  return {
    ca,
    cert,
    key,
    passphrase: settings.get("sslpassword")?.value,
    rejectUnauthorized: ca !== undefined || checksName,
    ...(!checksName && { checkServerIdentity: () => undefined }),
  };
}

function fileError(source: string, { code }: NodeJS.ErrnoException): Error {
  return new Error(`${source} names a file that cannot be read (${code}).`);
}

function readPem(setting: Setting | undefined, usualName: string): string | undefined {
  if (!setting) {
    const usual = join(homedir(), ".postgresql", usualName);
    return existsSync(usual) ? readFileSync(usual, "utf8") : undefined;
  }
  if (setting.value === "system") return undefined;
  try {
    return readFileSync(setting.value, "utf8");
  } catch (error) {
    // The value is not quoted, because it may be the key itself in place of a file's name.
    const source = setting.variable ?? `The ${setting.name} of the archive's URL`;
    throw fileError(source, error as NodeJS.ErrnoException);
  }
}
