// Notices as a receiver gets them, and the file that names the receivers.
import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { Webhook } from "standardwebhooks";
import { afterAll, beforeAll, describe, expect, it, vi } from "vitest";
import { chatText } from "../../src/notices/formats/chat.js";
import { sendMessages, sendTrial } from "../../src/notices/receiver.js";
import { startNotices } from "../../src/notices/start.js";
import { readNotices } from "../../src/notices/settings-file.js";
import { example, folderWith } from "../support/folder.js";
import { startReceiver } from "../support/receiver.js";
import { createWorld } from "../support/world.js";
import { startDev } from "./dev/running-dev.js";
import { appFolder, jobYaml } from "./manifests/app-folder.js";

const KEY = `whsec_${randomBytes(32).toString("base64")}`;
let receiver;
beforeAll(async () => void (receiver = await startReceiver()));
afterAll(() => receiver.close());

it("dev tells a chat in plain text, signs a webhook, and sends a heartbeat", async () => {
  const notices = [
    { name: "ops", type: "chat", url: { secretName: "chat", key: "url" } },
    { name: "pager", type: "webhook", url: receiver.urlOf("pager"), signingKey: KEY },
    { name: "other", type: "webhook", url: receiver.urlOf("other"), selector: "team=other" },
    { name: "alive", type: "heartbeat", url: receiver.urlOf("alive") },
  ];
  const error =
    "<!channel> @here <users/all> ``` **[pay](https://example.com)** at postgres://shop:hunter2secret@db/shop";
  const files = {
    "jobs.js": `export function run() { throw new Error(${JSON.stringify(error)}); }`,
    "jobs.yaml": jobYaml("sync", "interval: 1s\n  retry: { maxAttempts: 1 }"),
    "notices.json": JSON.stringify(notices),
    "chat/url": `${receiver.urlOf("ops")}\n`,
  };
  const dev = startDev(files, ["jobs.yaml", "--notices", "notices.json"]);
  await vi.waitFor(
    () => expect([receiver.takenBy("ops").length, receiver.takenBy("alive").length]).toEqual([1, 1]),
    40_000,
  );

  expect(JSON.parse(receiver.takenBy("ops")[0].body).text.split("\n")).toEqual([
    "`default/sync` is failing.",
    "```",
    "Error: ‹!channel› @\u200bhere ‹users/all› ''' **[pay](https://example.com)** at postgres://shop:***@\u200bdb/shop",
    "```",
    "Next: `scheduledjobs catch-up sync -n default`",
  ]);
  const [{ body, headers }, ...more] = receiver.takenBy("pager");
  expect(new Webhook(KEY).verify(body, headers)).toMatchObject({
    type: "job.failing",
    data: {
      namespace: "default",
      name: "sync",
      labels: {},
      error: expect.stringContaining("shop:***@db"),
      run: { status: "Failed" },
    },
  });
  expect(() => new Webhook(KEY).verify(body.replace("sync", "sink"), headers)).toThrow("No matching signature");
  expect([more, receiver.takenBy("other"), dev.output().includes("s3cr3t")]).toEqual([[], [], false]);
});

it("a message about many jobs has their count and a link, and stays within a chat's limit", () => {
  const tellings = Array.from({ length: 1000 }, (_, index) => ({
    type: "job.not_ready",
    namespace: String(index % 2).repeat(63),
    name: "n".repeat(253),
    error: "@".repeat(500),
  }));
  const text = chatText(tellings, "https://jobs.example.com/");
  expect(text).toMatch(
    /^1000 jobs need attention[^]*And 99\d more.\nNext: .* -A`\nhttps:\/\/jobs.example.com\/#show=attention$/,
  );
  const alone = chatText(
    [{ ...tellings[0], next: `scheduledjobs catch-up ${"n".repeat(320)}` }],
    "https://jobs.example.com/",
  );
  expect(Math.max(text.length, alone.length)).toBeLessThanOrEqual(2000);
});

describe.concurrent("a receiver's failure is named with the start of its answer, and without its URL", () => {
  it.for([
    [
      "redirects",
      (response) => response.writeHead(307, { location: receiver.urlOf("elsewhere") }).end(),
      "it answered 307, and no redirect",
      0,
    ],
    [
      "limits",
      (response) => response.writeHead(429, { "retry-after": "30" }).end("slow down"),
      "it answered 429: slow down",
      30_000,
    ],
    [
      "gone",
      (response) => response.writeHead(410).end("channel_is_archived"),
      "it answered 410: channel_is_archived",
      0,
    ],
    [
      "echoes",
      (response) => response.writeHead(404).end(`Cannot POST /s3cr3t-t0ken at ${receiver.urlOf("echoes")}`),
      "404: Cannot POST /*** at ***",
      0,
    ],
    ["resets", (response) => response.destroy(), "it cannot be reached: ECONNRESET", undefined],
    ["hangs", () => {}, "it did not answer in 15s", undefined],
  ])("one that %s", async ([name, answer, message, retryAfterMs], { expect }) => {
    receiver.answers[name] = answer;
    const error = await sendTrial({ name, type: "chat", url: receiver.urlOf(name) }).catch((thrown) => thrown);
    expect([error.message, error.retryAfterMs]).toEqual([expect.stringContaining(message), retryAfterMs]);
    expect([error.message.match(/s3cr3t|127\.0/), receiver.takenBy("elsewhere")]).toEqual([null, []]);
  });
});

const FAILING = {
  id: "msg_1",
  type: "job.failing",
  subject: "uid-1",
  timestamp: "2027-01-04T15:00:00Z",
  namespace: "shop",
  name: "export",
  error: `[pay](https://example.com) ${"é".repeat(2000)}`,
  next: "scheduledjobs catch-up export -n shop",
};
const bodiesAt = (path) => receiver.takenBy(path).map(({ body }) => JSON.parse(body));

it("Teams gets an Adaptive Card, in which an error stays text", async () => {
  await sendMessages(
    { name: "teams", type: "teams", url: receiver.urlOf("teams") },
    [FAILING],
    "https://jobs.example.com",
  );
  const inlines = (text) => ({ type: "RichTextBlock", inlines: [{ type: "TextRun", text }] });
  const content = {
    type: "AdaptiveCard",
    body: ["shop/export is failing.", FAILING.error, `Next: ${FAILING.next}`].map(inlines),
    actions: [{ type: "Action.OpenUrl", url: "https://jobs.example.com/#job=shop/export" }],
  };
  expect(bodiesAt("teams")).toMatchObject([
    { type: "message", attachments: [{ contentType: "application/vnd.microsoft.card.adaptive", content }] },
  ]);
});

it("PagerDuty gets one incident for each job, within its limits, and a trial that resolves itself", async () => {
  const pager = { name: "pd", type: "pagerduty", url: receiver.urlOf("pd"), routingKey: "k".repeat(32) };
  for (const type of ["job.missed", "job.failing", "job.deleted"])
    await sendMessages(pager, [{ ...FAILING, type }], undefined);
  await sendTrial(pager);
  const events = bodiesAt("pd");
  expect(events.map(({ event_action }) => event_action)).toEqual([
    "trigger",
    "trigger",
    "resolve",
    "trigger",
    "resolve",
  ]);
  expect(events.map(({ dedup_key }) => events.findIndex((each) => each.dedup_key === dedup_key))).toEqual([
    0, 0, 0, 3, 3,
  ]);
  expect(events[1]).toMatchObject({
    routing_key: pager.routingKey,
    payload: {
      severity: "error",
      source: "shop/export",
      summary: expect.stringMatching(/^shop\/export is failing.{1,1000}$/),
    },
  });
  await expect(sendTrial({ ...pager, routingKey: "short" })).rejects.toThrow("32 characters");
});

it.each([
  ["chat", "workflow/workflows/1/triggers", 202, "", "use type: teams"],
  ["heartbeat", "monitor", 200, "OK (not found)", "it answered 200: OK (not found)"],
])("the trial of a %s at %s fails, although the answer is %i", async (type, path, status, body, cause) => {
  receiver.answers[path.split("/")[0]] = (response) => response.writeHead(status).end(body);
  await expect(sendTrial({ name: "trial", type, url: receiver.urlOf(path) })).rejects.toThrow(cause);
});

it("a heartbeat goes each minute, and only while its replica leads", async () => {
  const world = createWorld();
  let isLeading = true;
  const receivers = [{ name: "beat", type: "heartbeat", url: receiver.urlOf("beat") }];
  startNotices({ receivers }, { namespace: "default", name: "default" }, world).startHeartbeats(() => isLeading);
  await world.pass("3m");
  isLeading = false;
  await world.pass("10m");
  await vi.waitFor(() => expect(receiver.takenBy("beat").map(({ method }) => method)).toEqual(Array(4).fill("GET")));
});

describe("the file", () => {
  const read = (text) => readNotices(join(folderWith({ "notices.yaml": text }), "notices.yaml"));
  const OPS = "- { name: ops, type: chat, url: https://chat.example.com/s3cr3t";

  it("may be the guide's values as they stand", async () => {
    expect((await read(example("docs/reference/notices.md", "values.yaml"))).map(({ type }) => type)).toEqual([
      "chat",
      "teams",
      "pagerduty",
      "webhook",
      "heartbeat",
    ]);
  });

  it.each([
    ["", "must be one list"],
    [`${OPS} }\n${OPS} }`, "notices.yaml:2: notice ops: another has that name"],
    [`${OPS}, selectr: a=b }`, "a chat has no selectr: use selector"],
    [`${OPS}, signingKey: abc }`, "a chat has no signingKey"],
    [`${OPS}, selector: "a b" }`, "is not a label selector"],
    [`${OPS}, namespaces: shop }`, "must be a list of names"],
    [`${OPS}, type: webhook }`, "has a key twice"],
    [OPS, "not valid YAML"],
    ["- name: ops\n\turl: https://chat.example.com/s3cr3t", "notices.yaml:2: this line is indented with a tab"],
    ["- name:\u00a0ops\n  url: https://chat.example.com/s3cr3t", "notices.yaml:1: this line has a no-break space"],
    ["- { name: ops, type: pagerduty }", "its routingKey must be text, or { secretName, key }"],
    ["- { name: ops, type: slack }", "its type must be chat, teams, pagerduty, webhook or heartbeat"],
    ["- { name: ops, type: chat, url: { secretName: .., key: url } }", "its url must be text, or { secretName, key }"],
  ])("is refused with its cause: %s", async (text, cause) => {
    const { message } = await read(text).catch((error) => error);
    expect([message, message.includes("s3cr3t")]).toEqual([expect.stringContaining(cause), false]);
  });

  it("has its Secrets looked at by check", async () => {
    const notices = [
      { name: "lost", type: "chat", url: { secretName: "chat", key: "url" } },
      { name: "bare", type: "heartbeat", url: "example.com/s3cr3t" },
      { name: "weak", type: "webhook", url: receiver.urlOf("weak"), signingKey: "s3cr3t" },
    ];
    const { code, stderr } = await appFolder({ "n.json": JSON.stringify(notices) }).run([
      "check",
      "--notices",
      "n.json",
    ]);
    expect(stderr).toMatch(
      /lost: .*no Secret chat with the key url[^]*bare: its url is not an http[^]*weak: its signingKey is not/,
    );
    expect([code, stderr.includes("s3cr3t")]).toEqual([1, false]);
  });
});
