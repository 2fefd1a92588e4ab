// A server on loopback that speaks just enough of PostgreSQL's protocol to ask for a login that a real one would not.
import { once } from "node:events";
import { createServer } from "node:net";
import { TLSSocket } from "node:tls";
import { onTestFinished } from "vitest";

const SSL_REQUEST_CODE = 80877103;

function int32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeInt32BE(value);
  return bytes;
}

function message(type: string, ...parts: (Buffer | string)[]): Buffer {
  const body = Buffer.concat(parts.map((part) => Buffer.from(part)));
  return Buffer.concat([Buffer.from(type), int32(body.length + 4), body]);
}

/** The messages that a server can send during a login. */
export const SAYS = {
  ok: message("R", int32(0)),
  ready: message("Z", "I"),
  password: message("R", int32(3)),
  md5: message("R", int32(5), "salt"),
  scram: message("R", int32(10), "SCRAM-SHA-256\0\0"),
  boundScram: message("R", int32(10), "SCRAM-SHA-256-PLUS\0SCRAM-SHA-256\0\0"),
  scramChallenge: (nonce: string) => message("R", int32(11), `r=${nonce}more,s=c2FsdA==,i=4096`),
  wrongSignature: message("R", int32(12), "v=c2lnbmF0dXJl"),
};

/**
 * The server answers the startup message with the first of `turns`, and each later message with the next. It hangs up
 * when it has no turn left. `heard` collects all that clients send after their startup message.
 */
export async function startFalsePostgres(certificate: { cert: string; key: string }, turns) {
  const heard: string[] = [];
  const closings: Promise<unknown>[] = [];

  function converse(socket) {
    let turn = 0;
    return (data: Buffer) => {
      if (turn > 0) heard.push(data.toString("latin1"));
      const answer = turns[turn++];
      if (!answer) return socket.destroy();
      socket.write(Buffer.concat(typeof answer === "function" ? answer(heard.at(-1)) : answer));
    };
  }

  const server = createServer((socket) => {
    closings.push(new Promise((resolve) => socket.on("close", resolve)));
    socket.on("error", () => {});
    socket.once("data", (first) => {
      if (first.readInt32BE(4) !== SSL_REQUEST_CODE) {
        const hear = converse(socket);
        socket.on("data", hear);
        return hear(first);
      }
      socket.write("S");
      const secure = new TLSSocket(socket, { isServer: true, ...certificate });
      secure.on("error", () => socket.destroy()).on("data", converse(secure));
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return { port: server.address().port, heard, allClosed: () => Promise.all(closings) };
}
