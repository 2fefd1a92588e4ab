// Which cluster, user and namespace kubectl would take. test/api/kubeconfig.test.ts holds this against kubectl itself.
import { existsSync, readFileSync } from "node:fs";
import type { RequestOptions } from "node:https";
import { isIPv6 } from "node:net";
import { homedir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { isAlias, isScalar, parseDocument, visit } from "yaml";
import { messageOf } from "../../lib/error-text.js";
import { validateNamespace } from "../../api/metadata-rules.js";
import { quote } from "../../schedule/errors.js";
import { targetOf } from "./app-config.js";

const SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount";

const BOOLEAN_FIELDS = ["insecure-skip-tls-verify", "provideClusterInfo"];
const OLDER_BOOLEAN = /^([Yy]|[Yy]es|YES|[Oo]n|ON|[Nn]|[Nn]o|NO|[Oo]ff|OFF)$/;

/** kubectl's flags of the same names. */
export interface ClusterOptions {
  namespace?: string;
  context?: string;
  /** A file, or a `KubeConfig` of @kubernetes/client-node. */
  kubeconfig?: string | AppKubeConfig;
}

/** As much of that class as is used. It is spelled out, so that an app without the library needs none of its types. */
export interface AppKubeConfig {
  getCurrentContext(): string;
  getContextObject(name: string): { namespace?: string } | null;
  getCurrentCluster():
    | ({ server: string; skipTLSVerify?: boolean } & Partial<
        Record<"caData" | "caFile" | "tlsServerName" | "proxyUrl", string>
      >)
    | null;
  applyToHTTPSOptions(options: RequestOptions): Promise<void>;
}

export interface ClusterEntry {
  server?: string;
  "certificate-authority"?: string;
  "certificate-authority-data"?: string;
  "insecure-skip-tls-verify"?: boolean;
  "tls-server-name"?: string;
  "proxy-url"?: string;
  extensions?: { name: string; extension: unknown }[];
}

export interface ExecEntry {
  apiVersion: string;
  command: string;
  args?: string[] | null;
  env?: { name: string; value: string }[] | null;
  interactiveMode?: "Never" | "IfAvailable" | "Always";
  provideClusterInfo?: boolean;
  installHint?: string;
}

export interface UserEntry {
  token?: string;
  tokenFile?: string;
  username?: string;
  password?: string;
  "client-certificate"?: string;
  "client-certificate-data"?: string;
  "client-key"?: string;
  "client-key-data"?: string;
  exec?: ExecEntry;
  "auth-provider"?: { name: string; config?: Record<string, string> };
  as?: string;
  "as-uid"?: string;
  "as-groups"?: string[];
  "as-user-extra"?: Record<string, string[]>;
}

/** All paths in it are absolute. */
export interface Target {
  /** Undefined for a Pod's own ServiceAccount. */
  context: string | undefined;
  namespace: string;
  cluster: ClusterEntry & { server: string };
  user: UserEntry;
  /** The kubeconfigs that it came from. */
  files: string[];
  /** Where it came from instead, and what has the credentials. */
  appConfig?: AppKubeConfig;
}

interface Kubeconfig {
  "current-context"?: string;
  clusters?: { name: string; cluster?: ClusterEntry }[];
  users?: { name: string; user?: UserEntry }[];
  contexts?: { name: string; context?: { cluster?: string; user?: string; namespace?: string } }[];
}

/** `serviceAccountDir` holds the token of another ServiceAccount than the Pod's own. */
type TargetOptions = ClusterOptions & { serviceAccountDir?: string };

export function findTarget(options: TargetOptions): Target {
  const { kubeconfig, context } = options;
  const target =
    kubeconfig && typeof kubeconfig !== "string"
      ? targetOf(kubeconfig, context)
      : asKubectl({ ...options, kubeconfig });
  const namespace = options.namespace || target.namespace;
  const validationError = validateNamespace(namespace);
  if (validationError)
    throw new Error(
      namespace.includes(",") ? `${quote(namespace)} names several namespaces: give one.` : `${validationError}.`,
    );
  return { ...target, namespace };
}

function asKubectl({
  kubeconfig,
  context,
  serviceAccountDir,
}: Omit<TargetOptions, "kubeconfig"> & { kubeconfig?: string }): Target {
  const listed = process.env.KUBECONFIG
    ? process.env.KUBECONFIG.split(delimiter)
    : [join(homedir(), ".kube", "config")];
  const files = (kubeconfig ? [kubeconfig] : listed.filter((file) => existsSync(file))).map((file) => resolve(file));
  const target = serviceAccountDir
    ? ofServiceAccount(serviceAccountDir)
    : (ofFiles(files, context) ?? ofServiceAccount(SERVICE_ACCOUNT));
  if (target) return target;
  throw new Error(
    `There is no kubeconfig with a context in ${kubeconfig || listed.join(", ")}, and no ServiceAccount token. Set KUBECONFIG or pass --kubeconfig, or try \`scheduledjobs dev\`, which needs no cluster.`,
  );
}

/** Of each name, and of the current context, the first file's counts. */
export function ofFiles(files: string[], wanted: string | undefined): Target | undefined {
  const configs = files.map(readKubeconfig);
  const contexts = configs.flatMap((config) => config.contexts ?? []);
  const name = wanted || configs.map((config) => config["current-context"]).find(Boolean);
  if (!name && (contexts.length === 0 || ofServiceAccount(SERVICE_ACCOUNT))) return undefined;

  const context = contexts.find((each) => each.name === name)?.context;
  const cluster = configs
    .flatMap((config) => config.clusters ?? [])
    .find((each) => each.name === context?.cluster)?.cluster;
  if (!context || !cluster?.server) {
    const lack = !name
      ? "no current context"
      : context
        ? `no server for the context ${quote(name)}`
        : `no context ${quote(name)}`;
    const known = [...new Set(contexts.map((each) => each.name))].join(", ") || "(it has none)";
    throw new Error(`The kubeconfig has ${lack}. Pass --context with one of: ${known}.`);
  }
  const user = configs.flatMap((config) => config.users ?? []).find((each) => each.name === context.user)?.user ?? {};
  const namespace = context.namespace || (ofServiceAccount(SERVICE_ACCOUNT)?.namespace ?? "default");
  return { context: name, namespace, cluster: { ...cluster, server: cluster.server }, user, files };
}

function readKubeconfig(file: string): Kubeconfig {
  try {
    const config = (parseAsKubectl(readFileSync(file, "utf8")) ?? {}) as Kubeconfig;
    if (typeof config !== "object") throw new Error("it is not a YAML mapping");
    for (const kind of ["clusters", "users", "contexts"] as const) {
      const repeated = config[kind]?.map(({ name }) => name).find((name, at, all) => all.indexOf(name) < at);
      if (repeated !== undefined) throw new Error(`two of its ${kind} are named ${quote(repeated)}`);
    }
    const beside = (path: string | undefined): string | undefined => path && resolve(dirname(file), path);
    for (const { cluster } of config.clusters ?? []) {
      if (cluster) cluster["certificate-authority"] = beside(cluster["certificate-authority"]);
    }
    for (const user of config.users?.flatMap((each) => each.user ?? []) ?? []) {
      for (const field of ["tokenFile", "client-certificate", "client-key"] as const) user[field] = beside(user[field]);
      // A bare name is looked up on the PATH.
      if (user.exec && /[\\/]/.test(user.exec.command)) user.exec.command = resolve(dirname(file), user.exec.command);
    }
    return config;
  } catch (cause) {
    throw new Error(`The kubeconfig ${file} cannot be read: ${messageOf(cause)}. Check --kubeconfig or KUBECONFIG.`, {
      cause,
    });
  }
}

/** To kubectl, which reads YAML 1.1, `no` and `off` are false. As text they would be truthy, and turn verification off. */
function parseAsKubectl(text: string): unknown {
  // Without pretty errors, which would quote the line with its token.
  const document = parseDocument(text.replace(/\r\n?/g, "\n"), { prettyErrors: false, uniqueKeys: false, merge: true });
  if (document.errors[0]) throw document.errors[0];
  visit(document, {
    Pair(_, pair) {
      const field = isScalar(pair.key) && BOOLEAN_FIELDS.find((name) => name === String(pair.key));
      if (!field) return;
      const node = isAlias(pair.value) ? pair.value.resolve(document) : pair.value;
      const { value, type } = isScalar(node) ? node : { value: node, type: undefined };
      if (value === null || typeof value === "boolean") return;
      if (type !== "PLAIN" || !OLDER_BOOLEAN.test(value as string))
        throw new Error(`${field} must be true or false, without quotes`);
      pair.value = /^(y|on)/i.test(value as string);
    },
  });
  return document.toJS();
}

function ofServiceAccount(folder: string): Target | undefined {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port, POD_NAMESPACE } = process.env;
  const tokenFile = join(folder, "token");
  if (!host || !port || !existsSync(tokenFile)) return undefined;
  return {
    context: undefined,
    namespace: POD_NAMESPACE || readFileSync(join(folder, "namespace"), "utf8").trim(),
    cluster: {
      server: `https://${isIPv6(host) ? `[${host}]` : host}:${port}`,
      "certificate-authority": join(folder, "ca.crt"),
    },
    user: { tokenFile },
    files: [],
  };
}
