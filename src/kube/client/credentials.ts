// What proves who the user is: from the kubeconfig, its files, or its plugin.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import type { OutgoingHttpHeaders } from "node:http";
import type { RequestOptions } from "node:https";
import { delimiter } from "node:path";
import { text } from "node:stream/consumers";
import { isatty } from "node:tty";
import { promisify } from "node:util";
import { messageOf } from "../../lib/error-text.js";
import { credentialsOf } from "./app-config.js";
import { ofFiles, type ExecEntry, type Target, type UserEntry } from "./kubeconfig.js";

/** The kubelet replaces a token long before it expires. */
const REREAD_MS = 60_000;

export interface Credentials {
  authorization?: string;
  cert?: RequestOptions["cert"];
  key?: RequestOptions["key"];
  headers?: OutgoingHttpHeaders;
  expiresAt: number;
}

export interface CredentialSource {
  /** Requests that ask at the same time share one run of the plugin. */
  get(): Promise<Credentials>;
  /** The server has refused them, so the next request gets new ones. */
  refused(credentials: Credentials): void;
}

export function credentialSource(target: Target): CredentialSource {
  // The app's code may change the environment later.
  const env = { ...process.env };
  let known: Credentials | undefined;
  let pending: Promise<Credentials> | undefined;
  return {
    get() {
      if (known && Date.now() < known.expiresAt) return Promise.resolve(known);
      return (pending ??= obtain(target, env)
        .then((fresh) => (known = fresh))
        .finally(() => (pending = undefined)));
    },
    refused(credentials) {
      if (known === credentials) known = undefined;
    },
  };
}

/** The content of a field that a kubeconfig may give as base64 or as a file. */
export function pem(data: string | undefined, file: string | undefined): string | undefined {
  return data ? Buffer.from(data, "base64").toString() : file ? readFileSync(file, "utf8") : undefined;
}

async function obtain(target: Target, env: NodeJS.ProcessEnv): Promise<Credentials> {
  const { user, appConfig } = target;
  if (appConfig) return credentialsOf(appConfig, target);
  const cert = pem(user["client-certificate-data"], user["client-certificate"]);
  const key = pem(user["client-key-data"], user["client-key"]);
  const token = user.tokenFile ? readFileSync(user.tokenFile, "utf8").trim() : user.token;
  const basic = user.username && `Basic ${Buffer.from(`${user.username}:${user.password ?? ""}`).toString("base64")}`;
  const authorization = token ? `Bearer ${token}` : basic;
  if (user.exec && !authorization && !cert) return runPlugin(user.exec, target, env);
  if (user["auth-provider"] && !authorization) return { cert, key, ...(await oidcToken(target, env)) };
  return { authorization, cert, key, expiresAt: Date.now() + REREAD_MS };
}

async function runPlugin(plugin: ExecEntry, { cluster }: Target, env: NodeJS.ProcessEnv): Promise<Credentials> {
  const { apiVersion, command, interactiveMode, installHint } = plugin;
  const fail = (why: string): Error => new Error(`The kubeconfig's credential plugin ${command} ${why}`);
  const interactive = interactiveMode !== "Never" && isatty(0);
  if (interactiveMode === "Always" && !interactive) throw fail("needs a terminal, and standard input is none.");
  const ca = pem(cluster["certificate-authority-data"], cluster["certificate-authority"]);
  const clusterInfo = {
    server: cluster.server,
    "tls-server-name": cluster["tls-server-name"],
    "insecure-skip-tls-verify": cluster["insecure-skip-tls-verify"],
    "certificate-authority-data": ca && Buffer.from(ca).toString("base64"),
    "proxy-url": cluster["proxy-url"],
    config: cluster.extensions?.find(({ name }) => name === "client.authentication.k8s.io/exec")?.extension ?? null,
  };
  const spec = { cluster: plugin.provideClusterInfo ? clusterInfo : undefined, interactive };
  const child = spawn(command, plugin.args ?? [], {
    // Its prompts, and the address at which to log in, go to the user's terminal.
    stdio: [interactive ? "inherit" : "ignore", "pipe", "inherit"],
    env: {
      ...env,
      ...Object.fromEntries(plugin.env?.map(({ name, value }) => [name, value]) ?? []),
      KUBERNETES_EXEC_INFO: JSON.stringify({ kind: "ExecCredential", apiVersion, spec }),
    },
  });
  const [output] = await Promise.all([text(child.stdout), once(child, "close")]).catch((error: unknown) => {
    throw fail(`cannot be run: ${messageOf(error)}. ${installHint ?? ""}`.trimEnd());
  });
  if (child.exitCode !== 0) throw fail(`ended with ${child.exitCode ?? child.signalCode}.`);

  let status: Partial<Record<"token" | "clientCertificateData" | "clientKeyData" | "expirationTimestamp", string>> = {};
  try {
    status = (JSON.parse(output) as { status?: typeof status }).status ?? {};
  } catch {
    // The parser's message would quote the output, which may be a token.
  }
  const { token, clientCertificateData: cert, clientKeyData: key, expirationTimestamp } = status;
  if (!token && !cert) throw fail("printed no ExecCredential with a token or a certificate.");
  return {
    authorization: token && `Bearer ${token}`,
    cert,
    key,
    expiresAt: Date.parse(expirationTimestamp ?? "") || Infinity,
  };
}

/** kubectl refreshes the token, since it also saves the new refresh token, without which its own login would end. */
async function oidcToken({ files, context = "", user }: Target, env: NodeJS.ProcessEnv): Promise<Credentials> {
  const name = user["auth-provider"]?.name;
  if (name !== "oidc")
    throw new Error(`kubectl has removed the auth-provider ${name}. Use its credential plugin instead.`);
  const stored = (): Credentials => idTokenOf(ofFiles(files, context)?.user ?? user);
  if (Date.now() < stored().expiresAt) return stored();
  const options = { env: { ...env, KUBECONFIG: files.join(delimiter) } };
  await promisify(execFile)("kubectl", [`--context=${context}`, "get", "--raw=/version"], options).catch(
    (cause: unknown) => {
      throw new Error(`The OIDC token has expired, and kubectl could not refresh it: ${messageOf(cause)}`, { cause });
    },
  );
  return stored();
}

function idTokenOf(user: UserEntry): Credentials {
  const token = user["auth-provider"]?.config?.["id-token"] ?? "";
  const claims = Buffer.from(token.split(".")[1] ?? "", "base64url").toString();
  const expiry = Number(/"exp":\s*(\d+)/.exec(claims)?.[1] ?? 0);
  return { authorization: `Bearer ${token}`, expiresAt: expiry * 1000 - 10_000 };
}
