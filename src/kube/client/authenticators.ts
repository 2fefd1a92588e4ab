// The authenticators that take the place of the library's own. A KubeConfig uses the first that accepts its user.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import type { RequestOptions } from "node:https";
import { delimiter } from "node:path";
import { text } from "node:stream/consumers";
import { isatty } from "node:tty";
import { promisify } from "node:util";
import { messageOf } from "../../lib/error-text.js";
import type { KubectlCluster, KubectlUser, Plugin } from "./kubeconfig-file.js";
import { bufferFromFileOrString } from "./library.js";

/** An OIDC token counts as expired this much earlier, so that it does not expire on its way to the server. */
const OIDC_EXPIRY_MARGIN_MS = 10_000;

/** The options that a KubeConfig fills in. An authenticator adds when its credentials expire. */
export type ExpiringOptions = RequestOptions & { expiresAt?: number };

interface Issued {
  token?: string;
  cert?: string;
  key?: string;
  expiresAt: number;
}

/** The library's reader of token files would send the newline at the end, and keep a token that has been refused. */
export const tokenFileAuthenticator = {
  isAuthProvider: (user: KubectlUser): boolean => Boolean(user.tokenFile),
  async applyAuthentication(user: KubectlUser, options: RequestOptions): Promise<void> {
    setBearer(options, (await readFile(user.tokenFile!, "utf8")).trim());
  },
};

/** Gets credentials from another program, and keeps them until they expire, since that program may prompt the user. */
export abstract class IssuingAuthenticator {
  /** A copy, because the app's code may change the environment later. */
  protected readonly env = { ...process.env };
  private issued: Issued | undefined;

  abstract isAuthProvider(user: KubectlUser): boolean;
  protected abstract issue(user: KubectlUser): Promise<Issued>;

  async applyAuthentication(user: KubectlUser, options: ExpiringOptions): Promise<void> {
    if (!this.issued || Date.now() >= this.issued.expiresAt) this.issued = await this.issue(user);
    const { token, cert, key, expiresAt } = this.issued;
    setBearer(options, token);
    if (cert) Object.assign(options, { cert, key });
    options.expiresAt = expiresAt;
  }

  forget(): void {
    this.issued = undefined;
  }
}

/** The library gives a plugin neither KUBERNETES_EXEC_INFO nor the terminal, and hides what it prints for the user. */
export class PluginAuthenticator extends IssuingAuthenticator {
  constructor(private readonly cluster: () => KubectlCluster) {
    super();
  }

  isAuthProvider(user: KubectlUser): boolean {
    return Boolean(user.plugin) && !(user.token || user.username || user.certData || user.certFile);
  }

  protected async issue(user: KubectlUser): Promise<Issued> {
    const plugin = user.plugin!;
    const status = parseExecStatus(await this.run(plugin));
    const { token, clientCertificateData: cert, clientKeyData: key, expirationTimestamp } = status;
    if (!token && !cert) throw pluginError(plugin, "printed no ExecCredential with a token or a certificate.");
    return { token, cert, key, expiresAt: parseExpiry(expirationTimestamp) };
  }

  private async run(plugin: Plugin): Promise<string> {
    const { apiVersion, command, interactiveMode, installHint } = plugin;
    const interactive = interactiveMode !== "Never" && isatty(0);
    if (interactiveMode === "Always" && !interactive)
      throw pluginError(plugin, "needs a terminal, and standard input is none.");
    const spec = { cluster: plugin.provideClusterInfo ? clusterInfo(this.cluster()) : undefined, interactive };
    const child = spawn(command, plugin.args ?? [], {
      // The plugin's prompts, and the address at which to log in, go to the user's terminal.
      stdio: [interactive ? "inherit" : "ignore", "pipe", "inherit"],
      env: {
        ...this.env,
        ...Object.fromEntries(plugin.env?.map(({ name, value }) => [name, value]) ?? []),
        KUBERNETES_EXEC_INFO: JSON.stringify({ kind: "ExecCredential", apiVersion, spec }),
      },
    });
    const [output] = await Promise.all([text(child.stdout), once(child, "close")]).catch((error: unknown) => {
      throw pluginError(plugin, `cannot be run: ${messageOf(error)}. ${installHint ?? ""}`.trimEnd());
    });
    if (child.exitCode !== 0) throw pluginError(plugin, `ended with ${child.exitCode ?? child.signalCode}.`);
    return output;
  }
}

/** Where an OIDC token is kept. */
export interface TokenStore {
  files: string[];
  context(): string;
  /** The context's user, as the files have it now. */
  rereadUser(): KubectlUser;
}

/** Has kubectl refresh an expired token. kubectl also saves the new refresh token, and would be logged out without it. */
export class OidcAuthenticator extends IssuingAuthenticator {
  constructor(private readonly store: TokenStore) {
    super();
  }

  isAuthProvider(user: KubectlUser): boolean {
    return Boolean(user.provider) && !(user.token || user.username);
  }

  protected async issue(user: KubectlUser): Promise<Issued> {
    const name = user.provider?.name;
    if (name !== "oidc")
      throw new Error(`kubectl has removed the auth-provider ${name}. Use its credential plugin instead.`);
    const stored = idTokenOf(this.store.rereadUser());
    if (Date.now() < stored.expiresAt) return stored;

    const env = { ...this.env, KUBECONFIG: this.store.files.join(delimiter) };
    try {
      await promisify(execFile)("kubectl", [`--context=${this.store.context()}`, "get", "--raw=/version"], { env });
    } catch (cause) {
      throw new Error(`The OIDC token has expired, and kubectl could not refresh it: ${messageOf(cause)}`, { cause });
    }
    return idTokenOf(this.store.rereadUser());
  }
}

function setBearer(options: RequestOptions, token: string | undefined): void {
  if (token) options.headers = Object.assign(options.headers ?? {}, { authorization: `Bearer ${token}` });
}

function pluginError({ command }: Plugin, problem: string): Error {
  return new Error(`The kubeconfig's credential plugin ${command} ${problem}`);
}

function clusterInfo(cluster: KubectlCluster): object {
  return {
    server: cluster.server,
    "tls-server-name": cluster.tlsServerName,
    "insecure-skip-tls-verify": cluster.skipTLSVerify || undefined,
    "certificate-authority-data": bufferFromFileOrString(cluster.caFile, cluster.caData)?.toString("base64"),
    "proxy-url": cluster.proxy,
    config: cluster.pluginConfig ?? null,
  };
}

type ExecStatus = Partial<Record<"token" | "clientCertificateData" | "clientKeyData" | "expirationTimestamp", string>>;

function parseExecStatus(output: string): ExecStatus {
  try {
    return (JSON.parse(output) as { status?: ExecStatus }).status ?? {};
  } catch {
    // The parser's message would quote the output, which may be a token.
    return {};
  }
}

/** Credentials with no readable expiry are used until the server refuses them. */
function parseExpiry(timestamp: string | undefined): number {
  if (!timestamp) return Infinity;
  const time = Date.parse(timestamp);
  return Number.isNaN(time) ? Infinity : time;
}

function idTokenOf(user: KubectlUser): Issued {
  const token = user.provider?.config?.["id-token"] ?? "";
  const claims = Buffer.from(token.split(".")[1] ?? "", "base64url").toString();
  const expirySeconds = Number(/"exp":\s*(\d+)/.exec(claims)?.[1] ?? 0);
  return { token, expiresAt: expirySeconds * 1000 - OIDC_EXPIRY_MARGIN_MS };
}
