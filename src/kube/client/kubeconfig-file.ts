// Turns the text of a kubeconfig into the library's clusters, users and contexts. The library's own reader drops fields
// that kubectl honours, reads `yes` as text, and quotes the lines around a syntax error, which may hold a token.
import type { OutgoingHttpHeaders } from "node:http";
import { isAlias, isScalar, parseDocument, visit } from "yaml";
import { messageOf } from "../../lib/error-text.js";
import { quote } from "../../schedule/errors.js";
import { newClusters, newUsers, type Cluster, type User } from "./library.js";

const BOOLEAN_FIELDS = ["insecure-skip-tls-verify", "provideClusterInfo"];
const YAML_1_1_BOOLEAN = /^([Yy]|[Yy]es|YES|[Oo]n|ON|[Nn]|[Nn]o|NO|[Oo]ff|OFF)$/;

/** As in kubectl, an incomplete entry is an error only if the chosen context uses it. */
const SKIP_INVALID = { onInvalidEntry: "filter" } as const;

export interface KubectlCluster extends Cluster {
  /** The file's `proxy-url`. Under the name `proxyUrl`, the library would build a proxy agent that is never used. */
  proxy?: string;
  /** The cluster's extension for credential plugins. */
  pluginConfig?: unknown;
}

/**
 * A user never has the library's fields `exec` and `authProvider`. They would select its built-in authenticators, which
 * come before any that are added, and which do what kubectl would not: run the `cmd-path` of a gcp or azure provider,
 * or use up an OIDC refresh token without saving the next one.
 */
export interface KubectlUser extends User {
  tokenFile?: string;
  /** The file's `exec`. */
  plugin?: Plugin;
  /** The file's `auth-provider`. */
  provider?: { name: string; config?: Record<string, string> };
  /** The headers for `as`, `as-uid`, `as-groups` and `as-user-extra`. The library knows only the first. */
  impersonation?: OutgoingHttpHeaders;
}

export interface Plugin {
  apiVersion: string;
  command: string;
  args?: string[] | null;
  env?: { name: string; value: string }[] | null;
  interactiveMode?: "Never" | "IfAvailable" | "Always";
  provideClusterInfo?: boolean;
  installHint?: string;
}

/** The argument of `KubeConfig.loadFromOptions`. */
export interface KubeconfigContent {
  currentContext: string | undefined;
  clusters: KubectlCluster[];
  users: KubectlUser[];
  contexts: ({ name: string } & ContextFields)[];
}

interface KubeconfigFile {
  "current-context"?: string;
  clusters?: { name: string; cluster?: ClusterFields }[];
  users?: { name: string; user?: UserFields }[];
  contexts?: { name: string; context?: ContextFields }[];
}

interface ContextFields {
  cluster?: string;
  user?: string;
  namespace?: string;
}

/** Only the fields that the library does not read are named. The same goes for `UserFields`. */
interface ClusterFields {
  extensions?: { name: string; extension: unknown }[];
}

interface UserFields {
  tokenFile?: string;
  "as-uid"?: string;
  "as-groups"?: string[];
  "as-user-extra"?: Record<string, string[]>;
}

export function parseKubeconfig(text: string): KubeconfigContent {
  const file = (parseWithoutQuoting(text) ?? {}) as KubeconfigFile;
  if (typeof file !== "object") throw new Error("it is not a YAML mapping");
  for (const kind of ["clusters", "users", "contexts"] as const) {
    const repeated = file[kind]?.map(({ name }) => name).find((name, index, names) => names.indexOf(name) < index);
    if (repeated !== undefined) throw new Error(`two of its ${kind} are named ${quote(repeated)}`);
  }
  return {
    currentContext: file["current-context"],
    clusters: file.clusters?.map(({ name, cluster }) => toCluster(name, cluster)) ?? [],
    users: file.users?.map(({ name, user }) => toUser(name, user)) ?? [],
    contexts: file.contexts?.map(({ name, context }) => ({ ...context, name })) ?? [],
  };
}

function toCluster(name: string, fields: ClusterFields | undefined): KubectlCluster {
  const [cluster] = newClusters([{ name, cluster: fields }], SKIP_INVALID);
  // A cluster with no server keeps its name, so that a later file's cluster of that name is not reached in its place.
  if (!cluster) return { name, server: "", skipTLSVerify: false };
  return {
    ...cluster,
    // Inline data comes before a file. The library has it the other way round.
    caFile: cluster.caData ? undefined : cluster.caFile,
    proxyUrl: undefined,
    proxy: cluster.proxyUrl,
    pluginConfig: fields?.extensions?.find((each) => each.name === "client.authentication.k8s.io/exec")?.extension,
  };
}

function toUser(name: string, fields: UserFields | undefined): KubectlUser {
  // The library would read every user's `token-file`, a field that kubectl does not have.
  const [user = { name }] = newUsers([{ name, user: { ...fields, "token-file": undefined } }], SKIP_INVALID);
  const tokenFile = fields?.tokenFile;
  return {
    name,
    // The library applies every credential that a user has. kubectl takes a token file, else a token, else a password.
    tokenFile,
    token: tokenFile ? undefined : user.token,
    username: tokenFile || user.token ? undefined : user.username,
    password: user.password ?? "",
    certData: user.certData,
    certFile: user.certData ? undefined : user.certFile,
    keyData: user.keyData,
    keyFile: user.keyData ? undefined : user.keyFile,
    plugin: user.exec as KubectlUser["plugin"],
    provider: user.authProvider as KubectlUser["provider"],
    impersonation: impersonationHeaders(user, fields),
  };
}

function impersonationHeaders(user: User, fields: UserFields | undefined): OutgoingHttpHeaders {
  const headers: Record<string, string | string[] | undefined> = {
    "impersonate-user": user.impersonateUser,
    "impersonate-uid": fields?.["as-uid"],
    "impersonate-group": fields?.["as-groups"],
  };
  for (const [key, values] of Object.entries(fields?.["as-user-extra"] ?? {})) {
    headers[`impersonate-extra-${encodeURIComponent(key)}`] = values;
  }
  return Object.fromEntries(Object.entries(headers).filter(([, value]) => value?.length));
}

/** Some of the parser's messages end in a colon and the text at fault, which may be a password that lacks its quotes. */
function parseWithoutQuoting(text: string): unknown {
  try {
    return parseYaml(text);
  } catch (error) {
    // eslint-disable-next-line preserve-caught-error -- a logged cause would show the text.
    throw new Error(messageOf(error).replace(/(?<=\S): .*/s, ""));
  }
}

/** kubectl reads YAML 1.1, in which a bare `yes` or `on` is true, and a bare `no` or `off` is false. */
function parseYaml(text: string): unknown {
  // A pretty error would quote the broken line, which may hold a token.
  const document = parseDocument(text.replace(/\r\n?/g, "\n"), { prettyErrors: false, uniqueKeys: false, merge: true });
  if (document.errors[0]) throw document.errors[0];
  visit(document, {
    Pair(_, pair) {
      const field = isScalar(pair.key) && BOOLEAN_FIELDS.find((name) => name === String(pair.key));
      if (!field) return;
      const node = isAlias(pair.value) ? pair.value.resolve(document) : pair.value;
      const { value, type } = isScalar(node) ? node : { value: node, type: undefined };
      if (value === null || typeof value === "boolean") return;
      if (type !== "PLAIN" || !YAML_1_1_BOOLEAN.test(value as string))
        throw new Error(`${field} must be true or false, without quotes`);
      pair.value = /^(y|on)/i.test(value as string);
    },
  });
  return document.toJS();
}
