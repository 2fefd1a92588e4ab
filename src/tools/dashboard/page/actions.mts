import type { ActionResult } from "../views.js";
import { call } from "./api.mjs";
import { h } from "./dom.mjs";
import { acting } from "./parts.mjs";
import { currentRoute, jobLink } from "./route.mjs";

const TOAST_MS = { good: 5000, bad: 20_000 };

export function handleButtons(refresh: () => Promise<void>): void {
  document.addEventListener("click", (event) => {
    const button = (event.target as Element).closest<HTMLElement>("[data-action]:not([aria-disabled])");
    // By the second click of a double click, the button may already mean something else.
    if (button && event.detail < 2) void perform({ ...button.dataset }, refresh);
  });
}

async function perform({ action = "", job = "", run }: DOMStringMap, refresh: () => Promise<void>): Promise<void> {
  if (acting.has(job)) return;
  const choice = action === "cancel" ? await confirmCancel(job) : {};
  if (!choice) return;
  acting.add(job);
  void refresh();
  try {
    const { message, runId } = await call<ActionResult>("POST", [job, action], { run, ...choice });
    toast(message, "good");
    if (runId && currentRoute().job === job) location.hash = jobLink(job, runId);
  } catch (error) {
    toast((error as Error).message, "bad");
  }
  acting.delete(job);
  await refresh();
}

function confirmCancel(job: string): Promise<{ force?: string } | undefined> {
  const dialog = document.querySelector("dialog")!;
  const force = dialog.querySelector("input")!;
  dialog.querySelector("h2")!.textContent = `Cancel the run of ${job}?`;
  force.checked = false;
  dialog.returnValue = "";
  dialog.onclick = ({ target }) => target instanceof HTMLButtonElement && dialog.close(target.value);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === "cancel" ? { force: force.checked ? "yes" : "" } : undefined);
  });
}

function toast(message: string, tone: keyof typeof TOAST_MS): void {
  const element = h("p", { class: `banner ${tone}` }, message);
  document.querySelector("#toasts")?.append(element);
  setTimeout(() => element.remove(), TOAST_MS[tone]);
}
