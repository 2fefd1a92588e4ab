// The recipe in docs/reference/dashboard.md, with the real oauth2-proxy and a real OIDC provider.
import { chromium } from "playwright-core";
import { afterAll, beforeAll, beforeEach, expect, it, onTestFailed, onTestFinished } from "vitest";
// The built server, because it serves the built page.
import { AccessReviews } from "../../dist/dashboard/access.js";
import { serveDashboard } from "../../dist/dashboard/server.js";
import { systemClock } from "../../src/lib/system-clock.js";
import { freePort } from "../support/free-port.js";
import { memoryEngine } from "../unit/client/engine.js";
import { eventually } from "./browser.js";
import { findChromium } from "./chromium.js";
import { startProxy, startTlsFront } from "./oauth2-proxy.js";
import { startProvider } from "./oidc-provider.js";
import { callbackAt, CREDENTIALS, proxyArgs, proxyEnv, signInAt } from "./sign-in-recipe.js";

const GROUP_WITH_RIGHTS = "on-call";
/** No login is an email address, so a header that carries the login cannot pass for the one with the address. */
const PEOPLE = {
  ann: { email: "ann@example.com", groups: ["staff", GROUP_WITH_RIGHTS] },
  bob: { email: "bob@example.com", groups: ["staff"] },
  cat: { email: "cat@example.com" },
  dan: { email: "dan@example.org", groups: [GROUP_WITH_RIGHTS] },
};
const CLAIMING_TO_BE_ANN = { "X-Forwarded-Email": PEOPLE.ann.email, "X-Forwarded-Groups": GROUP_WITH_RIGHTS };
const JOB = "monthly-report";

let browser, engine, url, proxyLog;
/** Everyone whom the proxy has named to the dashboard. */
let arrivals;

beforeAll(async () => {
  browser = await chromium.launch({ executablePath: findChromium(), args: ["--disable-gpu", "--disable-quic"] });
});
afterAll(() => browser?.close());

// Each test has its own servers, since a page's last poll can arrive after its test has ended.
beforeEach(async () => {
  const port = await freePort();
  url = await startTlsFront(port);
  const issuer = await startProvider({ ...CREDENTIALS, redirect_uris: [callbackAt(url)] }, PEOPLE);
  const dashboardAddress = new URL(await startDashboard()).host;
  const args = proxyArgs({ url, issuer, proxyAddress: `127.0.0.1:${port}`, dashboardAddress });
  proxyLog = await startProxy({ args, env: proxyEnv(), port });
  onTestFailed(() => console.error(proxyLog()));
});

async function startDashboard() {
  engine = memoryEngine({ ok() {} }, Date.now());
  engine.create(JOB, "ok");
  await engine.start(systemClock());
  onTestFinished(() => engine.stop());

  arrivals = [];
  const review = async ({ groups }) => groups.includes(GROUP_WITH_RIGHTS);
  const access = new AccessReviews(review, systemClock(), { isClusterWide: true, failed() {} });
  const reviews = { viewer: (person) => (arrivals.push(person), access.viewer(person)) };
  const jobs = { ...engine.jobs, user: async () => "dashboard" };
  const source = { jobs, readLog: engine.logs.read, place: { name: "shop" } };
  const dashboard = await serveDashboard(source, { port: 0, team: { ...signInAt(url), reviews } });
  onTestFinished(() => dashboard.close());
  return dashboard.url;
}

async function newPage() {
  const context = await browser.newContext({ baseURL: url, ignoreHTTPSErrors: true });
  onTestFinished(() => context.close());
  return context.newPage();
}

/** Gives the page, and the answer with which the proxy ended the sign-in. */
async function signIn(login: keyof typeof PEOPLE) {
  const page = await newPage();
  await page.goto("/");
  await page.getByRole("button", { name: "Sign in with" }).click();
  await page.getByLabel("Login").fill(login);
  const [callback] = await Promise.all([
    page.waitForResponse((response) => response.url().startsWith(callbackAt(url))),
    page.getByRole("button", { name: "Continue" }).click(),
  ]);
  return { page, callback };
}

async function expectRefusal(page, headers = {}) {
  for (const response of [
    await page.request.get("/api/jobs", { headers }),
    await page.request.post("/api/trigger", { headers: { ...headers, origin: url }, form: { job: `default/${JOB}` } }),
  ]) {
    expect(response.status()).toBe(403);
    expect(await response.text()).not.toContain(JOB);
  }
}

function expectOnlyArrivalOf({ email, groups = [] }) {
  expect(arrivals).not.toEqual([]);
  for (const person of arrivals) expect(person).toEqual({ user: email, groups });
}

it("gives nothing to someone who has not signed in, whoever their headers say they are", async () => {
  const page = await newPage();
  expect((await page.goto("/")).status()).toBe(403);
  await expectRefusal(page);
  await expectRefusal(page, CLAIMING_TO_BE_ANN);
  expect(arrivals).toEqual([]);
});

it("shows the jobs to a person whose group has rights, and records them on the run that they start", async () => {
  const { page } = await signIn("ann");
  await page.getByRole("link", { name: JOB }).first().waitFor();
  expectOnlyArrivalOf(PEOPLE.ann);
  await page.getByText(PEOPLE.ann.email).first().waitFor();

  await page.getByRole("button", { name: "Run now" }).click();
  await page.getByRole("button", { name: "Start a run" }).click();
  await eventually(() =>
    expect(engine.status(JOB).lastRun).toMatchObject({ requestedBy: "dashboard", onBehalfOf: PEOPLE.ann.email }),
  );
});

it("refuses a person whose groups have no rights", async () => {
  const { page } = await signIn("bob");
  await page.getByText(`${PEOPLE.bob.email} may not list`).waitFor();
  await expectRefusal(page);
  expectOnlyArrivalOf(PEOPLE.bob);
});

it("stops a person of another email domain at the proxy, though their group has rights", async () => {
  const { page, callback } = await signIn("dan");
  expect(callback.status()).toBe(403);
  await eventually(() => expect(proxyLog()).toMatch(/dan@example\.org.*AuthFailure.*unauthorized/));
  await expectRefusal(page);
  expect(arrivals).toEqual([]);
});

it.each([
  ["other groups", "bob"],
  ["no groups to put in their place", "cat"],
])("drops the client's own identity headers, for a person with %s", async (_groups, login) => {
  const { page } = await signIn(login);
  await expectRefusal(page, CLAIMING_TO_BE_ANN);
  expectOnlyArrivalOf(PEOPLE[login]);
});
