// Names a program that failed describe.cjs. It runs with no flags, and on the oldest Node.
"use strict";

const versions = process.versions;
if (versions.bun) console.log("Bun " + versions.bun);
else if (versions.deno) console.log("Deno " + versions.deno);
else console.log("Node " + versions.node);
