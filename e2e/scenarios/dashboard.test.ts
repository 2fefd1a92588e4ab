// The team's dashboard from the chart, behind nginx, under the operator policy, in a browser.
import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { ROUTES } from "../../src/dashboard/api.js";
import { useBrowser } from "../../test/dashboard/browser.js";
import { button, names, panel } from "../../test/dashboard/shop.js";
import { fillArchive } from "../../test/support/archived-runs.js";
import { api, kubeconfig, kubectl, useNamespace } from "../../test/support/cluster.js";
import { freePort } from "../../test/support/free-port.js";
import { ARCHIVE_VALUES, useArchive } from "../support/archive.js";
import { cronJob, shell } from "../support/cron-jobs.js";
import { PROXY_TAG } from "../support/images.js";
import { appJobsIn } from "../support/jobs.js";
import { RESTRICTED, useRelease } from "../support/release.js";
import { until } from "../support/wait.js";

const port = await freePort();
const url = `http://127.0.0.1:${port}`;
const NGINX = `
  daemon off; master_process off; pid /tmp/pid; error_log stderr; events {}
  http {
    access_log off;
    ${["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((kind) => `${kind}_temp_path /tmp/${kind};`).join(" ")}
    server {
      listen 8080;
      proxy_set_header X-Forwarded-Email $remote_user;
      location / { auth_basic jobs; auth_basic_user_file /conf/users; proxy_pass http://127.0.0.1:9465; }
      # As a path that someone has left open by mistake.
      location /open/ { proxy_pass http://127.0.0.1:9465/; }
    }
  }`;
const dashboard = {
  enabled: true,
  url,
  proxy: {
    image: PROXY_TAG,
    port: 8080,
    command: ["/usr/sbin/nginx", "-e", "stderr", "-c", "/conf/nginx.conf"],
    volumeMounts: ["conf", "tmp"].map((name) => ({ name, mountPath: `/${name}` })),
  },
  volumes: [
    { name: "conf", configMap: { name: "proxy" } },
    { name: "tmp", emptyDir: {} },
  ],
};

const open = useBrowser();
const archive = useArchive();
const teams = ["shop", "bank"].map((name) => useNamespace(name, { ...RESTRICTED, policy: "dashboard" }));
const [shop, bank] = teams;
const values = { ...ARCHIVE_VALUES, replicas: 1, namespaces: teams.map(({ name }) => name), dashboard };
const { namespace } = useRelease("dashboard", values, async (home) => {
  const users = ["viewer", "on-call", "auditor", "stranger"].map((user) => `${user}:{PLAIN}password\n`).join("");
  await api.create(home.path("configmaps"), { metadata: { name: "proxy" }, data: { "nginx.conf": NGINX, users } });
  await archive.prepare(home);
});
const scheduler = `cluster.${namespace.name}`;
const account = `system:serviceaccount:${namespace.name}:shop-scheduledjobs-dashboard`;

/** Under a name of its own, and for these namespaces only. */
const POLICY = JSON.stringify({
  apiVersion: "v1",
  kind: "List",
  items: parseAllDocuments(
    readFileSync("deploy/operator-policy.yaml", "utf8").replaceAll("scheduledjobs-operator", shop.name),
  )
    .map((each) => each.toJS())
    .map((item) => {
      if (item.spec?.policyName)
        item.spec.matchResources = { namespaceSelector: { matchLabels: { policy: "dashboard" } } };
      return item;
    }),
});

const bind = ({ path }, user, role) =>
  api.create(path("rolebindings"), {
    metadata: { name: user },
    roleRef: { kind: "ClusterRole", name: role },
    subjects: [{ kind: "User", name: user }],
  });
const as = (username, address = url) =>
  open(address, {
    httpCredentials: { username, password: "password" },
    permissions: ["clipboard-read", "clipboard-write"],
  });
const basic = (user) => ({ authorization: `Basic ${btoa(`${user}:password`)}` });

let forward, day;
beforeAll(async () => {
  const service = "service/shop-scheduledjobs-dashboard";
  forward = spawn(
    "kubectl",
    ["--kubeconfig", kubeconfig, "-n", namespace.name, "port-forward", service, `${port}:80`],
    { stdio: "ignore" },
  );
  await kubectl(["apply", "-f", "-"], { input: POLICY });
  await Promise.all([
    bind(shop, "viewer", "view"),
    bind(shop, "on-call", shop.name),
    ...teams.map((team) => bind(team, "auditor", "view")),
  ]);
  const script =
    "case $SCHEDULEDJOBS_RUN_ID in *replay*) echo mended;; *) echo try $SCHEDULEDJOBS_ATTEMPT is locked out; exit 1; esac";
  for (const [team, name] of [
    [shop, "export"],
    [bank, "payroll"],
  ] as const) {
    const body = cronJob(
      name,
      { containers: [shell(script)] },
      { suspend: true, schedule: "0 0 29 2 *", failedJobsHistoryLimit: 2 },
    );
    await api.create(team.path("cronjobs"), {
      ...body,
      metadata: { name, annotations: { "scheduledjobs.dev/job": "." } },
    });
    await appJobsIn(team).create(name, "", {
      scheduler,
      handler: undefined,
      interval: undefined,
      job: { follow: true },
      retry: { maxAttempts: 2, backoff: 0 },
    });
  }
  await appJobsIn(shop).request("export");
  day = await fillArchive(archive.server(), bank.name, scheduler, ["payroll", "old-ledger"]);
  await appJobsIn(shop).outcome("export");
  await until(async () => expect((await fetch(url, { headers: basic("viewer") })).status).toBe(200));
});
afterAll(async () => {
  forward?.kill();
  await kubectl(["delete", "--wait=false", "-f", "-"], { input: POLICY });
});

test("a viewer sees their namespace alone, with each attempt's Pod, and no button works", async () => {
  const page = await as("viewer");
  await page.getByRole("heading", { name: "1 of 1 job needs attention" }).waitFor();
  expect(await page.locator("body").textContent()).not.toMatch(/bank|payroll/);
  await page.locator("[data-row]").click();
  const log = page.getByRole("region", { name: "Log" });
  await log.getByText("try 2 is locked out").waitFor();
  await page.getByRole("link", { name: "Attempt 1" }).click();
  await until(async () => expect((await log.innerText()).match(/try \d/g)).toEqual(["try 1"]));
  expect(await page.locator("button:not([aria-disabled=true])").allInnerTexts()).toEqual(["Copy link"]);
  await page.goto(`${url}/#job=${bank.name}/payroll`);
  await page.getByText("which viewer does not have").waitFor();
});

test("no route answers someone with no rights, no name or a header of their own, or another origin", async () => {
  await (await as("stranger")).getByText("stranger may not list scheduledjobs in any namespace").waitFor();
  const own = { "x-forwarded-email": "on-call", "x-forwarded-groups": "system:masters" };
  for (const [method, route] of Object.keys(ROUTES).map((each) => each.split(" "))) {
    const fields = `job=${shop.name}/export`;
    const status = async (path, headers) =>
      (
        await fetch(`${url}${path}/api/${route}?${fields}`, {
          method,
          body: method === "POST" ? fields : undefined,
          headers: { origin: url, ...headers },
        })
      ).status;
    expect([
      route,
      await status("", { ...basic("stranger"), ...own }),
      await status("", own),
      await status("/open", own),
      await status("", { ...basic("on-call"), origin: "https://other.example" }),
      method === "POST" ? await status("", basic("viewer")) : 403,
    ]).toEqual([route, 403, 401, 401, 403, 403]);
  }
  expect((await appJobsIn(shop).status("export")).requests).toHaveLength(1);
  const [pod] = await api.list(namespace.path("pods"), "app.kubernetes.io/name=scheduledjobs-dashboard");
  await expect(api.get(namespace.path("pods", `${pod.metadata.name}:9465`, "proxy/"))).rejects.toThrow(
    "connection refused",
  );
});

test("someone on call replays and suspends, the record says who, and a withdrawn right ends", async () => {
  const page = await as("on-call");
  await button(page, "Replay: export").click();
  const { lastRun } = await appJobsIn(shop).reaches("export", { lastRun: { status: "Succeeded" } });
  expect(lastRun).toMatchObject({ trigger: "Replay", requestedBy: account, onBehalfOf: "on-call" });
  await page.getByText("1 job, none failing").waitFor();
  await page.locator("[data-row]").click();
  await panel(page).getByText(`on-call, through ${account}`).waitFor();
  await button(page, "Suspend").click();
  await button(page, "Suspend the job").click();
  await page.getByText(/^Suspended .* by on-call, through system:serviceaccount/).waitFor();

  const body = `job=${shop.name}/export&args={"a":1}`;
  const withArgs = await fetch(`${url}/api/trigger`, {
    method: "POST",
    body,
    headers: { origin: url, ...basic("on-call") },
  });
  expect([withArgs.status, await withArgs.text()]).toEqual([403, expect.stringContaining("takes update")]);
  await api.delete(shop.path("rolebindings", "on-call"));
  await page.getByText("which on-call does not have").waitFor({ timeout: 90_000 });
});

test("an auditor finds a day three months ago, its one failure among thousands, and sends a link to it", async () => {
  const page = await as("auditor");
  await page.getByRole("link", { name: "Runs" }).click();
  await page.getByLabel("From").fill(day);
  await page.getByLabel("to", { exact: true }).fill(day);
  await page.getByText("old-ledger (deleted)").first().waitFor();
  await page.getByRole("link", { name: "Failed 1", exact: true }).click();
  await until(async () => expect(await names(page)).toEqual([`${bank.name}/payroll`]));
  await page.locator("[data-row]").click();
  await button(page, "Copy link").click();
  const link = await page.evaluate(() => navigator.clipboard.readText());
  await panel(await as("auditor", link))
    .getByText("the ledger is locked")
    .waitFor();
  await (await as("viewer", link)).getByText("which viewer does not have").waitFor();
});
