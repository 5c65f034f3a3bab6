// Drives Fastly's JavaScript client for test_js_client.py.
//   node js_client.cjs          prints each method's option names
//   node js_client.cjs PLAN     makes the calls in that JSON file, in order: {origins, token, calls}
"use strict";

const fs = require("node:fs");
const net = require("node:net");

delete process.env.FASTLY_API_TOKEN;
const plan = process.argv[2] ? JSON.parse(fs.readFileSync(process.argv[2], "utf8")) : { origins: {} };

// Each method names Fastly's host itself, so nothing but the recorders may be reachable even if the override fails.
const recorders = Object.values(plan.origins).map((url) => new URL(url).host);
const connect = net.Socket.prototype.connect;
net.Socket.prototype.connect = function (...args) {
  const { host, port } = [args[0]].flat()[0];
  if (!recorders.includes(`${host}:${port}`)) throw new Error(`${host}:${port} is not a recorder`);
  return connect.apply(this, args);
};

const Fastly = require("fastly");

function optionNames() {
  const methods = {};
  for (const name of Object.keys(Fastly).filter((name) => name.endsWith("Api"))) {
    for (const twin of Object.getOwnPropertyNames(Fastly[name].prototype)) {
      if (!twin.endsWith("WithHttpInfo")) continue;
      const source = String(Fastly[name].prototype[twin]);
      const found = (pattern) => [...new Set([...source.matchAll(pattern)].map((match) => match[1]))];
      methods[`${name}.${twin.replace("WithHttpInfo", "")}`] = {
        required: found(/Missing the required parameter '(\w+)'/g),
        all: found(/options\['(\w+)'\]/g).filter((option) => option !== "_base_path_index"),
      };
    }
  }
  return methods;
}

async function makeCalls() {
  const client = Fastly.ApiClient.instance;
  const buildUrl = client.buildUrl.bind(client);
  client.buildUrl = (path, values, reserved, origin) => {
    if (!plan.origins[origin]) throw new Error(`no recorder stands for ${origin}`);
    return buildUrl(path, values, reserved, plan.origins[origin]);
  };
  client.authenticate(plan.token);
  for (const [name, options] of plan.calls) {
    const [apiClass, method] = name.split(".");
    await new Fastly[apiClass]()[method](options);
  }
}

if (plan.calls) makeCalls();
else console.log(JSON.stringify(optionNames()));
