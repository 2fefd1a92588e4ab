import { expect, test } from "vitest";
import { render } from "./render.js";

const job = { name: "report", cron: "@daily", handler: "./jobs.js" };
const notice = { name: "ops", type: "chat", url: { secretName: "chat", key: "url" } };

test.for([
  [{ image: {} }, "image.repository is required"],
  [{ image: { repository: "shop" } }, "image.tag or image.digest is required"],
  [{ image: { repository: "shop", tag: 1.1 } }, /image.tag/],
  [{ replicaCount: 3 }, "replicaCount"],
  [{ grace: "soon" }, "grace"],
  [{ scheduler: "Billing" }, "scheduler"],
  [{ jobTemplates: { large: { memory: "8Gi" } } }, "memory"],
  [{ jobs: [{ name: "report", cron: "@daily" }] }, "handler"],
  [{ namespaces: ["*", "shop"] }, "alone, or only names"],
  [{ namespaces: ["shop"], scheduler: "billing" }, "remove scheduler"],
  [{ namespaces: ["shop"], jobs: [job] }, "runs only adopted CronJobs"],
  [{ notices: [{ ...notice, type: "slack" }] }, /notices.0.type/],
  [{ notices: [{ ...notice, url: "https://chat.example.com" }] }, 'the url of the notice "ops" is a secret'],
  [{ notices: [notice, notice] }, 'notices has two entries named "ops"'],
  [{ dashboard: { enabled: true, url: "https://jobs.example.com" } }, "dashboard.proxy needs an image and a port"],
  [{ dashboard: { enabled: true, proxy: { image: "proxy", port: 4180 } } }, "dashboard.url is required"],
  [{ dashboard: { enabled: true, url: "jobs.example.com" } }, /dashboard.url/],
  [{ jobs: [{ ...job, labels: { "helm.sh/chart": "mine" } }] }, "which the chart sets itself"],
  [{ jobs: [{ ...job, labels: { tier: 1 } }] }, /labels.tier/],
  [{ jobs: [job, job] }, 'two entries named "report"'],
  [{ jobs: [{ ...job, scheduler: "billing" }] }, "remove its scheduler field"],
  [{ podLabels: { "app.kubernetes.io/name": "shop" } }, "it selects the scheduler's Pods"],
  [{ serviceAccount: { create: false } }, "serviceAccount.name is required"],
] as const)("%j is refused, naming %s", async ([values, cause]) => {
  await expect(render(values)).rejects.toMatchObject({ stderr: expect.stringMatching(cause) });
});
