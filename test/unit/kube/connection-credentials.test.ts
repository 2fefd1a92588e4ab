// The corrections to the library's KubeConfig that a single command cannot show, against a TLS server on loopback.
import { once } from "node:events";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import https from "node:https";
import { join } from "node:path";
import { inspect } from "node:util";
import { KubeConfig } from "@kubernetes/client-node";
import { afterAll, afterEach, beforeAll, expect, it, onTestFinished, vi } from "vitest";
import { Api } from "../../../src/kube/client/api.js";
import { connect } from "../../../src/kube/client/connection.js";
import { certify } from "../../support/certificates.js";
import { folderWith } from "../../support/folder.js";

const keys = folderWith({}, [], afterAll);
let pems;
beforeAll(async () => void (pems = await certify(keys, "root")));
afterEach(() => void vi.useRealTimers().unstubAllEnvs().restoreAllMocks());

/** Notes each request's credentials. It refuses the path /401, and hangs up on /reset. */
async function serve() {
  const seen = [];
  const server = https.createServer(pems, ({ url, headers, socket }, response) => {
    seen.push(headers.authorization);
    if (url === "/reset") socket.destroy();
    else response.writeHead(url === "/401" ? 401 : 200).end("{}");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return { seen, port: server.address().port };
}

async function connectAs(user, files = {}) {
  const { seen, port } = await serve();
  const config = JSON.stringify({
    "current-context": "c",
    clusters: [{ name: "c", cluster: { server: `https://127.0.0.1:${port}`, "certificate-authority": "ca" } }],
    users: [{ name: "u", user }],
    contexts: [{ name: "c", context: { cluster: "c", user: "u" } }],
  });
  const folder = folderWith({ config, ca: pems.cert, ...files });
  return { seen, folder, api: new Api(await connect({ kubeconfig: join(folder, "config") })) };
}

const passSeconds = (seconds) => vi.setSystemTime(Date.now() + seconds * 1000);

it("reads no file and makes no agent for a request, until a minute has passed", async () => {
  const { api, seen, folder } = await connectAs({ tokenFile: "token" }, { token: "first" });
  const agents = vi.spyOn(https, "Agent");
  await Promise.all([api.send("GET", "/"), api.send("GET", "/")]);
  rmSync(join(folder, "ca"));
  writeFileSync(join(folder, "token"), "second");
  await api.send("GET", "/");
  expect(agents).toHaveBeenCalledTimes(1);

  writeFileSync(join(folder, "ca"), pems.cert);
  passSeconds(61);
  await api.send("GET", "/");
  expect(seen).toEqual(["Bearer first", "Bearer first", "Bearer first", "Bearer second"]);
});

it("a ServiceAccount's token is read again as soon as it is refused", async () => {
  const { seen, port } = await serve();
  vi.stubEnv("KUBERNETES_SERVICE_HOST", "127.0.0.1").stubEnv("KUBERNETES_SERVICE_PORT", String(port));
  vi.stubEnv("POD_NAMESPACE", "");
  const serviceAccountDir = folderWith({ token: "first\n", namespace: "shop\n", "ca.crt": pems.cert });
  const api = new Api(await connect({ serviceAccountDir }));
  expect(api).toMatchObject({ namespace: "shop", context: undefined });
  await expect(api.send("GET", "/401")).rejects.toMatchObject({ code: 401 });
  writeFileSync(join(serviceAccountDir, "token"), "second");
  await api.send("GET", "/");
  expect(seen).toEqual(["Bearer first", "Bearer second"]);
});

/** Its token counts its runs. */
const countingPlugin = (expirationTimestamp?) => `#!${process.execPath}
  const fs = require("fs");
  fs.appendFileSync(__dirname + "/runs", "x");
  const token = String(fs.statSync(__dirname + "/runs").size);
  console.log(JSON.stringify({ status: { token, expirationTimestamp: ${JSON.stringify(expirationTimestamp)} } }));`;

it("a plugin runs again after a 401, but not after a minute or a lost connection", async () => {
  const { api, seen } = await connectAs({ exec: { command: "./plugin" } }, { plugin: countingPlugin() });
  await expect(api.send("GET", "/reset")).rejects.toMatchObject({ code: 0 });
  await api.send("GET", "/");
  passSeconds(61);
  await expect(api.send("GET", "/401")).rejects.toMatchObject({ code: 401 });
  await api.send("GET", "/");
  expect(seen).toEqual(["Bearer 1", "Bearer 1", "Bearer 1", "Bearer 2"]);
});

it("a plugin's token that expires within the minute is not sent after that", async () => {
  vi.setSystemTime(Date.now());
  const plugin = countingPlugin(new Date(Date.now() + 20_000));
  const { api, seen } = await connectAs({ exec: { command: "./plugin" } }, { plugin });
  for (const seconds of [0, 19, 2]) {
    passSeconds(seconds);
    await api.send("GET", "/");
  }
  expect(seen).toEqual(["Bearer 1", "Bearer 1", "Bearer 2"]);
});

it.each(["gcp", "azure", "exec"])("the auth-provider %s is refused, and its command is not run", async (name) => {
  const folder = folderWith({ plugin: countingPlugin() });
  const command = join(folder, "plugin");
  const config = { "cmd-path": command, exec: { command }, expiry: "2020-01-01T00:00:00Z" };
  const { api, seen } = await connectAs({ "auth-provider": { name, config } });
  await expect(api.send("GET", "/")).rejects.toThrow(`kubectl has removed the auth-provider ${name}`);
  expect([seen, existsSync(join(folder, "runs"))]).toEqual([[], false]);
});

it("an app's KubeConfig with no user still trusts its CA", async () => {
  const { seen, port } = await serve();
  const kubeconfig = new KubeConfig();
  kubeconfig.loadFromOptions({
    currentContext: "c",
    clusters: [{ name: "c", server: `https://127.0.0.1:${port}`, caData: btoa(pems.cert) }],
    users: [],
    contexts: [{ name: "c", cluster: "c" }],
  });
  await new Api(await connect({ kubeconfig })).send("GET", "/");
  expect(seen).toEqual([undefined]);
});

it("a cluster with no server is not replaced by a later file's cluster of that name", async () => {
  const contexts = [{ name: "c", context: { cluster: "c" } }];
  const file = (cluster) => JSON.stringify({ "current-context": "c", contexts, clusters: [{ name: "c", cluster }] });
  const folder = folderWith({ first: file({}), second: file({ server: "https://127.0.0.1:1" }) });
  vi.stubEnv("KUBECONFIG", `${folder}/first:${folder}/second`);
  await expect(connect({})).rejects.toThrow('no server for the context "c"');
});

it.each(["password: *hunter2", "password: |hunter2", "password: a: hunter2", '{"users": []}\n]hunter2'])(
  "the error for the YAML %j does not show the secret",
  async (config) => {
    const error = await connect({ kubeconfig: join(folderWith({ config }), "config") }).catch((thrown) => thrown);
    expect(error.message).toContain("cannot be read");
    expect(inspect(error)).not.toContain("hunter2");
  },
);

it("the bundle of the library carries its licence, and needs nothing but Node", () => {
  const bundle = readFileSync("dist/kube/client/library.js", "utf8");
  expect(bundle).toContain(readFileSync("node_modules/@kubernetes/client-node/LICENSE", "utf8"));
  expect(bundle.match(/\brequire\("(?!node:).*/g)).toBeNull();
});
