// Preloaded into the conformance suite, which has no option for a header. It uses both fetch and node:http.

import { subscribe } from "node:diagnostics_channel";

const key = process.env.TEST_FASTLY_KEY;

subscribe("undici:request:create", (event) => event.request.addHeader("Fastly-Key", key));
subscribe("http.client.request.created", (event) => {
  if (!event.request.headersSent) event.request.setHeader("Fastly-Key", key);
});
