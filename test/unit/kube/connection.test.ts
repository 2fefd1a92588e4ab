// Real TLS servers and proxies on loopback, reached through a kubeconfig file or the real library's KubeConfig.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:https";
import { createServer as createTcpServer } from "node:net";
import { join } from "node:path";
import { KubeConfig } from "@kubernetes/client-node";
import { afterAll, beforeAll, expect, it, onTestFinished, vi } from "vitest";
import { Api } from "../../../src/kube/client/api.js";
import { connect } from "../../../src/kube/client/connection.js";
import { createClient } from "../../../src/index.js";
import { certify } from "../../support/certificates.js";
import { folderWith } from "../../support/folder.js";

const keys = folderWith({}, [], afterAll);
const pems = {};
beforeAll(async () => {
  for (const [name, issuer] of [["root"], ["middle", "root"], ["leaf", "middle"]])
    pems[name] = await certify(keys, name, { issuer });
});

async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return `127.0.0.1:${server.address().port}`;
}

async function serve(name) {
  const seen = [];
  const server = createServer({ ...pems[name], requestCert: true, rejectUnauthorized: false }, (request, response) => {
    const { authorization, "x-team": team } = request.headers;
    seen.push({
      path: request.url.split("?")[0],
      authorization,
      team,
      user: request.socket.getPeerCertificate().subject?.CN,
    });
    response.setHeader("connection", "close").end('{"metadata":{},"items":[]}');
  });
  return { server, seen, url: `https://${await listen(server)}` };
}

function kubeconfigWith(cluster) {
  const config = {
    "current-context": "c",
    clusters: [{ name: "c", cluster }],
    contexts: [{ name: "c", context: { cluster: "c" } }],
  };
  return join(folderWith({ config: JSON.stringify(config) }), "config");
}

it("reads a CA file again after it has been rotated", async () => {
  const { server, url } = await serve("root");
  const ca = join(folderWith({ ca: pems.root.cert }), "ca");
  const api = new Api(await connect({ kubeconfig: kubeconfigWith({ server: url, "certificate-authority": ca }) }));
  await api.send("GET", "/");
  server.setSecureContext(pems.leaf);
  await expect(api.send("GET", "/")).rejects.toThrow(/certificate/);
  writeFileSync(ca, pems.middle.cert);
  await expect(api.send("GET", "/")).resolves.toMatchObject({ items: [] });
});

it.each(["http", "socks5"])(
  "a %s proxy that never answers is a timeout, and is hung up on",
  async (scheme) => {
    let closed = 0;
    const proxy = await listen(createTcpServer((socket) => socket.resume().on("close", () => closed++)));
    const kubeconfig = kubeconfigWith({ server: "https://127.0.0.1:1", "proxy-url": `${scheme}://${proxy}` });
    const api = new Api(await connect({ kubeconfig }), { timeoutMs: 1000 });
    await expect(api.send("GET", "/")).rejects.toThrow(/no answer from the proxy for 1s|Proxy connection timed out/);
    await vi.waitFor(() => expect(closed).toBe(1), 20_000);
  },
  25_000,
);

it.each([
  ["http", ["HTTP/1.1 200 OK\r\n\r\n"]],
  // No authentication, and then success with the address 0.0.0.0:0.
  ["socks5", [Buffer.from([5, 0]), Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0])]],
])("a silent server behind a %s proxy is a timeout, and is hung up on", async (scheme, answers) => {
  let closed = 0;
  const proxy = await listen(
    createTcpServer((socket) =>
      socket.on("data", () => answers.length > 0 && socket.write(answers.shift())).on("close", () => closed++),
    ),
  );
  const kubeconfig = kubeconfigWith({ server: "https://127.0.0.1:1", "proxy-url": `${scheme}://${proxy}` });
  const api = new Api(await connect({ kubeconfig }), { timeoutMs: 3000 });
  await expect(api.send("GET", "/")).rejects.toThrow("no answer from the server behind the proxy for 3s");
  await vi.waitFor(() => expect(closed).toBe(1), 20_000);
});

function appConfig(url, user) {
  const config = new KubeConfig();
  const cluster = { name: "c", server: url, caFile: join(keys, "middle.crt") };
  const contexts = [
    { name: "shop", cluster: "c", user: "u", namespace: "shop" },
    { name: "other", cluster: "c", user: "u" },
  ];
  config.loadFromOptions({ clusters: [cluster], users: [{ name: "u", ...user }], contexts, currentContext: "shop" });
  return config;
}

const PLUGIN = 'console.log(JSON.stringify({ status: { token: "from-plugin" } }))';

it.each([
  ["a token", () => ({ token: "t" }), { authorization: "Bearer t" }],
  ["a password", () => ({ username: "ann", password: "p" }), { authorization: `Basic ${btoa("ann:p")}` }],
  ["a certificate", () => ({ certFile: join(keys, "root.crt"), keyData: btoa(pems.root.key) }), { user: "root" }],
  [
    "a plugin",
    () => ({ exec: { command: process.execPath, args: ["-e", PLUGIN] } }),
    { authorization: "Bearer from-plugin" },
  ],
])("the client takes a KubeConfig with %s", async (_, user, expected) => {
  const { url, seen } = await serve("leaf");
  await createClient({ kubeconfig: appConfig(url, user()) }).list();
  expect(seen).toMatchObject([{ path: "/apis/scheduledjobs.dev/v1alpha1/namespaces/shop/scheduledjobs", ...expected }]);
});

it("asks the app's own authenticator for each request, and sends nothing once the KubeConfig has moved on", async () => {
  const { url, seen } = await serve("leaf");
  const kubeconfig = appConfig(url, {});
  kubeconfig.addAuthenticator({
    isAuthProvider: () => true,
    applyAuthentication: async (_user, { headers }) => void (headers["x-team"] = `team-${seen.length}`),
  });
  const client = createClient({ kubeconfig });
  await client.list();
  await client.list();
  await expect(createClient({ kubeconfig, context: "other" }).list()).rejects.toThrow("setCurrentContext");
  kubeconfig.setCurrentContext("other");
  await expect(client.list()).rejects.toThrow("has left the context shop");
  expect(seen.map(({ team }) => team)).toEqual(["team-0", "team-1"]);
});

it("says so if a KubeConfig is empty, or is none", async () => {
  await expect(createClient({ kubeconfig: new KubeConfig() }).list()).rejects.toThrow("no current cluster");
  await expect(createClient({ kubeconfig: {} }).list()).rejects.toThrow("must be the path of a file, or a KubeConfig");
});

it.each([
  ["manager/scheduler.js", ["dist/kube/client/library.js"]],
  ["client/open-client.js", ["dist/kube/client/library.js"]],
  ["index.js", []],
  ["cli/run-attempt.js", []],
])("of the library, %s loads %j and never the installed package", (entry, expected) => {
  const script = `require("./dist/${entry}");
    const files = Object.keys(require.cache).map((file) => path.relative(".", file));
    console.log(JSON.stringify(files.filter((file) => /client-node|client.library/.test(file))))`;
  expect(JSON.parse(execFileSync(process.execPath, ["-e", script], { encoding: "utf8" }))).toEqual(expected);
});
