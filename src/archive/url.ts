// The archive's URL, read as psql reads it. node-postgres knows one host, and has other meanings for sslmode.
import type { ClientConfig } from "pg";
import { quote } from "../schedule/errors.js";
import { loginPolicyOf, type LoginPolicy } from "./login.js";
import { settingError, Settings, urlError, type Parameters } from "./settings.js";
import { tlsPolicyOf, type TlsPolicy } from "./tls.js";

const URL_PARTS = /^postgres(?:ql)?:\/\/(?:([^:/]*)(?::([^/]*))?@)?([^/?]*)(?:\/([^?]*))?(?:\?(.*))?$/;
const HOST_AND_PORT = /^(?:\[([^\]]*)\]|([^:]*))(?::(\d*))?$/;
const DEFAULT_PORT = 5432;

/** These ask for a protection that the archive cannot give, unless they have one of the values listed. */
const UNSUPPORTED: Record<string, string[]> = {
  gssencmode: ["disable", "prefer"],
  sslcertmode: ["allow"],
  sslcrl: [],
  sslcrldir: [],
  requirepeer: [],
  // A service file could hold any of the settings.
  service: [],
};

/** An unknown parameter is passed over as another driver's, unless its name suggests that it protects the connection. */
const SOUNDS_LIKE_SECURITY = /ssl|tls|gss|encrypt|channel|binding|auth|require/i;
const SECURITY_PARAMETERS = [
  "ssl",
  "sslmode",
  "requiressl",
  "sslaccept",
  "sslrootcert",
  "sslcert",
  "sslkey",
  "sslpassword",
  "sslnegotiation",
  "sslsni",
  "ssl_min_protocol_version",
  "channel_binding",
  "require_auth",
];

/** How to reach one of the URL's hosts. */
export interface Route {
  config: ClientConfig & { replication?: string };
  tls: TlsPolicy;
  login: LoginPolicy;
}

export interface Server {
  /** Fills in what the URL leaves out from the PG* variables, and throws if one of those cannot be used. */
  route(): Route;
}

/**
 * Gives the URL's hosts, in the order in which to try them. An invalid URL throws here. An invalid variable throws only
 * from `route`, so that the app's own variables never keep a scheduler from starting.
 */
export function serversOf(url: string): Server[] {
  const given = parametersOf(url);
  const slip = Object.keys(given).find(
    (name) => SOUNDS_LIKE_SECURITY.test(name) && !SECURITY_PARAMETERS.includes(name) && !(name in UNSUPPORTED),
  );
  if (slip)
    throw urlError(
      `has the parameter ${quote(slip)}. For security, these are known: ${SECURITY_PARAMETERS.join(", ")}`,
    );

  const [hosts = [], ports = []] = [given.host, given.port].map((list = "") => list.split(","));
  return hosts.map((host, index) => {
    const port = ports[ports.length > 1 ? index : 0];
    // What looks like a port may be the start of a password, so the error does not quote it.
    if (port && !isPort(port)) throw urlError("has a port that cannot be read");
    const parameters = { ...given, host: host || undefined, port: port || undefined };
    routeOf(parameters, {});
    return { route: () => routeOf(parameters, process.env) };
  });
}

function routeOf(given: Parameters, environment: NodeJS.ProcessEnv): Route {
  const settings = new Settings(given, environment);
  for (const [name, harmless] of Object.entries(UNSUPPORTED)) {
    const setting = settings.get(name);
    if (setting && !harmless.includes(setting.value))
      throw settingError(setting, "The archive does not support that. Remove it");
  }
  const host = settings.get("host")?.value ?? "localhost";
  const port = settings.get("port");
  if (port && !isPort(port.value)) throw new Error(`${port.variable} is not a port. Give one in the archive's URL.`);

  const tls = tlsPolicyOf(settings);
  const login = loginPolicyOf(settings);
  const isSocket = host.startsWith("/");
  return {
    config: {
      host,
      port: Number(port?.value ?? DEFAULT_PORT),
      user: given.user,
      password: given.password,
      database: given.dbname,
      options: given.options,
      application_name: given.application_name ?? "scheduledjobs",
      enableChannelBinding: login.bindsChannel,
      // node-postgres would take these two from the app's PGSSLNEGOTIATION and PGREPLICATION.
      sslnegotiation: given.sslnegotiation === "direct" && !isSocket ? "direct" : "postgres",
      replication: environment.PGREPLICATION && "false",
    },
    tls: isSocket ? { ...tls, use: "never" } : tls,
    login,
  };
}

function isPort(text: string): boolean {
  return /^\d+$/.test(text) && Number(text) >= 1 && Number(text) <= 65535;
}

function parametersOf(url: string): Parameters {
  // A Secret that was made from a file ends in a line break.
  const [isUrl, user, password, authority = "", dbname, query] = URL_PARTS.exec(url.trim()) ?? [];
  if (!isUrl) throw urlError("is not a PostgreSQL URL such as postgres://user:password@host/database");
  const places = authority.split(",").map((each) => HOST_AND_PORT.exec(each));
  if (places.includes(null) || dbname?.includes("@"))
    throw urlError("has a host or port that cannot be read. In a password, write / as %2F");
  const host = places.map((place) => place?.[1] ?? place?.[2]).join();
  const port = places.map((place) => place?.[3]).join();
  const pairs = (query?.split("&") ?? []).map((pair) => pair.split(/=(.*)/s) as [string, string | undefined]);
  try {
    const all = [...Object.entries({ user, password, host, port, dbname }), ...pairs];
    return Object.fromEntries(
      all.map(([name, value]) => [decodeURIComponent(name), value && decodeURIComponent(value)]),
    );
  } catch {
    throw urlError("has a % that begins no escape. Write it as %25");
  }
}
