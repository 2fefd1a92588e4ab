import { h, type Child } from "./dom.mjs";
import { currentRoute, jobLink } from "./route.mjs";

export function shortcuts(onJobPage: boolean): Child {
  const key = (name: string): Element => h("kbd", {}, name);
  const first = onJobPage ? [key("Esc"), " all jobs · "] : [key("/"), " search · "];
  return [first, key("j"), " ", key("k"), " move · ", key("Enter"), " open"];
}

export function handleKeys(): void {
  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
    const target = event.target as Element;
    const isTyping = target instanceof HTMLInputElement;
    const inRow = target.closest("tbody tr") !== null;
    const { key } = event;

    if (isTyping ? key === "ArrowDown" || key === "Enter" : key === "j" || (inRow && key === "ArrowDown")) move(1);
    else if (isTyping) return;
    else if (key === "k" || (inRow && key === "ArrowUp")) move(-1);
    else if (key === "/") document.querySelector<HTMLElement>("#search")?.focus();
    else if (key === "Escape" && currentRoute().job) location.hash = jobLink(undefined);
    else return;
    event.preventDefault();
  });
}

function move(step: number): void {
  const links = [...document.querySelectorAll<HTMLElement>("[data-row]")];
  const at = links.findIndex((link) => link.closest("tr")?.contains(document.activeElement));
  links[Math.max(0, at + step)]?.focus();
}
