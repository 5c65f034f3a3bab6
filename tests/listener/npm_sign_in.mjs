// Signs in with an npm MCP client's own OAuth flow, knowing only the server's URL, and executes CODE.
// Usage: node npm_sign_in.mjs sdk|legacy|modern URL CODE. It prints the URL for a browser, reads the one that the
// browser was sent back to, and prints the result.

import { once } from "node:events";
import { createInterface } from "node:readline";

import { load } from "../support/npm_connect.mjs";

const [flavour, url, code] = process.argv.slice(2);
const { Client, StreamableHTTPClientTransport, options } = await load(flavour);

const redirectUrl = "http://127.0.0.1/callback";
const saved = {};
const authProvider = {
  redirectUrl,
  clientMetadata: { redirect_uris: [redirectUrl], token_endpoint_auth_method: "none", application_type: "native" },
  redirectToAuthorization: (target) => console.log(String(target)),
};
for (const name of ["clientInformation", "tokens", "codeVerifier", "discoveryState"]) {
  authProvider[name] = () => saved[name];
  authProvider[`save${name[0].toUpperCase()}${name.slice(1)}`] = (value) => void (saved[name] = value);
}
const newClient = () => new Client({ name: "test", version: "1" }, options);
const newTransport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });

const refused = newTransport();
await newClient()
  .connect(refused)
  .catch((error) => {
    if (!saved.codeVerifier) throw error;
  });
const input = createInterface({ input: process.stdin });
const answer = new URL(await once(input, "line")).searchParams;
input.close();
await refused.finishAuth(flavour === "sdk" ? answer.get("code") : answer);

const client = newClient();
await client.connect(newTransport());
console.log((await client.callTool({ name: "execute", arguments: { code } })).content[0].text);
await client.close();
