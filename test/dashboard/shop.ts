import { submit } from "../../src/client/submit.js";
import { memoryEngine } from "../unit/client/engine.js";
import { serve } from "./serve.js";

export const MINUTE = 60_000;
export const ONCE = { retry: { maxAttempts: 1 } };

/** Jobs that have had some minutes on a virtual clock, and now run on the real one. Each is a handler, a spec and metadata. */
export async function openShop(open, jobs, { source = undefined, minutes = 90, ...browser } = {}) {
  const upstream = { isDown: true };
  const engine = memoryEngine(
    {
      ok: ({ log }) => log.info("all good"),
      slow: ({ signal }) => engine.nap(30 * MINUTE, signal),
      async invoice({ progress, signal, args }) {
        progress("invoiced Acme", { done: 120, total: 300 });
        while (upstream.isDown) await engine.nap(100, signal);
        progress(`invoiced ${args.customer}`);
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
  return { engine, page, upstream, url, ask, trigger: (name) => ask(name, { action: "Trigger" }) };
}

export const names = (page) => page.locator("tbody [data-row]").allTextContents();
export const focused = (page) =>
  page.evaluate(() => document.activeElement.ariaLabel ?? document.activeElement.textContent);
export const button = (page, name) => page.getByRole("button", { name });
export const panel = (page) => page.getByRole("region", { name: "Selected run" });
export const openJob = (page, name) => page.getByRole("link", { name, exact: true }).click();
