import { once } from "node:events";
import type { Agent } from "node:http";
import { BlockList, isIP, type Socket } from "node:net";
import { TLSSocket } from "node:tls";

/** The proxy that Go, and so kubectl, takes from the environment for this server. */
export function proxyFromEnvironment(server: URL): string | undefined {
  const variable = (name: string): string => process.env[name] || process.env[name.toLowerCase()] || "";
  const isSecure = server.protocol === "https:";
  const proxy = variable(isSecure ? "HTTPS_PROXY" : "HTTP_PROXY");
  const host = server.hostname.replace(/^\[|\]$/g, "");
  const port = server.port || (isSecure ? "443" : "80");
  const exceptions = ["127.0.0.0/8", "::1", ...variable("NO_PROXY").toLowerCase().split(",")];
  if (!proxy || host === "localhost" || exceptions.some((each) => covers(each.trim(), host, port))) return undefined;
  return proxy.includes("://") ? proxy : `http://${proxy}`;
}

function covers(exception: string, host: string, port: string): boolean {
  if (exception === "*") return true;
  const [network = "", bits] = exception.split("/");
  if (isIP(network)) {
    const family = isIP(network) === 6 ? "ipv6" : "ipv4";
    // Go ignores a range that it cannot parse.
    if (bits !== undefined && !(/^\d+$/.test(bits) && Number(bits) <= (family === "ipv6" ? 128 : 32))) return false;
    const range = new BlockList();
    if (bits) range.addSubnet(network, Number(bits), family);
    else range.addAddress(network, family);
    return isIP(host) === isIP(network) && range.check(host, family);
  }
  const [, name = "", onlyPort = port] = /^\*?\[?(.*?)\]?(?::(\d+))?$/.exec(exception) ?? [];
  return name !== "" && onlyPort === port && (host === name || host.endsWith(name.startsWith(".") ? name : `.${name}`));
}

/** A request's timeout starts only once its tunnel is open, so these agents apply the same timeout to the proxy. */
export async function proxyAgents(proxy: string): Promise<() => Agent> {
  if (!URL.canParse(proxy)) throw new Error("The proxy in HTTPS_PROXY or the kubeconfig's proxy-url is not a URL.");
  if (proxy.startsWith("socks5")) {
    const { SocksProxyAgent } = await import("socks-proxy-agent");
    class Socks extends SocksProxyAgent {
      override async connect(
        ...[request, options]: Parameters<InstanceType<typeof SocksProxyAgent>["connect"]>
      ): Promise<Socket> {
        this.timeout = options.timeout ?? null;
        return afterHandshake(await super.connect(request, options), options);
      }
    }
    // Go lets the proxy resolve host names. This agent does so only with the scheme socks5h.
    return () => new Socks(proxy.replace(/^socks5:/, "socks5h:"), { keepAlive: true });
  }
  const { HttpsProxyAgent } = await import("https-proxy-agent");
  class Tunnel extends HttpsProxyAgent<string> {
    override async connect(
      ...[request, options]: Parameters<InstanceType<typeof HttpsProxyAgent>["connect"]>
    ): Promise<Socket> {
      const socket = await answerFrom("the proxy", options.timeout, (signal) => {
        this.connectOpts = { ...this.connectOpts, signal };
        return super.connect(request, options);
      });
      return afterHandshake(socket, options);
    }
  }
  return () => new Tunnel(proxy, { keepAlive: true });
}

/**
 * Waits for the TLS handshake with the server at the tunnel's end. From Node 22 on, a request fails with ECONNRESET if
 * it is given a socket with unread bytes, which in mid-handshake is a matter of chance.
 */
async function afterHandshake(
  socket: Socket,
  { secureEndpoint, timeout }: { secureEndpoint: boolean; timeout?: number },
): Promise<Socket> {
  if (!secureEndpoint || !(socket instanceof TLSSocket)) return socket;
  try {
    await answerFrom("the server behind the proxy", timeout, (signal) => once(socket, "secureConnect", { signal }));
    return socket;
  } catch (error) {
    socket.destroy();
    throw error;
  }
}

/** Aborts the wait after `timeoutMs`, if there is one, with an error that says who was silent. */
async function answerFrom<T>(
  peer: string,
  timeoutMs: number | undefined,
  wait: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const silence = new AbortController();
  const timer =
    timeoutMs &&
    setTimeout(() => silence.abort(new Error(`no answer from ${peer} for ${timeoutMs / 1000}s`)), timeoutMs);
  try {
    return await wait(silence.signal);
  } catch (error) {
    throw silence.signal.aborted ? silence.signal.reason : error;
  } finally {
    clearTimeout(timer);
  }
}
