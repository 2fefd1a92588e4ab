import type { JobDetail, Run, RunLog } from "../views.js";
import { h, type Child } from "./dom.mjs";
import { duration, moment, relative, timeOfDay } from "./format.mjs";
import { actionButton, facts, RUN_TONES, runPill } from "./parts.mjs";
import { jobLink } from "./route.mjs";
import type { Selection } from "./selection.mjs";

const LEVEL_TONES: Record<string, string> = { fatal: "bad", error: "bad", warn: "warn" };

export function runPanel({ job, runs, policy, now }: JobDetail, { run, log, isGone }: Selection): Child {
  const gone = isGone && "This run is no longer in the history.";
  if (!run) return gone && h("section", { class: "card run", "data-key": "run" }, h("p", { class: "empty" }, gone));

  const link = (id: string): Child =>
    runs.some((each) => each.id === id)
      ? h("a", { href: jobLink(job.name, id) }, h("code", {}, id))
      : h("code", {}, id);
  const isReplayable = run.finishedAt && (run.count ?? 1) === 1 && !isGone;
  return h(
    "section",
    { class: "card run", "data-key": "run", "aria-label": "Selected run" },
    h(
      "div",
      { class: "bar" },
      runPill(run),
      h("h2", {}, run.id),
      isReplayable && actionButton("replay", job.name, { run: run.id, primary: run.status === "Failed" }),
    ),
    facts({
      [run.through && run.count !== 1 ? "From" : "Scheduled for"]: moment(run.scheduledAt),
      Through: run.through && run.count !== 1 && moment(run.through),
      Started: run.startedAt && moment(run.startedAt),
      Duration: run.durationMs !== undefined && duration(run.durationMs),
      Attempts: run.attempts !== undefined && `${run.attempts} of ${Math.max(run.attempts, policy.maxAttempts)}`,
      "Next attempt": run.nextAttemptAt && relative(run.nextAttemptAt, now),
      Reason: run.reason,
      "Replay of": run.retryOf && link(run.retryOf),
      "Replayed as": replaysOf(run, runs, link),
    }),
    run.error && h("p", { class: `banner ${RUN_TONES[run.status]}`, "data-key": "error" }, h("code", {}, run.error)),
    log && log.lines.length > 0 && lines(run, log),
    h(
      "div",
      { class: "notes", "data-key": "notes" },
      [gone, backfillHint(job.name, run), ...(log?.notes ?? ["Reading the log…"])].map(
        (note) => note && h("small", {}, withCode(note)),
      ),
    ),
  );
}

function replaysOf({ id }: Run, runs: Run[], link: (id: string) => Child): Child {
  const replays = runs.filter(({ retryOf }) => retryOf === id);
  return replays.length > 0 && replays.map((replay) => h("div", {}, link(replay.id), " ", runPill(replay)));
}

function backfillHint(job: string, { count = 1, scheduledAt, through }: Run): string | false {
  return count > 1 && `To run these: \`scheduledjobs backfill ${job} --from ${scheduledAt} --to ${through}\``;
}

function lines(run: Run, { lines }: RunLog): Element {
  return h(
    "div",
    { class: "log", "data-key": run.id, tabindex: 0, role: "region", "aria-label": "Log" },
    lines.map(({ time, level = "", text, source }, at) => [
      source !== lines[at - 1]?.source && h("div", { class: "source" }, `Pod ${source}`),
      h("p", { class: LEVEL_TONES[level] }, h("time", { title: time }, timeOfDay(time)), h("span", {}, text)),
    ]),
  );
}

function withCode(text: string): Child {
  return text.split("`").map((part, at) => (at % 2 === 1 ? h("code", {}, part) : part));
}
