// Run once, unconfined: tells what this build of Node needs from the jail, and which flags it knows.
"use strict";

// These pose as Node, and take its confining flags without obeying them.
if (process.versions.bun || process.versions.deno) process.exit(1);

const fs = require("node:fs");

const mapped = fs.readFileSync("/proc/self/maps", "utf8").match(/ \/.*$/gm) ?? [];
const dataKib = /^VmData:\s*(\d+)/m.exec(fs.readFileSync("/proc/self/status", "utf8"))?.[1];

// A distribution's build may keep built-in modules, and ICU's data, in directories that its configuration names.
const { target_defaults: target, variables } = process.config;
const builtIns = (target?.defines ?? []).map((define) => /^NODE_SHARED_BUILTIN_\w+=(\/.+)\//.exec(define)?.[1]);

fs.writeSync(
  1,
  JSON.stringify({
    path: process.execPath,
    version: process.versions.node,
    flags: process.argv.slice(2).filter((flag) => process.allowedNodeEnvironmentFlags.has(flag)),
    mappedFiles: [...new Set(mapped.map((path) => path.trim()))],
    dataDirectories: [...new Set([...builtIns, Reflect.get(variables, "icu_default_data")])].filter(Boolean),
    dataBytes: Number(dataKib) * 1024,
    hasOwnSnapshot: Boolean(Reflect.get(variables, "node_use_node_snapshot")),
  }),
);
