// A small web app whose tenants choose when they get their digest, and are reminded before their trial ends.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { createClient, InvalidJobError, toJobName } from "scheduledjobs";

export function createApp(jobs) {
  const routes = {
    "PUT digest": (tenant, { hour, zone }) =>
      jobs.upsert(toJobName("digest", tenant), {
        cron: `0 ${Number(hour)} * * *`,
        timezone: zone,
        handler: "./jobs.mjs#digest",
        args: { tenant },
      }),
    "PUT trial": (tenant, { endsAt }) =>
      jobs.upsert(toJobName("trial", tenant), {
        at: endsAt,
        handler: "./jobs.mjs#remind",
        args: { tenant },
        deleteAfter: "1d",
      }),
    "DELETE trial": (tenant) => jobs.remove(toJobName("trial", tenant)),
  };

  // A real app takes the tenant from its login, and never from the address.
  return createServer(async (request, response) => {
    const [, tenant, setting] = request.url.split("/");
    const route = routes[`${request.method} ${setting}`];
    const answer = (status, body) =>
      response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
    try {
      if (!route) return answer(404, { error: "Not found" });
      await route(tenant, request.method === "PUT" && (await json(request)));
      answer(200, { saved: true });
    } catch (error) {
      if (error instanceof InvalidJobError) return answer(400, { field: error.field, error: error.message });
      console.error(error);
      answer(500, { error: "Not saved. Try again." });
    }
  });
}

if (process.argv[1] === import.meta.filename) {
  const server = createApp(createClient({ set: "tenants" }));
  server.listen(process.env.PORT ?? 3000, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
}
