// Notices through a proxy. The receivers' addresses are ones for documentation, and only the proxy here ever sees them.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { connect } from "node:net";
import { join, resolve } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { exec } from "../../e2e/cluster/exec.js";
import { certify } from "../support/certificates.js";
import { folderWith } from "../support/folder.js";

/** Holds the process up after its first TLS message, so that the receiver's reply is already there when it goes on. */
const SLOW_HANDSHAKE = `
  const tls = require("node:tls");
  const { connect } = tls;
  tls.connect = (...args) => {
    const socket = connect(...args);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 200);
    return socket;
  };
`;

async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => (server.closeAllConnections(), void server.close()));
  return server.address().port;
}

it("reach an https URL with an IP address and an http URL, and a refusal of the tunnel is the proxy's", async () => {
  const notices = ["https://192.0.2.1", "http://192.0.2.2", "https://192.0.2.3"].map((url, index) => ({
    name: ["secure", "plain", "refused"][index],
    type: "chat",
    url,
  }));
  const folder = folderWith({ "notices.json": JSON.stringify(notices), "slow-handshake.cjs": SLOW_HANDSHAKE });
  await certify(folder, "ca");
  await certify(folder, "receiver", { issuer: "ca", hosts: [{ type: "ip", value: "192.0.2.1" }] });
  const [cert, key] = ["receiver.crt", "receiver.key"].map((name) => readFileSync(join(folder, name)));
  const receiverPort = await listen(
    createSecureServer({ cert, key }, (_request, response) => response.end("tunnelled")),
  );
  const proxy = createServer((request, response) => response.end(`passed on by ${request.method}`));
  proxy.on("connect", ({ url }, socket) => {
    if (url !== "192.0.2.1:443") return void socket.end("HTTP/1.1 403 Forbidden\r\n\r\n");
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    socket
      .on("error", () => {})
      .pipe(connect(receiverPort, "127.0.0.1"))
      .on("error", () => {})
      .pipe(socket);
  });

  const address = `http://127.0.0.1:${await listen(proxy)}`;
  const env = { HTTPS_PROXY: address, HTTP_PROXY: address, NODE_EXTRA_CA_CERTS: join(folder, "ca.crt") };
  const args = [resolve("dist/cli/main.js"), "check", "--notices", join(folder, "notices.json"), "--send"];
  const preload = ["--require", join(folder, "slow-handshake.cjs")];
  const { message } = await exec(process.execPath, [...preload, ...args], { env }).catch((error) => error);
  expect(message).toContain("notice secure: it answered 200: tunnelled");
  expect(message).toContain("notice plain: it answered 200: passed on by POST");
  expect(message).toContain("notice refused: it cannot be reached: the proxy answered 403");
});
