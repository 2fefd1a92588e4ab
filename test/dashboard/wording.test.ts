// The page says what happened, and what a button will do.
import { expect, it } from "vitest";
import { eventually, useBrowser } from "./browser.js";
import { button, MINUTE, night, NIGHTLY, nights, ONCE, openJob, openShop, panel } from "./shop.js";

const open = useBrowser();
const shop = (jobs, options?) => openShop(open, jobs, options);
const row = (page, name) => page.locator(`tr:has([data-row="default/${name}"])`);
const oneOff = (more = {}) => [
  "ok",
  { interval: undefined, at: new Date(Date.now() - 60 * MINUTE).toISOString(), ...more },
];

async function questionOf(page, name) {
  await button(page, name).click();
  const text = await page.getByRole("dialog").innerText();
  await page.keyboard.press("Escape");
  return text;
}

it("a job that is failing its retries needs attention", async () => {
  const { page } = await shop({ rates: ["rates", { interval: "1h", retry: { backoff: "1d" } }] });
  expect(await page.getByRole("heading").textContent()).toBe("1 of 1 job needs attention");
});

it("Run now and Replay say only what is true of that job and that run", async () => {
  const { page, engine } = await shop({
    reminder: oneOff(),
    export: ["rates", { ...ONCE, interval: "1h" }],
    load: ["ok", { interval: undefined, after: "export" }],
  });
  expect(await questionOf(page, "Run now: reminder")).not.toContain("still come");
  await openJob(page, "export");
  expect(await questionOf(page, "Run now: export")).toMatch(
    /extra run for \d{4}-.*key of its own\. To repeat the run that failed/,
  );
  await page.keyboard.press("Escape");
  await openJob(page, "load");
  await panel(page)
    .getByRole("heading", { name: engine.status("load").history[0].id })
    .waitFor();
  expect(await questionOf(page, "Replay")).toContain("skipped because export had not done that day");
  await panel(page).getByRole("link", { name: "export", exact: true }).waitFor();
});

it("a job whose failures were dismissed is not New, and a one-off that was skipped is not Completed", async () => {
  const { page, engine, ask } = await shop({
    rates: ["rates", { ...ONCE, interval: "1h" }],
    reminder: oneOff({ suspend: true }),
  });
  await ask("rates", { action: "Dismiss" });
  engine.store.patch("reminder", { spec: { suspend: false } });
  await row(page, "rates").getByText("Dismissed", { exact: true }).waitFor();
  await row(page, "reminder").getByText("Skipped", { exact: true }).waitFor();
});

it("Run now shows the job's arguments, warns of a name that they lack, and shows no secret", async () => {
  const { page } = await shop({ billing: ["ok", { args: { customer: 1, apiKey: "k-in-the-spec" } }] });
  await openJob(page, "billing");
  await button(page, "Run now").click();
  await page.getByRole("dialog").getByText('{"customer":1,"apiKey":"***"}').waitFor();
  await page.getByRole("textbox").fill('{"custmer": 42, "password": "typed-in-clear"}');
  await page.getByText("have no “custmer”. Is it mistyped?").waitFor();
  await button(page, "Start a run").click();
  await panel(page).getByText('"password":"***"').waitFor();
  expect(await page.locator("main").innerText()).not.toMatch(/in-the-spec|in-clear/);
});

it("the reason for a suspension stays on the range that it skipped", async () => {
  const annotations = { "scheduledjobs.dev/suspension": "the CRM is down" };
  const { page } = await shop({ sync: ["ok", { ...NIGHTLY, suspend: true }, { annotations }] }, nights(2));
  await openJob(page, "sync");
  await button(page, "Resume").click();
  await page.getByRole("region", { name: "History" }).getByText("the CRM is down").waitFor();
  expect(await page.locator(".runs time").getAttribute("datetime")).toContain(night(1));
});

it("an attempt that goes again after an interruption is told apart from its first try", async () => {
  const { page, engine, trigger } = await shop({ export: ["slow"] });
  await trigger("export");
  for (const count of [1, 2]) {
    await engine.stop();
    await engine.start(engine.clock);
    await eventually(() =>
      expect(engine.status("export").lastRun).toMatchObject({ status: "Running", interruptions: count }),
    );
  }
  await openJob(page, "export");
  const attempts = page.getByRole("navigation", { name: "Attempts" });
  await attempts.getByText("Attempt 1, again").waitFor();
  expect(await attempts.getByRole("link").allInnerTexts()).toEqual([
    "Attempt 1",
    "Attempt 1 again, the latest",
    "The whole log",
  ]);
});
