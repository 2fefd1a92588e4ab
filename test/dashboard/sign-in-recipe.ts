// The docs' recipe for signing people in, with its addresses moved to loopback.
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { parse } from "yaml";

const PAGE = "docs/reference/dashboard.md";
const CHART_DASHBOARD_ADDRESS = "127.0.0.1:9465";
const EXAMPLE_ISSUER = "https://login.example.com";

const SECTION = find(readFileSync(PAGE, "utf8"), /^## For the whole team\n(.*?)(?:^## |$(?!\n))/ms);
const { dashboard } = parse(find(SECTION, /^```yaml\n(.*?)^```/ms));

/** The placeholders in the recipe's Secret, which serve as the client's real credentials. */
export const CREDENTIALS = { client_id: "ID", client_secret: "SECRET" };

export const signInAt = (url: string) => ({ ...dashboard, url });

/** The address that the recipe says to register at the provider. */
export const callbackAt = (url: string) => find(SECTION, /registered\s+`(.+?)`/).replace(dashboard.url, url);

export function proxyArgs({ url, issuer, proxyAddress, dashboardAddress }): string[] {
  const moves = [
    [dashboard.url, url],
    [EXAMPLE_ISSUER, issuer],
    [`0.0.0.0:${dashboard.proxy.port}`, proxyAddress],
    [CHART_DASHBOARD_ADDRESS, dashboardAddress],
  ];
  return dashboard.proxy.args.map((arg: string) => {
    const move = moves.find(([from]) => arg.includes(from));
    if (move) return arg.replace(move[0], move[1]);
    if (/:\/\/|:\d/.test(arg)) throw new Error(`${PAGE} has an address that the test cannot move to loopback: ${arg}`);
    return arg;
  });
}

/** The variables of the Secret that the proxy's `envFrom` names. */
export function proxyEnv(): Record<string, string> {
  const [{ secretRef }] = dashboard.proxy.envFrom;
  const command = find(SECTION, new RegExp(`kubectl create secret generic ${secretRef.name} (.*?)\`\`\``, "s"));
  const literals = command.matchAll(/--from-literal[ =](\w+)=(?:"\$\(openssl rand -(hex|base64) (\d+)\)"|(\w+))/g);
  return Object.fromEntries(
    [...literals].map(([, name, encoding, bytes, value]) => [
      name,
      value ?? randomBytes(Number(bytes)).toString(encoding),
    ]),
  );
}

function find(text: string, pattern: RegExp): string {
  const match = text.match(pattern);
  if (!match) throw new Error(`The recipe in ${PAGE} has nothing that matches ${pattern}.`);
  return match[1];
}
