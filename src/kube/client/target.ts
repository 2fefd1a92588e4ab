// Chooses the KubeConfig behind a connection: the app's own, the kubeconfig files, or the Pod's ServiceAccount.
import { existsSync, readFileSync } from "node:fs";
import { isIPv6 } from "node:net";
import { homedir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { validateNamespace } from "../../api/metadata-rules.js";
import { quote } from "../../schedule/errors.js";
import type { ClusterOptions, KubeConfigLike } from "./cluster-options.js";
import type { KubeconfigContent } from "./kubeconfig-file.js";
import { KubectlConfig } from "./kubectl-config.js";

const POD_SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount";

export interface Target {
  /** Its current context is the one to use, and has a cluster. */
  config: KubeConfigLike;
  /** The name to show. Undefined for a ServiceAccount. */
  context: string | undefined;
  namespace: string;
}

interface TargetOptions extends ClusterOptions {
  /** The folder with the token of another ServiceAccount than the Pod's own. */
  serviceAccountDir?: string;
}

export function findTarget({ kubeconfig, context, namespace: wanted, serviceAccountDir }: TargetOptions): Target {
  const target =
    typeof kubeconfig === "string" || !kubeconfig
      ? asKubectl(kubeconfig, context, serviceAccountDir)
      : fromApp(kubeconfig, context);
  const namespace = wanted || target.namespace;
  const validationError = validateNamespace(namespace);
  if (validationError)
    throw new Error(
      namespace.includes(",") ? `${quote(namespace)} names several namespaces: give one.` : `${validationError}.`,
    );
  return { ...target, namespace };
}

function fromApp(config: KubeConfigLike, wanted: string | undefined): Target {
  if (typeof config.applyToHTTPSOptions !== "function")
    throw new TypeError(
      "kubeconfig must be the path of a file, or a KubeConfig of @kubernetes/client-node 1.0 or newer.",
    );
  if (!config.getCurrentCluster())
    throw new Error("The KubeConfig has no current cluster. Load it first, as with loadFromDefault().");
  const context = config.getCurrentContext();
  if (wanted && wanted !== context)
    throw new Error(`The KubeConfig's current context is not ${quote(wanted)}. Call its setCurrentContext first.`);
  return { config, context, namespace: config.getContextObject(context)?.namespace?.trim() || "default" };
}

/** The library's `loadFromDefault` fails on a missing file in KUBECONFIG, and falls back to localhost:8080. */
function asKubectl(kubeconfig?: string, context?: string, serviceAccountDir?: string): Target {
  const listed = process.env.KUBECONFIG
    ? process.env.KUBECONFIG.split(delimiter)
    : [join(homedir(), ".kube", "config")];
  const files = (kubeconfig ? [kubeconfig] : listed.filter((file) => existsSync(file))).map((file) => resolve(file));
  const target = serviceAccountDir ? fromServiceAccount(serviceAccountDir) : fromFilesOrPod(files, context);
  if (target) return target;
  throw new Error(
    `There is no kubeconfig with a context in ${kubeconfig || listed.join(", ")}, and no ServiceAccount token. Set KUBECONFIG or pass --kubeconfig, or try \`scheduledjobs dev\`, which needs no cluster.`,
  );
}

function fromFilesOrPod(files: string[], wanted: string | undefined): Target | undefined {
  const config = new KubectlConfig(files);
  const known = config.getContexts().map(({ name }) => name);
  const lacking = (what: string): Error =>
    new Error(`The kubeconfig has ${what}. Pass --context with one of: ${known.join(", ") || "(it has none)"}.`);

  if (wanted) config.setCurrentContext(wanted);
  const name = config.getCurrentContext();
  if (!name) {
    const pod = fromServiceAccount(POD_SERVICE_ACCOUNT);
    if (!pod && known.length > 0) throw lacking("no current context");
    return pod;
  }
  const context = config.getContextObject(name);
  if (!context) throw lacking(`no context ${quote(name)}`);
  if (!config.getCurrentCluster()?.server) throw lacking(`no server for the context ${quote(name)}`);
  const namespace = context.namespace || (fromServiceAccount(POD_SERVICE_ACCOUNT)?.namespace ?? "default");
  return { config, context: name, namespace };
}

/** The library's `loadFromCluster` reads only one folder, and takes some ports for plain HTTP. */
function fromServiceAccount(folder: string): Target | undefined {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port, POD_NAMESPACE } = process.env;
  const tokenFile = join(folder, "token");
  if (!host || !port || !existsSync(tokenFile)) return undefined;
  const name = "in-cluster";
  const server = `https://${isIPv6(host) ? `[${host}]` : host}:${port}`;
  const config = new KubectlConfig();
  config.loadFromOptions({
    currentContext: name,
    clusters: [{ name, server, caFile: join(folder, "ca.crt"), skipTLSVerify: false }],
    users: [{ name, tokenFile }],
    contexts: [{ name, cluster: name, user: name }],
  } satisfies KubeconfigContent);
  const namespace = POD_NAMESPACE || readFileSync(join(folder, "namespace"), "utf8").trim();
  return { config, context: undefined, namespace };
}
