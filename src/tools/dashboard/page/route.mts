// Everything about what is shown is in the address, so that Back, reload and bookmarks work.

type Field = "job" | "run" | "q" | "show" | "page" | "reach";
export type Route = Partial<Record<Field, string>>;

export function currentRoute(): Route {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

export function queryOf(fields: Record<string, string | undefined>): string {
  return new URLSearchParams(Object.entries(fields).filter((pair): pair is [string, string] => !!pair[1])).toString();
}

/** The address of this view with some fields changed. */
export function linkTo(change: Route): string {
  return `#${queryOf({ ...currentRoute(), ...change })}`;
}

export function jobLink(job: string | undefined, run?: string): string {
  return linkTo({ job, run });
}
