// The attempt's transitions, one row each: a stored status and what is observed, against what is decided.
import { expect, it } from "vitest";
import { phaseOf } from "../../../src/api/phase.js";
import { toManifest } from "../../../src/api/scheduled-job.js";
import { readSettings } from "../../../src/api/settings.js";
import { decide } from "../../../src/rules/decide.js";

const CLAIMED_AT = "2027-01-04T16:00:00Z";
const at = (seconds) => Date.parse(CLAIMED_AT) + seconds * 1000;
const SELF = { id: "self", name: "self" };

const IDLE = { cursor: { through: "2027-01-04T15:00:00Z" } };
const inPhase = (status, attempt) => ({
  claims: 1,
  attempt: { claim: 1, startedAt: CLAIMED_AT, timeoutSeconds: 100, ...attempt },
  lastRun: { id: "run", trigger: "Manual", scheduledAt: CLAIMED_AT, attempts: 1, status },
});
const STATUSES = {
  idle: IDLE,
  "in this process": inPhase("Running", { process: SELF }),
  "in another process": inPhase("Running", { process: { id: "other", name: "other" } }),
  creating: inPhase("Claimed", {}),
  starting: inPhase("Queued", { batchJobUid: "uid" }),
  "in its Pod": inPhase("Running", { batchJobUid: "uid" }),
  stopping: inPhase("Running", { batchJobUid: "uid", stopping: "Cancelled", stoppingSince: CLAIMED_AT }),
};

const seen = (report, confirmedAt = -Infinity, more = {}) => ({ observation: { report, confirmedAt, ...more } });
const UNKNOWN = { state: "unknown" };
const RUNNING = { state: "running", since: at(0), seenAlive: true };
const PENDING = { state: "pending", since: at(0) };
const HELD = { state: "held", uid: "uid" };
const ended = (outcome) => ({ state: "ended", outcome });
const failed = (more) => ended({ kind: "failed", reason: "Interrupted", error: "gone", ...more });
const job = (more = {}) => ({ kubeJob: { uid: "uid", wasUnsuspended: true, active: true, ...more } });

// prettier-ignore
const ROWS = [
  // status              seconds  facts                                                  then           effects      wakes
  ["idle",               -5,  {},                                                        "idle",        [],          0],
  ["idle",               0,   {},                                                        "idle",        [],          1],
  ["idle",               0,   { turn: { granted: true } },                              "inProcess",   [],          1],
  ["idle",               0,   { turn: { granted: true }, occupied: true },              "idle",        ["abort"],   86_400],
  ["in this process",    0,   seen({ state: "claimed" }),                                "inProcess",   ["start"],   45],
  ["in this process",    500, seen(RUNNING, at(500)),                                    "inProcess",   [],          86_400],
  ["in this process",    5,   seen(ended({ kind: "succeeded" })),                        "Succeeded",   [],          86_400],
  ["in another process", 5,   seen(UNKNOWN),                                             "inProcess",   ["checkLiveness"], 45],
  ["in another process", 5,   seen({ state: "elsewhere", seenAlive: false }, at(5)),     "inProcess",   [],          6],
  ["in another process", 160, seen({ state: "elsewhere", seenAlive: false }, at(159.5)), "inProcess",   ["checkLiveness"], 86_400],
  ["in another process", 160, seen({ state: "elsewhere", seenAlive: false }, at(160)),   "Retrying",    [],          170],
  ["creating",           1,   seen(UNKNOWN),                                             "creating",    ["create"],  45],
  ["creating",           1,   seen(HELD),                                                "starting",    [],          11],
  ["creating",           60,  seen(UNKNOWN),                                             "creating",    ["create"],  160],
  ["creating",           60,  seen(UNKNOWN, -Infinity, { callError: "500" }),            "Retrying",    ["create"],  70],
  ["starting",           1,   seen(HELD, -Infinity, job({ wasUnsuspended: false })),           "starting",    ["unsuspend"], 10],
  ["starting",           1,   seen(UNKNOWN),                                             "starting",    ["read"],    45],
  ["starting",           1,   seen(RUNNING, -Infinity, job()),                           "inPod",       [],          45],
  ["starting",           60,  seen(PENDING, at(55), job()),                              "starting",    ["read"],    160],
  ["starting",           60,  seen(PENDING, at(60), job()),                              "stopping",    [],          70],
  ["in its Pod",         5,   seen(RUNNING, -Infinity, job({ suspendedAgain: true })),   "inPod",       ["remove"],  45],
  ["in its Pod",         130, seen(RUNNING, at(130), job()),                             "stopping",    [],          140],
  ["in its Pod",         5,   seen(failed({})),                                          "Retrying",    [],          15],
  ["in its Pod",         5,   seen(failed({ permanent: true })),                         "Failed",      [],          86_400],
  ["stopping",           1,   seen(RUNNING, -Infinity, job()),                           "stopping",    ["stop"],    10],
  ["stopping",           1,   seen(failed({ blameless: true })),                         "Cancelled",   [],          86_400],
];

it.each(ROWS)("%s, %d s after the claim, with %j", (name, seconds, facts, then, effects, wakes) => {
  const manifest = toManifest("job", { cron: "0 16 * * *", handler: "./job.js", job: { startTimeout: 60 } });
  const stored = STATUSES[name];
  const cursor = { uid: "u", cron: "0 16 * * *", timezone: "UTC", through: CLAIMED_AT, lastOccurrence: CLAIMED_AT };
  const status = Object.freeze({ ...stored, cursor: { ...cursor, ...stored.cursor } });
  const decision = decide({ ...manifest, metadata: { name: "job", uid: "u" }, status }, readSettings(manifest), {
    now: at(seconds),
    dueBy: at(seconds),
    leadingSince: at(-3600),
    process: SELF,
    specCheck: "ready",
    kubeJobs: [],
    turn: { granted: false },
    ...facts,
  });
  const after = decision.write.status;
  expect({
    then: phaseOf(after)?.name ?? after.lastRun?.status ?? "idle",
    effects: decision.effects.map(({ kind }) => kind),
    wakes: decision.wakeAt && (decision.wakeAt - at(0)) / 1000,
  }).toEqual({ then, effects, wakes });
});
