// Everything about what is shown is in the address, so that Back, reload, bookmarks and links to a colleague work.
import { useLayoutEffect, useReducer, useRef } from "preact/hooks";

type Field = "job" | "run" | "from" | "to" | "q" | "show" | "ns" | "set" | "page" | "reach";
export type Route = Partial<Record<Field, string>>;

export function currentRoute(): Route {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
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
  return linkTo({ job, run, ...(job !== currentRoute().job && { from: undefined, to: undefined }) });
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
      if (drawnFor.current === location.hash) history.replaceState({ scrollY }, "");
    };
    for (const event of ["scrollend", "click", "beforeunload"]) addEventListener(event, remember, { capture: true });
  }, []);
  useLayoutEffect(() => {
    if (shown) scrollTo(0, (history.state as { scrollY: number } | null)?.scrollY ?? 0);
  }, [shown]);
}
