import { currentRoute, go, jobLink } from "./route.js";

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

  if (target.id === "search" && (key === "ArrowDown" || key === "Enter")) move(1);
  else if (target.matches("input, select")) return;
  else if (key === "j" || (inRow && key === "ArrowDown")) move(1);
  else if (key === "k" || (inRow && key === "ArrowUp")) move(-1);
  else if (key === "/") document.querySelector<HTMLElement>("#search")?.focus();
  else if (key === "Escape" && currentRoute().job) go(jobLink(undefined));
  else return;
  event.preventDefault();
}

function move(step: number): void {
  const links = [...document.querySelectorAll<HTMLElement>("[data-row]")];
  const at = links.findIndex((link) => link.closest("tr")?.contains(document.activeElement));
  links[Math.max(0, at + step)]?.focus();
}
