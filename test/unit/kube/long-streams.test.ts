// Logs and watches whose lines arrive faster than they are taken.
import { Interface } from "node:readline";
import { Readable } from "node:stream";
import { beforeEach, expect, it, vi } from "vitest";
import { linesOf } from "../../../src/lib/lines.js";
import { scanPodLog } from "../../../src/client/pod-log.js";
import { item, list, serve, watched } from "./scripted-server.js";

const STAMP = "2027-01-04T15:00:00.000000000Z";

// Node 24's readline throws when it is resumed after it has closed, which its own iterator does once over 1,024 lines
// have waited. Earlier versions make the same call and let it pass, so they are given the same check here.
beforeEach(() => {
  const { resume } = Interface.prototype;
  const spy = vi.spyOn(Interface.prototype, "resume").mockImplementation(function () {
    if (this.closed) throw new Error("readline was closed");
    return resume.call(this);
  });
  return () => spy.mockRestore();
});

async function scan(answer) {
  const { api } = await serve([answer]);
  const lines = [];
  const trouble = await scanPodLog(api, { pod: "p", container: "c" }, (_time, line) => lines.push(line));
  return { lines, trouble };
}

it("reads a log of 1,500 lines that arrives at once", async () => {
  const lines = Array.from({ length: 1500 }, (_, index) => String(index));
  expect(await scan({ text: lines.map((line) => `${STAMP} ${line}\n`).join("") })).toEqual({ lines });
});

it("reads a watch of 1,100 events that arrive at once", async () => {
  const text = `${JSON.stringify({ type: "ADDED", object: item("a") })}\n`.repeat(1100);
  const { seen, failures } = await watched([list("5", []), { text }]);
  expect([seen.length, failures]).toEqual([1101, []]);
});

it("ends a log's line at a line feed or a carriage return, and at nothing else", async () => {
  const { lines } = await scan({ text: `${STAMP} 10%\r20%\r\n${STAMP} a\u2028b\n${STAMP} \n${STAMP} last` });
  expect(lines).toEqual(["10%", "20%", "a\u2028b", "", "last"]);
});

it("a log that breaks off is a failure to reach the API server", async () => {
  await expect(scan({ breaksAfter: `${STAMP} one\n` })).rejects.toMatchObject({ code: 0 });
});

it("joins a character that two chunks share, and keeps both ends of a line that is too long", async () => {
  const bytes = Buffer.from(`né\nstart${"-".repeat(100)}close\nend`);
  for (const chunks of [[bytes], [...bytes].map((byte) => Buffer.of(byte))])
    expect(await Readable.from(linesOf(Readable.from(chunks), 10)).toArray()).toEqual(["né", "startclose", "end"]);
});
