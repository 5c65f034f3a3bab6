"use strict";
// The script that `node --build-snapshot` runs, in this directory. It compiles the runner's modules but runs none of
// them, so no state of the runner, and no random value, is shared by the children that start from the snapshot.

const fs = require("node:fs");
const { dirname } = require("node:path");
const { startupSnapshot } = require("node:v8");
const vm = require("node:vm");

/** @type {Map<string, Function>} */
const compiled = new Map();
for (const filename of fs.readdirSync(".").filter((name) => name.endsWith(".js") && name !== "snapshot.js")) {
  const source = fs.readFileSync(filename, "utf8");
  compiled.set(`./${filename}`, vm.compileFunction(source, ["module", "require", "__dirname"], { filename }));
}

/** @type {Map<string, {exports: unknown}>} */
const modules = new Map();

/**
 * A snapshot's own `require` finds only Node's built-in modules.
 * @param {string} path
 */
function load(path) {
  const body = compiled.get(path);
  if (!body) return require(path);
  let module = modules.get(path);
  if (!module) {
    module = { exports: {} };
    body(module, load, dirname(process.argv[1]));
    modules.set(path, module);
  }
  return module.exports;
}

startupSnapshot.setDeserializeMainFunction(() => load("./main.js"));

// Node sets these again at each start. Left as they are, they would put the build's paths into the snapshot.
process.argv = [];
process.execPath = "";
