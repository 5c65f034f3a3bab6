// Two npm MCP clients with one token make the same call. At the first line of input, one cancels it.
// Then it prints what came back. Usage: node npm_cancel.mjs sdk|legacy CODE URL

import { once } from "node:events";
import { connect } from "../support/npm_connect.mjs";

const [flavour, code, url] = process.argv.slice(2);
const [leaving, staying] = [await connect(flavour, url), await connect(flavour, url)];
const call = { name: "execute", arguments: { code } };
const abort = new AbortController();
const cancelled = leaving.callTool(call, { signal: abort.signal }).catch(() => "cancelled");
const kept = staying.callTool(call);

await once(process.stdin, "data");
process.stdin.destroy();
abort.abort();
const results = [await cancelled, (await kept).content[0].text];
await leaving.client.ping();
console.log(JSON.stringify({ results, errors: [...leaving.errors, ...staying.errors] }));
await Promise.all([leaving.client.close(), staying.client.close()]);
