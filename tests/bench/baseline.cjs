// A model of the steps that fastly/mcp takes for each execution: a cold Node reads the code and the token from stdin,
// loads the `fastly` SDK, makes a global of each API class and runs the code in a vm. The benchmarks give it no code
// that calls the API.
const fs = require("node:fs");
const vm = require("node:vm");

const { code, token } = JSON.parse(fs.readFileSync(0, "utf8"));
const Fastly = require("fastly");
Fastly.ApiClient.instance.authenticate(token);

const globals = Object.fromEntries(
  Object.keys(Fastly)
    .filter((name) => name.endsWith("Api"))
    .map((name) => [name[0].toLowerCase() + name.slice(1), new Fastly[name]()]),
);

Promise.resolve(vm.runInNewContext(`(async () => {${code}\n})()`, globals)).then((result) => {
  fs.writeSync(1, JSON.stringify({ result }));
  process.exit(0);
});
