// Drives a server with one of the npm MCP clients, and prints what came back.
// Usage: node npm_client.mjs sdk|legacy|modern CODE (URL | COMMAND ARGUMENT...), with the token in FASTLY_API_TOKEN.

import { connect } from "../support/npm_connect.mjs";

const [flavour, code, target, ...args] = process.argv.slice(2);
const { client, callTool, errors } = await connect(flavour, target, args);

const { tools } = await client.listTools();
const call = { name: "execute", arguments: { code } };
const watch = { onprogress: () => console.log("progress") };
const result = await callTool(call, watch);
const failure = await client.callTool({ name: "execute", arguments: { code: "throw 1" } });
console.log(
  JSON.stringify({
    revision: client.getNegotiatedProtocolVersion?.(),
    tools: tools.map((tool) => tool.name),
    text: result.content[0].text,
    failed: [result.isError, failure.isError],
    errors,
  }),
);
await client.close();
