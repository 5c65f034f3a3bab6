// Connects one of the npm MCP clients, with the token in FASTLY_API_TOKEN.
// `flavour` is sdk, legacy or modern, and `target` is a URL, or a command that takes `args`.

export async function load(flavour) {
  const modules =
    flavour === "sdk"
      ? ["sdk/client/index.js", "sdk/client/streamableHttp.js", "sdk/client/stdio.js"]
      : ["client", "client/stdio"];
  const options = flavour === "modern" ? { versionNegotiation: { mode: "auto" } } : {};
  return Object.assign(
    { options },
    ...(await Promise.all(modules.map((name) => import(`@modelcontextprotocol/${name}`)))),
  );
}

export async function connect(flavour, target, args, { capabilities, prepare } = {}) {
  const token = process.env.FASTLY_API_TOKEN;
  const { Client, StreamableHTTPClientTransport, StdioClientTransport, options } = await load(flavour);
  const client = new Client({ name: "test", version: "1" }, { ...options, capabilities });
  const errors = [];
  client.onerror = (error) => errors.push(String(error));
  await prepare?.(client);
  await client.connect(
    target.startsWith("http")
      ? new StreamableHTTPClientTransport(new URL(target), { requestInit: { headers: { "Fastly-Key": token } } })
      : new StdioClientTransport({ command: target, args, env: process.env }),
  );
  const callTool = (call, settings) =>
    flavour === "sdk" ? client.callTool(call, undefined, settings) : client.callTool(call, settings);
  return { client, callTool, errors };
}
