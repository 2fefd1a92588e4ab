// Everything about what is shown is in the address, so that Back, reload, bookmarks and links to a colleague work.
import { useLayoutEffect, useReducer, useRef } from "preact/hooks";

/** A list of jobs, or with `view` of runs. With `job`, that job's page is open on top of it. */
type ListField = "view" | "q" | "show" | "ns" | "set" | "page" | "after" | "reach" | "since" | "until" | "zone";
type JobField = "job" | "run" | "attempt" | "from" | "to" | "status" | "older" | "before" | "month";
type Field = ListField | JobField;
export type Route = Partial<Record<Field, string>>;

export function currentRoute(): Route {
  return routeOf(location.hash.slice(1));
}

export function routeOf(query: string): Route {
  return Object.fromEntries(new URLSearchParams(query));
}

export function queryOf(fields: Record<string, string | undefined>): string {
  const given = Object.entries(fields).filter((pair): pair is [string, string] => !!pair[1]);
  return new URLSearchParams(given).toString().replaceAll("%2F", "/");
}

/** The address of this view with some fields changed. */
export function linkTo(change: Route): string {
  return `#${queryOf({ ...currentRoute(), ...change })}`;
}

export function jobLink(job: string | undefined, run?: string): string {
  const period = {
    from: undefined,
    to: undefined,
    status: undefined,
    older: undefined,
    before: undefined,
    month: undefined,
  };
  return linkTo({ job, run, attempt: undefined, ...(job !== currentRoute().job && period) });
}

/** The address of a job's page with these days chosen, or with none. */
export function daysLink(choice: Route): string {
  const days = { from: undefined, to: undefined, month: undefined };
  return linkTo({ ...days, older: undefined, run: undefined, attempt: undefined, ...choice });
}

/** With `replace`, Back does not stop at the address that is left. */
export function go(link: string, { replace = false } = {}): void {
  if (replace) history.replaceState(history.state, "", link);
  else history.pushState(null, "", link);
  dispatchEvent(new PopStateEvent("popstate"));
}

export function useRoute(): Route {
  const [, changed] = useReducer<number, Event>((count) => count + 1, 0);
  useLayoutEffect(() => {
    addEventListener("popstate", changed);
    return () => removeEventListener("popstate", changed);
  }, []);
  return currentRoute();
}

/** To leave a job by Esc or its link makes a new entry in the history, which has no position of its own. */
let listLeft = { link: "", scrollY: 0 };

/**
 * The browser would put the scroll position back before there is anything to scroll. `shown` names what has been drawn,
 * and `isCurrent` says whether that is what the address asks for.
 */
export function useScrollMemory(shown: string | undefined, isCurrent: boolean): void {
  const drawnFor = useRef<string | undefined>(undefined);

  useLayoutEffect(() => {
    drawnFor.current = isCurrent ? location.hash : undefined;
  });
  useLayoutEffect(() => {
    history.scrollRestoration = "manual";
    // A scroll can end after the address has changed, and its position belongs to the page that was left.
    const remember = (): void => {
      if (drawnFor.current !== location.hash) return;
      history.replaceState({ scrollY }, "");
      if (!currentRoute().job) listLeft = { link: linkTo({}), scrollY };
    };
    const listening = new AbortController();
    for (const event of ["scrollend", "click", "beforeunload"])
      addEventListener(event, remember, { capture: true, signal: listening.signal });
    return () => listening.abort();
  }, []);
  useLayoutEffect(() => {
    const left = listLeft.link === linkTo({}) ? listLeft : undefined;
    if (shown) scrollTo(0, ((history.state as { scrollY: number } | null) ?? left)?.scrollY ?? 0);
  }, [shown]);
}
