import { submit } from "../../src/client/submit.js";
import { memoryEngine } from "../unit/client/engine.js";
import { serve } from "./serve.js";

export const MINUTE = 60_000;
export const ONCE = { retry: { maxAttempts: 1 } };

/** Twelve hours from now, so that no occurrence falls in a test, whatever the time of day. */
const lastNight = new Date(Date.now() - 12 * 60 * MINUTE);
export const NIGHTLY = {
  cron: `${lastNight.getUTCMinutes()} ${lastNight.getUTCHours()} * * *`,
  catchUp: "All",
  ...ONCE,
};
/** The date of an occurrence of `NIGHTLY`. The latest is 0. */
export const night = (ago) => new Date(lastNight.getTime() - ago * 1440 * MINUTE).toISOString().slice(0, 10);
/** The options of a shop in which `NIGHTLY` has had so many occurrences. */
export const nights = (count) => ({ minutes: count * 1440 });

/** Jobs that have had some minutes on a virtual clock, and now run on the real one. Each is a handler, a spec and metadata. */
export async function openShop(open, jobs, { source = undefined, minutes = 90, ...browser } = {}) {
  const upstream = { isDown: true };
  const done = [];
  const engine = memoryEngine(
    {
      ok: ({ log }) => log.info("all good"),
      slow: ({ signal }) => engine.nap(30 * MINUTE, signal),
      async invoice({ progress, signal, args }) {
        progress("invoiced Acme", { done: 120, total: 300 });
        while (upstream.isDown) await engine.nap(100, signal);
        progress(`invoiced ${args.customer}`);
      },
      daily({ date, skip, args: { fails = [], declines = [] } }) {
        if (declines.includes(date)) return skip("holiday");
        if (upstream.isDown && fails.includes(date)) throw new Error(`no file for ${date}`);
        done.push(date);
      },
      defers: ({ defer }) => defer("10m"),
      async noisy({ log, resumeFrom = 0, checkpoint }) {
        if (!upstream.isDown) return;
        for (let line = 0; line < 1200; line++) log.info(`line ${line}`);
        await checkpoint(resumeFrom + 10);
        throw new Error(`stopped at ${resumeFrom + 10}`);
      },
      async rates({ log, args: { message = "rates API responded 503" } }) {
        log.info({ message }, "fetching rates");
        await engine.nap(upstream.isDown ? 250 : 0);
        if (upstream.isDown) throw new Error(message);
      },
    },
    Date.now() - minutes * MINUTE,
  );
  for (const [name, [handler, spec, metadata]] of Object.entries(jobs)) engine.create(name, handler, spec, metadata);
  await engine.start();
  await engine.advance((minutes - 1) * MINUTE);
  await engine.stop();

  const { url } = await serve(engine, source?.(engine));
  const page = await open(url, browser);
  await page.getByRole("heading").waitFor();
  const ask = (name, request) => submit({ jobs: engine.jobs, clock: engine.clock }, name, request);
  return { engine, page, upstream, done, url, ask, trigger: (name) => ask(name, { action: "Trigger" }) };
}

export const names = (page) => page.locator("tbody [data-row]").allTextContents();
export const focused = (page) =>
  page.evaluate(() => document.activeElement.ariaLabel ?? document.activeElement.textContent);
export const button = (page, name) => page.getByRole("button", { name });
export const panel = (page) => page.getByRole("region", { name: "Selected run" });
export const openJob = (page, name) =>
  page.getByRole("link", { name, exact: true }).and(page.locator(":not(.label)")).click();
export const owedCard = (page) => page.getByRole("region", { name: "What is owed" });

/** Presses a button, and gives what its question says once that has listed what it will do. */
export async function planOf(page, name) {
  await button(page, name).click();
  await page.locator("dialog :is(.steps, form > b)").first().waitFor();
  return page.getByRole("dialog").innerText();
}
