// Which webhook addresses and environment variables count as secrets.
import { afterEach, describe, expect, it, vi } from "vitest";
import { errorLine } from "../../../src/lib/error-text.js";
import { mask, maskAlso } from "../../../src/lib/masking.js";

const SECRET = "Zq8s3cr3tV4lue9Zq8s3cr3tV4lue9";
const GUID = "0a1b2c3d-0a1b-0a1b-0a1b-0a1b2c3d4e5f";
afterEach(() => vi.unstubAllEnvs());

/** Python's requests prints the host and the path of a URL apart. */
const failedRequest = (host, path) =>
  `HTTPSConnectionPool(host='${host}', port=443): Max retries exceeded with url: ${path} (Caused by timeout)`;

describe("the secret in a webhook's path", () => {
  it.each([
    ["hooks.slack.com", `/services/T0/B0/${SECRET}`],
    ["hooks.slack.com", `/triggers/E012AB/1234567/${SECRET}`],
    ["hooks.slack.com", `/workflows/T012AB/A012AB/1234567/${SECRET}`],
    ["api.telegram.org", `/bot123:${SECRET}/sendMessage`],
    ["api.telegram.org", `/file/bot123%3A${SECRET}/photo`],
    ["discord.com", `/api/webhooks/123456789012345678/${SECRET}`],
    ["discordapp.com", `/api/v10/webhooks/123456789012345678/${SECRET}`],
    ["shop.webhook.office.com", `/webhookb2/${GUID}@${GUID}/IncomingWebhook/${SECRET}/${GUID}/V2${SECRET}`],
    ["prod.logic.azure.com", `/workflows/1/triggers/manual/paths/invoke?api-version=1&sig=${SECRET}`],
    ["chat.googleapis.com", `/v1/spaces/AAAA/messages?key=${SECRET}&token=${SECRET}%3D`],
    ["mattermost.test", `/hooks/${SECRET.toLowerCase().slice(0, 26)}`],
    ["hooks.zapier.com", `/hooks/catch/123456/${SECRET}/`],
    ["open.larksuite.com", `/open-apis/bot/v2/hook/${SECRET}`],
  ])("is masked with and without the host: %s%s", (host, path) => {
    expect(mask(`POST https://${host}${path} failed`)).not.toMatch(/s3cr3t/);
    const masked = mask(failedRequest(host, path));
    expect(masked).not.toMatch(/s3cr3t/);
    expect(masked).toMatch(/^HTTPSConnectionPool\(host='[\w.]+', .* \(Caused by timeout\)$/);
  });

  it.each(["ALERT_WEBHOOK_URL", "WEBHOOK_URL_ALERTS", "CHAT_HOOK"])("is masked if %s holds the URL", (name) => {
    const value = `https://chat.test/in/${SECRET}?room=ops`;
    const text = failedRequest("chat.test", `/in/${SECRET}?room=ops`);
    expect(maskAlso(text, [{ name, value }])).toBe(failedRequest("chat.test", "***?room=ops"));
    vi.stubEnv(name, value.replace(SECRET, name + SECRET));
    expect(errorLine(text.replace(SECRET, name + SECRET))).not.toContain(SECRET);
  });

  it.each([
    "at run (/app/services/Billing/Base/index.js:1:1)",
    "/app/services/TAX/BR/rates.js",
    "GET /api/webhooks/42/deliveries",
    "POST /api/v1/webhooks/stripe",
    "/app/hooks/useCustomerSubscriptionState.js",
  ])("is not seen in %s", (text) => {
    expect(maskAlso(text, [{ name: "WEBHOOK_URL", value: "https://shop.test/api/v1/webhooks/stripe" }])).toBe(text);
  });
});

describe("a variable with KEY or AUTH in its name", () => {
  it.each([
    ["PARTITION_KEY", "customer"],
    ["AUTH_STRATEGY", "Kerberos"],
    ["SMTP_AUTH", "EXTERNAL"],
    ["SORT_KEY", "created_at"],
    ["partitionKey", "customerId"],
  ])("is a setting: %s=%s", (name, value) => {
    vi.stubEnv(name, value);
    expect(errorLine(`relation "${value}s" does not exist`)).toBe(`relation "${value}s" does not exist`);
  });

  it.each([
    ["API_KEY", "sunshine"],
    ["ENCRYPTION_KEY", "sunshine"],
    ["AUTH_KEY", "sunshine"],
    ["AUTH_PASSWORD", "sunshine"],
    ["KEY_PASS", "sunshine"],
    ["STRIPE_KEY", "sunshine7"],
    ["STRIPE_KEY", "qHzRkTwpXb"],
    ["STRIPE_KEY", "qhzrktwpxbqhzrktwpxb"],
    ["PRIMARY_KEY", "qHzRkTwpXbQhZrKtWpxB"],
  ])("is a secret: %s=%s", (name, value) => {
    expect(maskAlso(`refused ${value}`, [{ name, value }])).toBe("refused ***");
  });
});
