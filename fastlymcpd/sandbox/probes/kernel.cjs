// Run once, in the jail and without the permission model: tries one harmless thing that each kernel layer refuses.
"use strict";

const fs = require("node:fs");
const os = require("node:os");

/** @param {() => unknown} attempt */
function refused(attempt) {
  try {
    attempt();
    return false;
  } catch {
    return true;
  }
}

fs.writeSync(
  1,
  JSON.stringify({
    landlock: refused(() => fs.openSync("/proc/self/status", "r")),
    seccomp: refused(() => os.getPriority()),
    // The argument is more than RLIMIT_DATA allows. The pages are never touched.
    prlimit: refused(() => new ArrayBuffer(Number(process.argv[2]))),
  }),
);
