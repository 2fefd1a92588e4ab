// Each view of the dashboard in a real browser, from asking for it until it is drawn.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";
import { findChromium } from "../../../test/dashboard/chromium.js";
import type { Bench } from "../bench.js";
import { CLI } from "./app.js";
import type { Time } from "./timings.js";

const PATIENCE_MS = 120_000;

export async function timePage({ namespace, kubeconfig }: Bench, time: Time): Promise<void> {
  const browser = await chromium.launch({ executablePath: findChromium(), args: ["--disable-gpu", "--disable-quic"] });
  const page = await browser.newPage();
  const flags = ["--port", "0", "-n", namespace, "--kubeconfig", kubeconfig];
  const server = spawn(process.execPath, [CLI, "dashboard", ...flags], { stdio: ["ignore", "pipe", "inherit"] });
  process.on("exit", () => server.kill());
  // Playwright's own waiting looks ever less often, which would be timed too.
  const untilDrawn = (selector: string) =>
    page.waitForFunction((each) => document.querySelector(each), selector, { timeout: PATIENCE_MS });
  let origin = "";

  async function start(): Promise<void> {
    const [line] = await once(createInterface({ input: server.stdout }), "line", {
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    const url = /http:\S+/.exec(line)![0];
    origin = new URL(url).origin;
    await page.goto(url);
    await untilDrawn("[data-row]");
  }
  await time("dashboard, until its first page is drawn", start, { samples: 1 });

  const job = `${namespace}/digest-3`;
  const views = [
    ["the jobs", "", "[data-row]"],
    ["a search", "q=retrying", `[data-row="${namespace}/retrying"]`],
    ["a job", `job=${job}`, '[aria-label="History"] [data-row]'],
    ["the runs", "view=runs", "[aria-busy=false] [data-row]"],
  ];
  for (const [view, route, selector] of views) {
    const load = () => page.goto(`${origin}/#${route}`).then(() => untilDrawn(selector!));
    await time(`page: ${view}`, load, { prepare: () => page.goto("about:blank") });
  }
  await browser.close();
  server.kill();
}
