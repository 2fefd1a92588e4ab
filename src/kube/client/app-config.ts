// A KubeConfig that the app has made with @kubernetes/client-node. Only its methods are called, so nothing here loads that.
import type { OutgoingHttpHeaders } from "node:http";
import type { RequestOptions } from "node:https";
import { quote } from "../../schedule/errors.js";
import type { Credentials } from "./credentials.js";
import type { AppKubeConfig, Target } from "./kubeconfig.js";

export function targetOf(config: AppKubeConfig, wanted: string | undefined): Target {
  if (typeof config.applyToHTTPSOptions !== "function")
    throw new TypeError(
      "kubeconfig must be the path of a file, or a KubeConfig of @kubernetes/client-node 1.0 or newer.",
    );
  const [context, cluster] = [config.getCurrentContext(), config.getCurrentCluster()];
  if (!cluster) throw new Error("The KubeConfig has no current cluster. Load it first, as with loadFromDefault().");
  if (wanted && wanted !== context)
    throw new Error(`The KubeConfig's current context is not ${quote(wanted)}. Call its setCurrentContext first.`);
  return {
    context,
    namespace: config.getContextObject(context)?.namespace?.trim() || "default",
    cluster: {
      server: cluster.server,
      "certificate-authority": cluster.caFile,
      "certificate-authority-data": cluster.caFile ? undefined : cluster.caData,
      "insecure-skip-tls-verify": cluster.skipTLSVerify,
      "tls-server-name": cluster.tlsServerName,
      "proxy-url": cluster.proxyUrl,
    },
    ...{ user: {}, files: [], appConfig: config },
  };
}

/** Asked for each request, as the library's own clients do: it keeps what a plugin gave, and knows until when. */
export async function credentialsOf(config: AppKubeConfig, { context, cluster }: Target): Promise<Credentials> {
  if (config.getCurrentContext() !== context || config.getCurrentCluster()?.server !== cluster.server) {
    throw new Error(
      `The KubeConfig has left the context ${context}, so its credentials are another's. Give this one a KubeConfig of its own.`,
    );
  }
  const options: RequestOptions = {};
  await config.applyToHTTPSOptions(options);
  const { cert, key, auth, headers } = options;
  const authorization = auth ? `Basic ${Buffer.from(auth).toString("base64")}` : undefined;
  return { cert, key, authorization, headers: headers as OutgoingHttpHeaders, expiresAt: 0 };
}
