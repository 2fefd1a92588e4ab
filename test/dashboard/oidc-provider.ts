import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";
import { onTestFinished } from "vitest";

/** The library's own form loads a font from the internet. */
const FORM = '<form method="post"><label>Login <input name="login"></label><button>Continue</button></form>';

/** An OIDC provider on loopback with one client. `people` has each person's claims by their login. */
export async function startProvider(client, people): Promise<string> {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const issuer = `http://127.0.0.1:${server.address().port}`;

  const provider = new Provider(issuer, {
    clients: [client],
    // Like Entra ID, it sends groups without a scope for them.
    claims: { email: ["email", "email_verified", "groups"] },
    features: { devInteractions: { enabled: false } },
    findAccount: (_context, sub) => ({ accountId: sub, claims: () => ({ sub, email_verified: true, ...people[sub] }) }),
    renderError: (context, error) => void (context.body = error),
  });

  async function logIn(request, response) {
    if (request.method === "GET") return response.writeHead(200, { "content-type": "text/html" }).end(FORM);
    const accountId = new URLSearchParams(await text(request)).get("login");
    const { params } = await provider.interactionDetails(request, response);
    const grant = new provider.Grant({ accountId, clientId: params.client_id });
    grant.addOIDCScope(params.scope);
    await provider.interactionFinished(request, response, {
      login: { accountId },
      consent: { grantId: await grant.save() },
    });
  }

  const serveProtocol = provider.callback();
  server.on("request", (request, response) =>
    (request.url.startsWith("/interaction/") ? logIn : serveProtocol)(request, response),
  );
  return issuer;
}
