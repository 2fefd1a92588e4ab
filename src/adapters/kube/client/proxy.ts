import { BlockList, isIP } from "node:net";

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
    const range = new BlockList();
    if (bits) range.addSubnet(network, Number(bits), family);
    else range.addAddress(network, family);
    return isIP(host) === isIP(network) && range.check(host, family);
  }
  const [, name = "", onlyPort = port] = /^\*?\[?(.*?)\]?(?::(\d+))?$/.exec(exception) ?? [];
  return name !== "" && onlyPort === port && (host === name || host.endsWith(name.startsWith(".") ? name : `.${name}`));
}
