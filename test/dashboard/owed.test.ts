// What a job owes: its list, its calendar and its chain.
import { expect, it } from "vitest";
import { eventually, useBrowser } from "./browser.js";
import { button, night, NIGHTLY, nights, ONCE, openJob, openShop, owedCard, panel, planOf } from "./shop.js";

const open = useBrowser();
const shop = (jobs, options?) => openShop(open, jobs, options);
const failingOn = (...ago) => ["daily", { ...NIGHTLY, args: { fails: ago.map(night) } }];
const owedLine = (page, ago) =>
  owedCard(page).locator(".bar", { has: page.locator(`time[datetime^="${night(ago)}"]`) });
const owes = (page, count) =>
  owedCard(page)
    .getByRole("heading", { name: new RegExp(`^${count} `) })
    .waitFor();

/** The day's cell, after turning to its month. */
async function dayCell(page, ago) {
  await page.evaluate(
    (month) => {
      const route = new URLSearchParams(location.hash.slice(1));
      route.set("month", month);
      location.hash = route.toString();
    },
    night(ago).slice(0, 7),
  );
  const name = new Date(night(ago)).toLocaleDateString("en-GB", { day: "numeric", month: "short", timeZone: "UTC" });
  return page.getByRole("region", { name: "Calendar" }).getByRole("link", { name: new RegExp(`^${name}:`) });
}
const dayIs = (page, ago, state) =>
  eventually(async () => expect((await (await dayCell(page, ago)).getAttribute("title")).split(": ")[1]).toBe(state));
const choose = async (page, ago) => (await dayCell(page, ago)).click();

it("one of three failures in a row is dismissed alone, and another is run alone", async () => {
  const { page, upstream, done } = await shop({ export: failingOn(0, 1, 2) }, nights(3));
  await openJob(page, "export");
  await owes(page, 3);
  await button(owedLine(page, 1), "Dismiss").click();
  await button(page, "Let it go").click();
  await owes(page, 2);
  await page.getByRole("region", { name: "History" }).getByText("Dismissed", { exact: true }).waitFor();

  upstream.isDown = false;
  await button(owedLine(page, 2), "Run").dblclick();
  await owes(page, 1);
  expect([done, await owedLine(page, 0).count()]).toEqual([[night(2)], 1]);
});

it("the oldest of 25 failures can be reached, opened and run, although its record has gone", async () => {
  const all = Array.from({ length: 25 }, (_, ago) => ago);
  const { page, upstream, done } = await shop({ export: failingOn(...all) }, nights(25));
  await openJob(page, "export");
  for (const ago of [4, 9, 14, 19]) {
    await owedLine(page, ago).waitFor();
    await page.getByRole("link", { name: "Older" }).click();
  }
  await owedLine(page, 23).getByRole("link").click();
  await panel(page).getByText("It failed").waitFor();
  upstream.isDown = false;
  await button(panel(page), "Run").click();
  await owes(page, 24);
  expect([done, await page.getByRole("link", { name: "Older" }).count()]).toEqual([[night(23)], 0]);
});

it("each of seven separate failures is listed", async () => {
  const { page } = await shop({ export: failingOn(0, 2, 4, 6, 8, 10, 12) }, nights(13));
  await openJob(page, "export");
  for (const ago of [0, 2, 4, 6, 8]) await owedLine(page, ago).waitFor();
  await page.getByRole("link", { name: "Older" }).click();
  for (const ago of [10, 12]) await button(owedLine(page, ago), "Dismiss").waitFor();
});

it("Dismiss all lets go of only what its question showed", async () => {
  const { page, trigger, engine } = await shop({ rates: ["rates", { ...ONCE, interval: "1h", catchUp: "All" }] });
  await openJob(page, "rates");
  expect(await planOf(page, "Dismiss all")).toContain("rates: 1 run, for");
  await trigger("rates");
  await page.locator(".owed h2", { hasText: "2 unrepaired failures" }).waitFor();
  await button(page, "Let it go").click();
  await owes(page, 1);
  expect(engine.status("rates").unrepaired).toMatchObject([{ runId: engine.status("rates").lastRun.id }]);
});

it("the calendar has each day's state, and a range is caught up, a day dismissed and another backfilled", async () => {
  const args = { fails: [1, 2, 4].map(night), declines: [night(3)] };
  const { page, upstream, done } = await shop({ export: ["daily", { ...NIGHTLY, args }] }, nights(6));
  await openJob(page, "export");
  for (const [ago, state] of ["done", "failed, and owed", "failed, and owed", "declined"].entries())
    await dayIs(page, ago, state);
  await dayIs(page, -1, "coming");
  await dayIs(page, 8, "no record");

  upstream.isDown = false;
  done.length = 0;
  await choose(page, 4);
  await choose(page, 2);
  expect(await planOf(page, "Catch up: the chosen days")).toContain(`2 runs, from ${night(4)} to ${night(2)}`);
  await button(page, "Start the runs").click();
  await owes(page, 1);

  await choose(page, 1);
  expect(await planOf(page, "Dismiss: the chosen days")).toContain(`1 run, for ${night(1)}`);
  await button(page, "Let it go").click();
  await dayIs(page, 1, "dismissed");
  await page.getByText("Healthy").waitFor();

  await choose(page, 5);
  expect(await planOf(page, "Catch up: the chosen days")).toContain("There is nothing to do.");
  await page.keyboard.press("Escape");
  expect(await planOf(page, "Backfill")).toContain("export: 1 run");
  await button(page, "Start the runs").click();
  await eventually(() => expect(done).toEqual([4, 2, 5].map(night)));
});

it("a suspended job says what it owes, is Behind once resumed, and catches up from the list", async () => {
  const { page, done } = await shop({ export: ["daily", { ...NIGHTLY, suspend: true }] }, nights(3));
  await page.getByText("It owes 3 runs.").waitFor();
  await button(page, "Resume: export").click();
  await page.mouse.move(0, 0);
  await page.getByText("Behind", { exact: true }).waitFor();
  expect(await planOf(page, "Catch up: export")).toContain(`3 runs, from ${night(2)} to ${night(0)}`);
  await button(page, "Start the runs").click();
  await page.getByText("Healthy").waitFor();
  expect(done).toEqual([2, 1, 0].map(night));
});

it("a blocked job links to the job at fault, and its chain shows each step on that day", async () => {
  const below = (more) => ["ok", { interval: undefined, catchUp: "All", ...more }];
  const jobs = {
    orders: ["ok", NIGHTLY],
    payments: failingOn(1),
    report: below({ after: "orders", needs: ["payments"] }),
    mail: below({ after: "report" }),
  };
  const { page, upstream } = await shop(jobs, nights(3));
  const row = page.locator('tr:has([data-row="default/mail"])');
  expect(await row.innerText()).toMatch(/At fault: payments[^]*Blocked/);
  await row.getByRole("link", { name: "mail" }).click();

  const steps = (expected) =>
    eventually(async () =>
      expect((await page.locator(".chain li").allInnerTexts()).join(" > ").replace(/\s+/g, " ")).toMatch(expected),
    );
  await owedLine(page, 1).locator("time").click();
  await steps(/^orders Done payments Failed, and owed > report Blocked after orders and payments > mail Blocked/);
  expect(await button(owedLine(page, 1), "Run").getAttribute("aria-disabled")).toBe("true");
  expect(await planOf(page, "Catch up")).toMatch(
    /There is nothing to do[^]*1 run of mail, which will follow once payments/,
  );
  await page.keyboard.press("Escape");

  await owedLine(page, 1).getByRole("link", { name: "payments" }).click();
  await page.getByRole("heading", { name: "payments", exact: true }).waitFor();
  upstream.isDown = false;
  await button(owedLine(page, 1), "Run").click();
  await steps(/^payments Done > report Done .* > mail Done/);
});

it("a backfill of today ends with the last occurrence that its question counted", async () => {
  const { page, engine, url } = await shop({ sync: ["ok", { interval: "1h" }] });
  const today = new Date().toISOString().slice(0, 10);
  await page.goto(`${url}&job=sync&from=${night(1)}&to=${today}`);
  const [, count] = /sync: (\d+) runs/.exec(await planOf(page, "Backfill"));
  const shownAt = Date.now();
  const sent = page.waitForRequest(/api\/backfill/);
  await button(page, "Start the runs").click();
  expect(Date.parse(new URLSearchParams((await sent).postData()).get("to"))).toBeLessThanOrEqual(shownAt);
  await eventually(() => expect(engine.status("sync").requests).toMatchObject([{ total: Number(count) }]));
});
