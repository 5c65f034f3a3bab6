// A real OpenID provider on loopback. It reads its settings from the first line of input, and prints its issuer.
// Any login and password will do, and it issues JWT access tokens for whichever resource a client asks for.

import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import { createInterface } from "node:readline";

import Provider from "oidc-provider";

const input = createInterface({ input: process.stdin }).on("close", () => process.exit());
const { port, keys, groups, tls } = JSON.parse(await once(input, "line"));

const server = (tls ? https.createServer(tls) : http.createServer()).listen(port, "127.0.0.1");
await once(server, "listening");
const issuer = `${tls ? "https" : "http"}://127.0.0.1:${server.address().port}`;

const provider = new Provider(issuer, {
  jwks: { keys },
  scopes: ["openid", "offline_access", "fastly"],
  clients: [
    {
      client_id: "tests",
      token_endpoint_auth_method: "none",
      application_type: "native",
      redirect_uris: ["http://127.0.0.1/callback"],
    },
  ],
  features: {
    registration: { enabled: true },
    resourceIndicators: {
      useGrantedResource: () => true,
      getResourceServerInfo: (_, audience) => ({ audience, scope: "fastly", accessTokenFormat: "jwt" }),
    },
  },
  extraTokenClaims: (_, { accountId }) => ({ groups: groups[accountId] ?? [], email: `${accountId}@example.com` }),
});
server.on("request", provider.callback());
console.log(issuer);
