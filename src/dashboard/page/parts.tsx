// What several pages share. Users' text only ever becomes a text node or an attribute's value.
import type { ComponentChildren, VNode } from "preact";
import type { HealthState, JobRow, Run } from "../views.js";
import { moment, relative, requester } from "./format.js";
import { currentRoute, go, linkTo } from "./route.js";

export type Tone = "good" | "bad" | "warn" | "active" | "quiet";

export const HEALTH: Record<HealthState, { label: string; tone: Tone }> = {
  failing: { label: "Failing", tone: "bad" },
  "not-ready": { label: "Not ready", tone: "bad" },
  overdue: { label: "Overdue", tone: "warn" },
  retrying: { label: "Retrying", tone: "warn" },
  missed: { label: "Missed", tone: "warn" },
  unseen: { label: "Not seen", tone: "warn" },
  waiting: { label: "Waiting", tone: "active" },
  suspended: { label: "Suspended", tone: "quiet" },
  completed: { label: "Completed", tone: "quiet" },
  healthy: { label: "Healthy", tone: "good" },
  cancelled: { label: "Cancelled", tone: "quiet" },
  skipped: { label: "Skipped", tone: "quiet" },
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

export function HealthPill({ job: { health, lastRun, problem } }: { job: JobRow }): VNode {
  return !problem && lastRun && !lastRun.finishedAt ? <RunPill run={lastRun} /> : <Pill {...HEALTH[health]} />;
}

export function RunPill({ run: { status, count = 1, repairedBy } }: { run: Run }): VNode {
  if (repairedBy) return <Pill label="Repaired" tone="quiet" />;
  return <Pill label={count > 1 ? `${status} ×${count.toLocaleString()}` : status} tone={RUN_TONES[status]} />;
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
      onChange={({ currentTarget }) => go(linkTo({ ns: currentTarget.value, page: undefined }))}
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
    go(pasted ?? linkTo({ q, page: undefined }), { replace: !pasted && !!currentRoute().q && q !== "" });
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

/** `field` is the one in the address that holds the page's number. */
export function Pages(props: { field: "page" | "older"; page: number; hasMore: boolean; text?: string }): VNode | null {
  const { field, page, hasMore, text = `Page ${page}` } = props;
  if (page === 1 && !hasMore) return null;
  return (
    <nav class="buttons" aria-label="Pages">
      <span class="muted">{text}</span>
      {page > 1 && <a href={linkTo({ [field]: String(page - 1) })}>Previous</a>}
      {hasMore && <a href={linkTo({ [field]: String(page + 1) })}>Next</a>}
    </nav>
  );
}
