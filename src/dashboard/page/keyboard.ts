import { useLayoutEffect, useRef } from "preact/hooks";
import { currentRoute, go, jobLink } from "./route.js";

/** Pressed in the search while the rows were still those of an earlier one. */
let keysHeld: string[] = [];

export function handleKey(event: KeyboardEvent): void {
  if (
    event.defaultPrevented ||
    event.ctrlKey ||
    event.metaKey ||
    event.altKey ||
    document.querySelector("dialog[open]")
  )
    return;
  const { key } = event;
  const target = event.target as HTMLElement;
  const inRow = target.closest("tbody tr") !== null;

  const isToRows = target.id === "search" && (key === "ArrowDown" || key === "Enter");
  if (!isToRows) keysHeld = [];

  if (isToRows && document.querySelector("[aria-busy=true]")) keysHeld.push(key);
  else if (isToRows) move(1);
  else if (target.matches("input, select")) return;
  else if (key === "j" || (inRow && key === "ArrowDown")) move(1);
  else if (key === "k" || (inRow && key === "ArrowUp")) move(-1);
  else if (key === "/") document.querySelector<HTMLElement>("#search")?.focus();
  else if (key === "Escape" && currentRoute().job) go(jobLink(undefined));
  else return;
  event.preventDefault();
}

/** Call once the rows are those that were asked for. */
export function releaseKeys(): void {
  for (const [index, key] of keysHeld.splice(0).entries()) {
    if (index === 0 || key === "ArrowDown") move(1);
    else if (document.activeElement?.matches("[data-row]")) (document.activeElement as HTMLElement).click();
  }
}

function move(step: number): void {
  const links = [...document.querySelectorAll<HTMLElement>("[data-row]")];
  const at = links.findIndex((link) => link.closest("tr")?.contains(document.activeElement));
  links[Math.max(0, at + step)]?.focus();
}

/** The link that turned the page is at its foot, and the new page opens at its top. `page` is undefined until one is drawn. */
export function useFocusOnNewPage(page: unknown): void {
  const before = useRef(page);
  useLayoutEffect(() => {
    if (page === undefined) return;
    const hasTurned = before.current !== undefined && before.current !== page;
    before.current = page;
    if (hasTurned && !document.activeElement?.matches("input, select"))
      document.querySelector<HTMLElement>("[data-row]")?.focus({ preventScroll: true });
  }, [page]);
}
