// What the page shows is true, or it says that it may not be.
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { expect, it, onTestFinished } from "vitest";
import { eventually, useBrowser } from "./browser.js";
import { serve } from "./serve.js";
import { button, names, ONCE, openJob, openShop, panel } from "./shop.js";

const open = useBrowser();
const shop = (jobs, options?) => openShop(open, jobs, options);

/** As an SSH tunnel: while it is paused, what is sent is lost. */
async function tunnelTo(url) {
  const { port, hash } = new URL(url);
  const sockets = [];
  let isPaused = false;
  const server = createServer((client) => {
    const upstream = connect(Number(port), "127.0.0.1");
    for (const [from, to] of [
      [client, upstream],
      [upstream, client],
    ]) {
      from.on("close", () => to.end());
      sockets.push(from.on("error", () => {}).on("data", (chunk) => isPaused || to.write(chunk)));
    }
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void (server.close(), sockets.forEach((socket) => socket.destroy())));
  return { url: `http://127.0.0.1:${server.address().port}/${hash}`, pause: (value) => (isPaused = value) };
}

it("frozen data is marked within 5 s, in sight and in the title, and recovers by itself", async () => {
  const { url } = await shop(Object.fromEntries(Array.from({ length: 40 }, (_, at) => [`job-${at}`, ["ok"]])));
  const tunnel = await tunnelTo(url);
  const page = await open(tunnel.url);
  await page.getByText("Live").waitFor();
  await page.mouse.wheel(0, 1500);
  await page.clock.install();
  await page.reload();
  await page.getByText("Live").waitFor();

  // On the page's own clock, so that a busy machine changes nothing.
  tunnel.pause(true);
  await page.clock.pauseAt((await page.evaluate(() => Date.now())) + 1000);
  await page.clock.runFor(4000);
  const mark = page.getByText(/^Stale since \d\d:\d\d:\d\d$/);
  await mark.waitFor();
  expect([await page.title(), (await mark.boundingBox()).y > 0, (await names(page)).length]).toEqual([
    expect.stringMatching(/^Stale since/),
    true,
    40,
  ]);
  expect(await page.getByText("Live").count()).toBe(0);

  tunnel.pause(false);
  await page.clock.resume();
  await page.getByText("Live").waitFor();
});

it("a run's link has no token, and opens that run in a colleague's own dashboard", async () => {
  const { engine, page } = await shop(
    { rates: ["rates", { ...ONCE, interval: "40m" }] },
    { permissions: ["clipboard-read", "clipboard-write"] },
  );
  await openJob(page, "rates");
  await eventually(() => expect(page.url()).toContain(`run=${engine.status("rates").lastRun.id}`));
  const { id } = engine.status("rates").history[0];
  await page.locator(`[data-row="${id}"]`).click();
  await panel(page).getByRole("heading", { name: id }).waitFor();
  await button(page, "Copy link").click();
  const link = new URL(await page.evaluate(() => navigator.clipboard.readText()));
  expect(link.hash).toBe(`#job=default/rates&run=${id}`);

  await engine.stop();
  const own = new URL((await serve(engine)).url);
  const colleague = await open(own.origin + link.hash);
  await colleague.getByText(/Open the link that the command printed/).waitFor();
  expect(await colleague.locator("body").innerText()).not.toMatch(/503|shop/);
  const tab = await colleague.context().newPage();
  await tab.goto(own.href);
  for (const each of [tab, colleague]) await panel(each).getByRole("heading", { name: id }).waitFor();

  await tab.goto(own.origin);
  await tab.getByRole("searchbox").fill(link.href);
  await panel(tab).getByRole("heading", { name: id }).waitFor();
  await tab.goto(`${own.origin}/#job=staging/rates`);
  await tab.getByText('This link is about the namespace "staging"').waitFor();
});

it("an old link in a second tab signs out only that tab", async () => {
  const { page, url, trigger } = await shop({ alpha: ["ok"] });
  const second = await page.context().newPage();
  await second.goto(`${new URL(url).origin}/#token=old`);
  await second.getByText(/Open the link that the command printed/).waitFor();
  await trigger("alpha");
  await page.getByText("Healthy").waitFor();

  const third = await page.context().newPage();
  await third.goto(new URL(url).origin);
  await third.getByText("Healthy").waitFor();
});

it("a failure stays repaired when its replay has left the history", async () => {
  const { engine, page, upstream, ask, trigger } = await shop({
    rates: ["rates", { ...ONCE, interval: "1h", historyLimit: { succeeded: 0 } }],
  });
  const failed = engine.status("rates").lastRun;
  upstream.isDown = false;
  await ask("rates", { action: "Replay", runId: failed.id });
  await trigger("rates");
  await eventually(() =>
    expect(engine.status("rates")).toMatchObject({ lastRun: { trigger: "Manual" }, history: [{ id: failed.id }] }),
  );

  await openJob(page, "rates");
  await page.locator(`[data-row="${failed.id}"]`).click();
  await panel(page).getByText("Repaired", { exact: true }).waitFor();
  await button(page, "Replay").click();
  await page.getByText("A later run has already done its work.").waitFor();
});

it("a run that ends and is forgotten unseen is not left Running, and a log that failed to load comes by itself", async () => {
  const { page, engine, ask, trigger } = await shop({ export: ["slow", { historyLimit: { failed: 0 } }] });
  await trigger("export");
  let failures = 0;
  await page.route(/\/log\?/, (route) => (failures++ < 2 ? route.abort() : route.continue()));
  await openJob(page, "export");
  await panel(page).getByText("The log cannot be read").waitFor();
  await panel(page).getByText("started (manual)").waitFor();
  expect(await panel(page).innerText()).not.toContain("cannot be read");

  await page.context().setOffline(true);
  await ask("export", { action: "Cancel", force: true });
  await trigger("export");
  await eventually(() => expect(engine.status("export").claims).toBe(2));
  await page.context().setOffline(false);
  await panel(page).getByText("This run has ended, and is no longer in the history.").waitFor();
});
