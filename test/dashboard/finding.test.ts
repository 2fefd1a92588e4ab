// Searching, and keeping one's place.
import { expect, it } from "vitest";
import { startDev } from "../unit/dev/running-dev.js";
import { jobYaml } from "../unit/manifests/app-folder.js";
import { eventually, useBrowser } from "./browser.js";
import { focused, names, ONCE, openJob, openShop } from "./shop.js";

const open = useBrowser();
const shop = (jobs, options?) => openShop(open, jobs, options);
const shows = (page, expected) => eventually(async () => expect(await names(page)).toEqual(expected));
const many = (count) =>
  Object.fromEntries(Array.from({ length: count }, (_, at) => [`job-${String(at).padStart(3, "0")}`, ["ok"]]));
const isFocusInSight = (page) =>
  page.evaluate(() => {
    const { top, bottom } = document.activeElement.getBoundingClientRect();
    return top >= 0 && bottom <= innerHeight;
  });

it("a date is typed through redraws, and leaves the other field alone", async () => {
  const { page } = await shop({ alpha: ["ok"] }, { locale: "en-US" });
  await page.getByRole("link", { name: "Runs" }).click();
  const [from, to] = [page.getByLabel("From"), page.getByLabel("to", { exact: true })];
  await eventually(() => expect(page.url()).toContain("since="));
  const today = await to.inputValue();
  await from.focus();
  // 1 January in every locale. On its way it is, for instance, 10 January of the present year.
  await page.keyboard.type("01012020", { delay: 300 });
  await eventually(() => expect(page.url()).toContain(`since=2020-01-01&until=${today}`));
  await from.blur();
  await from.focus();
  await page.keyboard.type("12122019", { delay: 300 });
  await page.keyboard.press("Enter");
  expect([await from.inputValue(), await to.inputValue()]).toEqual(["2019-12-12", today]);
});

it("a search for a label goes by the label alone, with or without spaces, and shows the labels", async () => {
  const failing = (message) => ({ ...ONCE, interval: "1h", args: { message } });
  const { page } = await shop({
    ours: ["ok", {}, { labels: { team: "shop" } }],
    theirs: ["rates", failing("no budget for team=shopping, code = 503"), { labels: { team: "blog" } }],
  });
  for (const [text, found] of [
    ["team=shop", "ours"],
    ["code = 503", "theirs"],
    ["team = shop", "ours"],
  ]) {
    await page.getByRole("searchbox").fill(text);
    await shows(page, [found]);
  }
  await page.getByRole("link", { name: "team=shop" }).waitFor();
});

it("under dev, a job that cannot be loaded is found by its label", async () => {
  const broken = jobYaml("typo", "interval: 365d")
    .replace("#run", "#rnu")
    .replace(/metadata:[^]*?spec:/, "metadata: { name: typo, labels: { team: shop } }\nspec:");
  const yaml = [jobYaml("other", "interval: 365d"), broken].join("\n---\n");
  const dev = startDev({ "jobs.js": "export const run = () => {};", "jobs.yaml": yaml }, ["jobs.yaml"]);
  await dev.prints(/Type a job's name/);
  await shows(await open(`${await dev.url()}&q=team%3Dshop`), ["typo"]);
});

it("Back from a search, and Forward to it, each return to the place that was left", async () => {
  const { page } = await shop(many(100));
  const scroll = async (top) => {
    await page.evaluate((y) => scrollTo(0, y), top);
    await page.waitForFunction((y) => history.state?.scrollY === y, top);
  };
  await scroll(40);
  await page.getByRole("searchbox").fill("job-0");
  await page.getByRole("heading", { name: "100 matching jobs" }).waitFor();
  await scroll(1200);
  await page.goBack();
  await page.waitForFunction(() => scrollY === 40);
  await page.goForward();
  await page.waitForFunction(() => scrollY === 1200);
  expect(page.url()).toContain("q=job-0");
});

it("the focus is in sight after a page is turned by keyboard, and after a reload and Esc", async () => {
  const { page } = await shop(many(100));
  await page.getByRole("link", { name: "Next" }).press("Enter");
  await eventually(async () => expect([await focused(page), await isFocusInSight(page)]).toEqual(["job-050", true]));

  await openJob(page, "job-095");
  await page.reload();
  await page.getByRole("heading", { name: "job-095" }).waitFor();
  await page.keyboard.press("Escape");
  await eventually(async () => expect([await focused(page), await isFocusInSight(page)]).toEqual(["job-095", true]));
});

it("on a phone, the list has the next run, every tab is whole, and so is a run's error", async () => {
  const message = "the warehouse answered 503 for the export of the orders of last night";
  const { page } = await shop(
    { rates: ["rates", { ...ONCE, interval: "1h", args: { message } }] },
    { viewport: { width: 360, height: 740 } },
  );
  const cutOff = (selector) =>
    page
      .locator(selector)
      .evaluateAll((all) =>
        all
          .filter((each) => each.scrollWidth > each.clientWidth + 1 || each.getBoundingClientRect().right > innerWidth)
          .map((each) => each.textContent),
      );
  await page.locator("td.next time").waitFor();
  expect(await cutOff("body, .segments")).toEqual([]);
  await openJob(page, "rates");
  await page.locator(".day").first().waitFor();
  expect(await cutOff("body, .days, .owed")).toEqual([]);
  await page.goto(page.url().replace(/#.*/, "#view=runs&since=2020-01-01"));
  await page.getByRole("link", { name: "Failed 1" }).waitFor();
  await page.locator(".runs").getByText(message).waitFor();
  expect(await cutOff("body, .segments, .runs small")).toEqual([]);
});
