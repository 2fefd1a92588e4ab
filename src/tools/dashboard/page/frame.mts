import type { Frame } from "../views.js";
import { h, type Child } from "./dom.mjs";
import { ZONE } from "./format.mjs";
import { shortcuts } from "./keyboard.mjs";
import { pill } from "./parts.mjs";

/** What is around each page. `failure` is why the page's own data could not be had. */
export function framed(
  content: Child,
  { frame, failure, onJobPage }: { frame?: Frame; failure?: { message: string; status: number }; onJobPage: boolean },
): Child {
  const isConnected = failure?.status !== 0 && failure?.status !== 401;
  const warnings = failure ? [failure.message] : (frame?.warnings ?? []);
  return [
    h(
      "header",
      { class: "top" },
      h(
        "div",
        {},
        h("a", { class: "brand", href: "#" }, h("img", { src: "icon.svg", alt: "", width: 24 }), "scheduledjobs"),
        frame && [h("span", { class: "place" }, frame.place.name), h("span", { class: "muted" }, frame.place.detail)],
        isConnected ? warnings.length === 0 && pill("Live", "good") : pill("Disconnected", "bad"),
      ),
    ),
    h(
      "main",
      {},
      warnings.map((text) => h("p", { class: "banner warn", role: "alert", "data-key": "warning" }, text)),
      content,
    ),
    content &&
      h(
        "footer",
        {},
        h("span", {}, shortcuts(onJobPage)),
        h("span", {}, `Past runs go back as far as historyLimit · Times are in ${ZONE}`),
      ),
  ];
}
