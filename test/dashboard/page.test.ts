import { expect, it } from "vitest";
import { submit } from "../../src/sdk/client/submit.js";
import { MINUTE } from "../../src/time/duration.js";
import { memoryEngine } from "../unit/client/engine.js";
import { startDev } from "../unit/dev/running-dev.js";
import { jobYaml } from "../unit/manifests/app-folder.js";
import { eventually, useBrowser } from "./browser.js";
import { serve } from "./serve.js";

const open = useBrowser();
const ONCE = { retry: { maxAttempts: 1 } };

/** Jobs that have had 90 minutes on a virtual clock, and now run on the real one. */
async function shop(jobs, options?) {
  const upstream = { isDown: true };
  const engine = memoryEngine(
    {
      ok: ({ log }) => log.info("all good"),
      slow: ({ signal }) => engine.nap(30 * MINUTE, signal),
      async rates({ log, args: { message = "rates API responded 503" } }) {
        log.info({ message }, "fetching rates");
        await engine.nap(upstream.isDown ? 250 : 0);
        if (upstream.isDown) throw new Error(message);
      },
    },
    Date.now() - 90 * MINUTE,
  );
  for (const [name, [handler, spec]] of Object.entries(jobs)) engine.create(name, handler, spec);
  await engine.start();
  await engine.advance(89 * MINUTE);
  await engine.stop();
  const { url } = await serve(engine);
  const page = await open(url, options);
  await page.getByRole("heading").waitFor();
  const trigger = (name) => submit({ jobs: engine.jobs, clock: engine.clock }, name, { action: "Trigger" });
  return { engine, page, upstream, url, trigger };
}

const names = (page) => page.locator("tbody [data-row]").allTextContents();
const focused = (page) => page.evaluate(() => document.activeElement.ariaLabel ?? document.activeElement.textContent);
const button = (page, name) => page.getByRole("button", { name });

it("puts a failing job first, explains it, and repairs it with one click", async () => {
  const { engine, page, upstream } = await shop({
    backup: ["ok", { cron: "0 2 * * MON-FRI", timezone: "Europe/London" }],
    rates: ["rates", { interval: "1h" }],
  });
  expect(await names(page)).toEqual(["rates", "backup"]);
  expect(await page.title()).toBe("(1) shop · scheduledjobs");
  expect(page.url()).not.toContain("token");
  await page.getByText("At 02:00, Monday through Friday (Europe/London)").waitFor();
  await page.getByRole("link", { name: "3h" }).click();
  await page.getByRole("img", { name: "1 past run, 1 failed; 3 coming" }).waitFor();

  await page.getByRole("link", { name: "rates", exact: true }).click();
  const panel = page.getByRole("region", { name: "Selected run" });
  await panel.getByText("started, attempt 3").waitFor();
  expect(await panel.innerText()).toMatch(/250ms[^]*3 of 3[^]*rates API responded 503[^]*console\.log is not shown/);

  const failed = engine.status("rates").lastRun;
  upstream.isDown = false;
  await button(page, "Replay").dblclick();
  await panel.getByText(/succeeded in/).waitFor();
  expect(engine.status("rates")).toMatchObject({ lastRun: { retryOf: failed.id }, history: [failed], requests: [{}] });
  await panel.getByRole("link", { name: failed.id }).click();
  await panel.getByText("Replayed as").waitFor();
});

it("triggers, cancels after asking, suspends and resumes", async () => {
  const { engine, page } = await shop({ export: ["slow"] });
  await button(page, "Run now").click();
  await page.getByText("A run of export has started.").waitFor();
  await page.getByRole("link", { name: "export", exact: true }).click();

  const backfill = { action: "Backfill", from: "2020-01-01T00:00:00Z", to: "2020-12-30T23:59:59Z" };
  await submit({ jobs: engine.jobs, clock: engine.clock }, "export", backfill);
  await page.getByText("Backfill: 0 of 1 run done").waitFor();

  await button(page, "Cancel: export").click();
  await page.keyboard.press("Escape");
  await button(page, "Suspend").click();
  await button(page, "Resume").waitFor();
  expect(engine.store.get("export")).toMatchObject({
    spec: { suspend: true },
    status: { lastRun: { status: "Running" } },
  });

  await button(page, "Cancel: export").click();
  await button(page, "Cancel the run").click();
  await eventually(() => expect(engine.status("export").lastRun.status).toBe("Cancelled"));
  await button(page, "Resume").click();
  await eventually(() => expect(engine.store.get("export").spec.suspend).toBe(false));

  engine.store.delete("export");
  await page.getByText(/There is no job "export"/).waitFor();
});

it("works by keyboard, and keeps the focus while rows change and move", async () => {
  const { engine, page, trigger } = await shop({ alpha: ["ok"], beta: ["ok"], gamma: ["rates", ONCE] });
  for (const key of ["j", "j", "ArrowDown", "Tab"]) await page.keyboard.press(key);
  expect(await focused(page)).toBe("Run now: gamma");
  await page.keyboard.press("Enter");
  await eventually(async () => expect(await names(page)).toEqual(["gamma", "alpha", "beta"]));
  expect(await focused(page)).toBe("Replay: gamma");

  await page.keyboard.press("/");
  await page.keyboard.type("b");
  await trigger("beta");
  await page.getByText(/^ran /).and(page.locator("[data-key=beta] *")).waitFor();
  await page.keyboard.type("eta");
  await eventually(async () => expect(await names(page)).toEqual(["beta"]));
  await page.keyboard.press("Enter");
  await page.keyboard.press("Enter");
  await page.getByText(engine.status("beta").lastRun.id).waitFor();
  await page.keyboard.press("Escape");
  await eventually(async () => expect(await page.getByRole("searchbox").inputValue()).toBe("beta"));
  expect(await focused(page)).toBe("beta");
});

it("keeps the whole search when a job is opened before the server has answered it", async () => {
  const { page } = await shop({ alpha: ["ok"], beta: ["ok"] });
  await page.keyboard.press("/");
  await page.keyboard.type("be");
  await eventually(async () => expect(await names(page)).toEqual(["beta"]));

  let answer;
  const held = new Promise((resolve) => (answer = resolve));
  await page.route(/q=bet/, (route) => held.then(() => route.continue()));
  await page.keyboard.type("ta");
  await page.keyboard.press("Enter");
  await page.keyboard.press("Enter");
  answer();
  await page.getByRole("heading", { name: "beta" }).waitFor();
  await page.keyboard.press("Escape");
  expect(await page.getByRole("searchbox").inputValue()).toBe("beta");
});

it("does not move another job's button under the pointer", async () => {
  const { page, trigger } = await shop({ alpha: ["ok"], omega: ["rates", ONCE] });
  await button(page, "Run now: alpha").hover();
  await trigger("omega");
  await button(page, "Replay: omega").waitFor();
  expect(await names(page)).toEqual(["alpha", "omega"]);
  await page.getByRole("heading").hover();
  await eventually(async () => expect(await names(page)).toEqual(["omega", "alpha"]));
});

it("shows markup in errors, logs and the address as text, and within a phone's width", async () => {
  const message = `<img src=x onerror="document.title='owned'"><b>${"w".repeat(300)}</b>`;
  const viewport = { width: 390, height: 800 };
  const { page, url } = await shop(
    { ["n".repeat(253)]: ["rates", { interval: "1h", args: { message } }] },
    { viewport },
  );
  async function expectPlain() {
    expect(await page.locator("main img, main b").count()).toBe(0);
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(viewport.width);
  }
  await page.getByText(message).waitFor();
  await expectPlain();
  await page.locator("[data-row]").click();
  await page.getByRole("region", { name: "Log" }).getByText(message).first().waitFor();
  await expectPlain();
  await page.goto(`${url}&job=${encodeURIComponent("<b>x</b>")}`);
  await page.getByText(/There is no job/).waitFor();
  await expectPlain();
});

it("follows the system's light or dark", async () => {
  const { page } = await shop({ alpha: ["ok"] });
  const brightness = async (colorScheme, property) => {
    await page.emulateMedia({ colorScheme });
    return page.evaluate((name) => Number(getComputedStyle(document.body)[name].match(/\d+/)[0]), property);
  };
  expect((await brightness("light", "backgroundColor")) - (await brightness("light", "color"))).toBeGreaterThan(200);
  expect((await brightness("dark", "color")) - (await brightness("dark", "backgroundColor"))).toBeGreaterThan(200);
});

it("shows 2,000 jobs a page at a time, the one that fails first, and finds any of them", async () => {
  const tenants = Array.from({ length: 1999 }, (_, at) => [`tenant-${String(at).padStart(4, "0")}`, ["ok"]]);
  const { page } = await shop({ ...Object.fromEntries(tenants), zebra: ["rates", { interval: "1h" }] });
  expect(await page.getByRole("heading").textContent()).toBe("1 of 2,000 jobs needs attention");
  const first = await names(page);
  expect([first.length, first[0], first.at(-1)]).toEqual([50, "zebra", "tenant-0048"]);
  await page.getByRole("link", { name: "Next" }).click();
  await eventually(async () => expect((await names(page))[0]).toBe("tenant-0049"));
  await page.getByRole("searchbox").fill("1998");
  await eventually(async () => expect(await names(page)).toEqual(["tenant-1998"]));
});

it("shows nothing without the link's token, and picks up by itself after a dropped connection", async () => {
  const { page, url } = await shop({ alpha: ["ok"] });
  const stranger = await open(new URL(url).origin);
  await stranger.getByText(/Open the link that the command printed/).waitFor();
  expect(await stranger.locator("body").innerText()).not.toMatch(/alpha|shop/);

  await page.context().setOffline(true);
  await page.getByText("Disconnected").waitFor();
  expect(await names(page)).toEqual(["alpha"]);
  await page.context().setOffline(false);
  await page.getByText("Live").waitFor();
});

it("stays open under dev through a broken save and its fix", async () => {
  const saying = (word) => `export const run = ({ log }) => log.info("${word}");`;
  const dev = startDev({ "jobs.js": saying("before"), "jobs.yaml": jobYaml("greet", "interval: 365d") }, ["jobs.yaml"]);
  await dev.prints(/Type a job's name/);
  const page = await open(`${await dev.url()}&job=greet`);
  await button(page, "Run now").click();
  await page.getByText("before", { exact: true }).waitFor();

  dev.write("jobs.js", "export {{{");
  await page
    .getByRole("alert")
    .getByText(/SyntaxError/)
    .waitFor();
  dev.write("jobs.js", saying("after"));
  await page.getByText("Healthy").waitFor();
  await button(page, "Run now").click();
  await page.getByText("after", { exact: true }).waitFor();
  expect(await page.locator(".runs tbody tr").count()).toBe(2);
});
