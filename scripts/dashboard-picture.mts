// Makes docs/dashboard.png: a day of a made-up shop, on the real engine with default settings. Build first.
import { chromium } from "playwright-core";
import { serveDashboard } from "../dist/dashboard/server.js";
import { systemClock } from "../src/lib/system-clock.js";
import { SET_LABEL } from "../src/api/names.js";
import { findChromium } from "../test/dashboard/chromium.js";
import { memoryEngine } from "../test/unit/client/engine.js";

const HOUR = 3_600_000;
const began = Date.now();
const engine = memoryEngine(
  {
    work: ({ args }) => engine.nap(args.ms ?? 800),
    async refreshRates({ scheduledAt, log }) {
      log.info({ base: "EUR" }, "fetching rates");
      await engine.nap(300);
      if (scheduledAt > began - HOUR) throw new Error("rates API responded 503");
    },
    invoice: ({ progress, signal }) => (
      progress("invoicing customers", { done: 184, total: 300 }),
      engine.nap(HOUR, signal)
    ),
  },
  began - 26 * HOUR,
);
engine.create("refresh-rates", "refreshRates", { cron: "*/30 * * * *" });
engine.create("daily-metrics-snapshot", "work", { cron: "0 2 * * *", timezone: "America/New_York" });
engine.create("invoicing", "invoice", { interval: undefined, manual: true });
engine.create("purge-media", "work", { cron: "15 */2 * * *", args: { ms: 400_000 } });
engine.create("reindex-search", "work", { interval: "45m", args: { ms: 200_000 } });
engine.create("sync-crm", "work", { cron: "0 * * * *", catchUp: "All" });
engine.create("sync-orders", "work", { interval: "20m" });
const zones = Intl.supportedValuesOf("timeZone");
for (let tenant = 0; tenant < 240; tenant++) {
  engine.create(
    `digest-${tenant}`,
    "work",
    { cron: "0 8 * * *", timezone: zones[tenant] },
    { labels: { [SET_LABEL]: "digests" } },
  );
}
await engine.start();
await engine.advance(20 * HOUR);
engine.store.patch("sync-crm", { spec: { suspend: true } });
await engine.advance(4 * HOUR);
engine.store.patch("sync-crm", { spec: { suspend: false } });
await engine.advance(2 * HOUR);
await engine.stop();
await engine.start(systemClock());
engine.store.patch("invoicing", { annotations: { "scheduledjobs.dev/request": "now" } });

const place = { name: "shop", detail: "production" };
const { url } = await serveDashboard({ jobs: engine.jobs, readLog: engine.logs.read, place }, { port: 0 });
const browser = await chromium.launch({ executablePath: findChromium() });
const page = await browser.newPage({
  viewport: { width: 1280, height: 600 },
  deviceScaleFactor: 1.5,
  locale: "en-US",
  timezoneId: "UTC",
});
await page.goto(url);
await page.getByRole("progressbar").waitFor();
await page.screenshot({ path: "docs/dashboard.png", fullPage: true });
await browser.close();
process.exit();
