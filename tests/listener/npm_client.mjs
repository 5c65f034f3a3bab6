// Drives a server with one of the npm MCP clients, and prints what came back.
// Usage: node npm_client.mjs sdk|legacy|modern CODE (URL | COMMAND ARGUMENT...), with the token in FASTLY_API_TOKEN.

const [flavour, code, target, ...args] = process.argv.slice(2);
const token = process.env.FASTLY_API_TOKEN;

const modules =
  flavour === "sdk"
    ? ["sdk/client/index.js", "sdk/client/streamableHttp.js", "sdk/client/stdio.js"]
    : ["client", "client/stdio"];
const { Client, StreamableHTTPClientTransport, StdioClientTransport } = Object.assign(
  {},
  ...(await Promise.all(modules.map((name) => import(`@modelcontextprotocol/${name}`)))),
);

const options = flavour === "modern" ? { versionNegotiation: { mode: "auto" } } : {};
const client = new Client({ name: "test", version: "1" }, options);
const errors = [];
client.onerror = (error) => errors.push(String(error));
await client.connect(
  target.startsWith("http")
    ? new StreamableHTTPClientTransport(new URL(target), { requestInit: { headers: { "Fastly-Key": token } } })
    : new StdioClientTransport({ command: target, args, env: { FASTLY_API_TOKEN: token } }),
);

const { tools } = await client.listTools();
const call = { name: "execute", arguments: { code } };
const watch = { onprogress: () => console.log("progress") };
const result = await (flavour === "sdk" ? client.callTool(call, undefined, watch) : client.callTool(call, watch));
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
