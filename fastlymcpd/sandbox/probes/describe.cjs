// Run once, unconfined: tells what this build of Node needs from the jail, and which flags it knows.
"use strict";

// These pose as Node, and take its confining flags without obeying them.
if (process.versions.bun || process.versions.deno) process.exit(1);

const fs = require("node:fs");

const mapped = fs.readFileSync("/proc/self/maps", "utf8").match(/ \/.*$/gm) ?? [];
const dataKib = /^VmData:\s*(\d+)/m.exec(fs.readFileSync("/proc/self/status", "utf8"))?.[1];

fs.writeSync(
  1,
  JSON.stringify({
    path: process.execPath,
    version: process.versions.node,
    flags: process.argv.slice(2).filter((flag) => process.allowedNodeEnvironmentFlags.has(flag)),
    mappedFiles: [...new Set(mapped.map((path) => path.trim()))],
    dataBytes: Number(dataKib) * 1024,
    hasOwnSnapshot: Boolean(Reflect.get(process.config.variables, "node_use_node_snapshot")),
  }),
);
