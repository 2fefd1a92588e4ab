// Preloaded into each replica of the benchmark, to log the size of each write to the journal and to status.
const { subscribe } = require("node:diagnostics_channel");

subscribe("http.client.request.start", ({ request }) => {
  const target = request.method === "PUT" && /(journal|status)(\?|$)/.exec(request.path)?.[1];
  const bytes = request.getHeader("content-length");
  if (target) console.log(JSON.stringify({ msg: `${target} write`, time: new Date(), bytes }));
});
