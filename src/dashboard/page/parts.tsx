// What several pages share. Users' text only ever becomes a text node or an attribute's value.
import type { ComponentChildren, VNode } from "preact";
import type { DayState, HealthState, JobRow, Run } from "../views.js";
import { moment, relative, requester } from "./format.js";
import { currentRoute, go, jobLink, linkTo, queryOf } from "./route.js";

export type Tone = "good" | "bad" | "warn" | "active" | "quiet";

export const HEALTH: Record<HealthState, { label: string; tone: Tone }> = {
  failing: { label: "Failing", tone: "bad" },
  "not-ready": { label: "Not ready", tone: "bad" },
  overdue: { label: "Overdue", tone: "warn" },
  retrying: { label: "Retrying", tone: "warn" },
  behind: { label: "Behind", tone: "warn" },
  blocked: { label: "Blocked", tone: "warn" },
  missed: { label: "Missed", tone: "warn" },
  unseen: { label: "Not seen", tone: "warn" },
  waiting: { label: "Waiting", tone: "active" },
  suspended: { label: "Suspended", tone: "quiet" },
  completed: { label: "Completed", tone: "quiet" },
  healthy: { label: "Healthy", tone: "good" },
  cancelled: { label: "Cancelled", tone: "quiet" },
  skipped: { label: "Skipped", tone: "quiet" },
  dismissed: { label: "Dismissed", tone: "quiet" },
  new: { label: "New", tone: "quiet" },
};

export const RUN_TONES: Record<Run["status"], Tone> = {
  Claimed: "active",
  Queued: "active",
  Running: "active",
  Deferred: "active",
  Retrying: "bad",
  Succeeded: "good",
  Failed: "bad",
  Cancelled: "quiet",
  Skipped: "quiet",
  Missed: "warn",
};

export function Pill({ label, tone }: { label: string; tone: Tone }): VNode {
  return <span class={`pill ${tone}`}>{label}</span>;
}

/** `sign` tells a day's states apart where colour does not. */
export const DAY_STATES: Record<DayState, { label: string; tone: Tone; sign: string }> = {
  done: { label: "Done", tone: "good", sign: "✓" },
  settled: { label: "Nothing owed", tone: "good", sign: "·" },
  failed: { label: "Failed, and owed", tone: "bad", sign: "✕" },
  owed: { label: "Owed", tone: "warn", sign: "!" },
  blocked: { label: "Blocked", tone: "warn", sign: "…" },
  running: { label: "Under way", tone: "active", sign: "▸" },
  declined: { label: "Declined", tone: "quiet", sign: "○" },
  dismissed: { label: "Dismissed", tone: "quiet", sign: "–" },
  lost: { label: "Not done, and not owed", tone: "quiet", sign: "✕" },
  skipped: { label: "Skipped", tone: "quiet", sign: "/" },
  coming: { label: "Coming", tone: "quiet", sign: "" },
  none: { label: "No record", tone: "quiet", sign: "" },
};

/** With an archive, a job whose status has no run may still have had many. */
export function HealthPill({ job, hasArchive }: { job: JobRow; hasArchive: boolean }): VNode {
  const { health, lastRun, problem } = job;
  if (!problem && lastRun && !lastRun.finishedAt) return <RunPill run={lastRun} />;
  return health === "new" && hasArchive ? <Pill label="No recent run" tone="quiet" /> : <Pill {...HEALTH[health]} />;
}

export function RunPill({ run: { status, count = 1, repairedBy, dismissedBy } }: { run: Run }): VNode {
  if (repairedBy) return <Pill label="Repaired" tone="quiet" />;
  // Of a range, only a part may have been dismissed.
  if (dismissedBy && count === 1) return <Pill label="Dismissed" tone="quiet" />;
  return <Pill label={count > 1 ? `${status} ×${count.toLocaleString()}` : status} tone={RUN_TONES[status]} />;
}

export function JobLinks({ namespace, names }: { namespace: string; names: string[] }): VNode {
  return (
    <>
      {names.map((name) => (
        <a class="label" href={jobLink(`${namespace}/${name}`)}>
          {name}
        </a>
      ))}
    </>
  );
}

export function LabelLinks({ labels }: { labels: Record<string, string> }): VNode {
  return (
    <>
      {Object.entries(labels).map((pair) => (
        <a class="label" href={`#${queryOf({ q: pair.join("=") })}`}>
          {pair.join("=")}
        </a>
      ))}
    </>
  );
}

/** Shows what stands between backticks as code. */
export function WithCode({ text }: { text: string }): VNode {
  return <>{text.split("`").map((part, at) => (at % 2 === 1 ? <code>{part}</code> : part))}</>;
}

/** Pointing at it shows the time in the browser's zone. */
export function Time({ at, zone }: { at: string; zone: string | undefined }): VNode {
  return (
    <time dateTime={at} title={moment(at)}>
      {moment(at, zone)}
    </time>
  );
}

export function ProgressBar({ text, done, total }: NonNullable<Run["progress"]>): VNode {
  const count = [done, total].flatMap((number) => number?.toLocaleString() ?? []).join(" of ");
  return (
    <p class="progress">
      {done !== undefined && !!total && <progress max={total} value={done} aria-label="Progress" />}
      <span>
        {done !== undefined && `${count} · `}
        <bdi>{text}</bdi>
      </span>
    </p>
  );
}

export function Segments({
  label,
  choices,
}: {
  label: string;
  choices: { content: ComponentChildren; href: string; isCurrent: boolean }[];
}): VNode {
  return (
    <nav class="segments" aria-label={label}>
      {choices.map(({ content, href, isCurrent }) => (
        <a href={href} aria-current={isCurrent || undefined}>
          {content}
        </a>
      ))}
    </nav>
  );
}

/** Those with no value are left out. */
export function Facts({ of }: { of: Record<string, ComponentChildren> }): VNode {
  return (
    <dl class="facts">
      {Object.entries(of).map(
        ([name, value]) =>
          !!value && (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

export function jsonOf(args: object | undefined): VNode | undefined {
  return args && Object.keys(args).length > 0 ? <code class="json">{JSON.stringify(args)}</code> : undefined;
}

/** Anybody may have written a suspension's annotation, so its time can be any text. */
function isTime(text: string | undefined): text is string {
  if (text === undefined) return false;
  const time = Date.parse(text);
  return !Number.isNaN(time) && time > 0;
}

export function Suspended({ job: { suspension = {} }, now }: { job: JobRow; now: number }): VNode {
  const { by, onBehalfOf, at, reason } = suspension;
  const who = requester({ requestedBy: by, onBehalfOf });
  return (
    <>
      Suspended{isTime(at) && ` ${relative(at, now)}`}
      {who && <bdi> by {who}</bdi>}
      {reason && <bdi>: {reason}</bdi>}
    </>
  );
}

/** The banner of the whole page tells of an archive that is down. */
export function Trouble({ error }: { error: { status: number; message: string } | undefined }): VNode | null {
  if (!error || error.status === 503 || error.status === 0) return null;
  return (
    <p class="banner warn" role="alert">
      {error.message}
    </p>
  );
}

export function NamespaceChoice({ namespaces }: { namespaces: string[] }): VNode {
  return (
    <select
      aria-label="Namespace"
      value={currentRoute().ns ?? ""}
      onChange={({ currentTarget }) => go(linkTo({ ns: currentTarget.value, page: undefined, after: undefined }))}
    >
      <option value="">All namespaces</option>
      {namespaces.map((namespace) => (
        <option key={namespace}>{namespace}</option>
      ))}
    </select>
  );
}

export function Search({ label, placeholder }: { label: string; placeholder: string }): VNode {
  function search(q: string): void {
    // A colleague's link may name another port.
    const pasted = /^https?:\/\/[^#]+(#.*job=.*)$/.exec(q.trim())?.[1];
    // Back stops once at the list without the search, and not at each letter.
    go(pasted ?? linkTo({ q, page: undefined, after: undefined }), {
      replace: !pasted && !!currentRoute().q && q !== "",
    });
  }
  function leave(event: KeyboardEvent): void {
    if (event.key !== "Escape") return;
    event.preventDefault();
    if (currentRoute().q) search("");
    (event.target as HTMLElement).blur();
  }
  return (
    <input
      id="search"
      type="search"
      autocomplete="off"
      aria-label={label}
      placeholder={placeholder}
      value={currentRoute().q ?? ""}
      onInput={({ currentTarget }) => search(currentTarget.value)}
      onKeyDown={leave}
    />
  );
}

export function Pages({ page, hasMore, text }: { page: number; hasMore: boolean; text: string }): VNode | null {
  if (page === 1 && !hasMore) return null;
  return (
    <nav class="buttons" aria-label="Pages">
      <span class="muted">{text}</span>
      {page > 1 && <a href={linkTo({ page: String(page - 1) })}>Previous</a>}
      {hasMore && <a href={linkTo({ page: String(page + 1) })}>Next</a>}
    </nav>
  );
}

/** `field` is the one in the address that says after which run a page begins. Back gives the page before. */
export function RunPages({ field, next }: { field: "after" | "older"; next: string | undefined }): VNode {
  return (
    <nav class="buttons" aria-label="Pages">
      {currentRoute()[field] && <a href={linkTo({ [field]: undefined })}>First page</a>}
      {next && <a href={linkTo({ [field]: next })}>Next</a>}
    </nav>
  );
}
