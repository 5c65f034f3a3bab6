// Stands where the runner's main.js does, and prints the state that a snapshot could carry over from its build.
"use strict";

const crypto = require("node:crypto");
const fs = require("node:fs");

function outcome(attempt) {
  try {
    attempt();
    return "done";
  } catch (error) {
    return error.code ?? error.name;
  }
}

const internals = process.execArgv.includes("--expose-internals");
const { internalBinding } = internals
  ? require("node:module").createRequire(process.argv[1])("internal/test/binding")
  : {};
const state = {
  fromSnapshot: typeof require.resolve === "undefined",
  random: {
    math: Math.random(),
    uuid: crypto.randomUUID(),
    bytes: crypto.randomBytes(16).toString("hex"),
    hashSeed: internalBinding?.("v8").getHashSeed().toString(),
  },
  restrictions: {
    // Node checks the first two in C++. It checks the others in JavaScript, against a flag that it caches.
    read: outcome(() => fs.readFileSync(process.execPath)),
    write: outcome(() => fs.writeFileSync("/dev/null", "")),
    fsync: outcome(() => fs.fsyncSync(0)),
    futimes: outcome(() => fs.futimesSync(0, 1, 1)),
    lstat: outcome(() => fs.lstatSync(process.execPath)),
    binding: outcome(() => process.binding("fs")),
    eval: outcome(() => eval("1")),
    proto: "__proto__" in {},
    heapLimit: require("node:v8").getHeapStatistics().heap_size_limit,
    environment: Object.keys(process.env),
    timeZone: new Date(0).getTimezoneOffset(),
  },
};
fs.writeSync(1, JSON.stringify(state));
