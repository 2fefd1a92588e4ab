import { Agent as HttpAgent } from "node:http";
import { Agent as HttpsAgent, type RequestOptions } from "node:https";
import { errorLine } from "../../../lib/error-text.js";

/** kubectl's flags of the same names. */
export interface ClusterOptions {
  namespace?: string;
  context?: string;
  kubeconfig?: string;
}

export interface Connection {
  server: string;
  namespace: string;
  /** Credentials and trust. Asked for each request, because tokens and certificates rotate. */
  options(): Promise<RequestOptions>;
  /** A pool of kept-alive sockets. */
  createAgent(): HttpAgent;
}

/** What KubeConfig makes up when it finds no configuration at all. */
const MADE_UP_CONTEXT = "loaded-context";

export async function connect({ namespace, context, kubeconfig }: ClusterOptions): Promise<Connection> {
  const { KubeConfig } = await import("@kubernetes/client-node");
  const config = new KubeConfig();
  try {
    if (kubeconfig) config.loadFromFile(kubeconfig);
    else config.loadFromDefault();
  } catch (cause) {
    throw new Error(`The kubeconfig cannot be read: ${errorLine(cause)}. Check --kubeconfig or KUBECONFIG.`, { cause });
  }
  if (config.getCurrentContext() === MADE_UP_CONTEXT) {
    throw new Error(
      "There is no kubeconfig and no ServiceAccount token. Set KUBECONFIG or pass --kubeconfig, or try `scheduledjobs dev`, which needs no cluster.",
    );
  }
  if (context) config.setCurrentContext(context);
  const cluster = config.getCurrentCluster();
  if (!cluster) {
    const known = config.getContexts().map(({ name }) => name);
    throw new Error(
      `The kubeconfig has no cluster for the context "${config.getCurrentContext() ?? ""}". Pass --context with one of: ${known.join(", ") || "(it has none)"}.`,
    );
  }
  return {
    server: cluster.server.replace(/\/$/, ""),
    namespace: namespace ?? config.getContextObject(config.getCurrentContext())?.namespace?.trim() ?? "default",
    async options() {
      const options: RequestOptions = {};
      await config.applyToHTTPSOptions(options);
      // KubeConfig's agent makes a TLS handshake for each request. Only a proxy needs it.
      if (!cluster.proxyUrl) delete options.agent;
      return options;
    },
    createAgent: () => new (cluster.server.startsWith("https:") ? HttpsAgent : HttpAgent)({ keepAlive: true }),
  };
}
