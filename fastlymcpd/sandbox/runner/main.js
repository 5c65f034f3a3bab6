"use strict";
// The child's entry point. It warms up, reads one snippet, exchanges frames until the snippet is over, and exits.

const fs = require("node:fs");
const { SnippetDriver } = require("./execution.js");
const { readFrame, readFrameLater, writeFrame } = require("./frames.js");

const PROTOCOL = 1;

function permissionModelIsOn() {
  try {
    fs.statSync(process.execPath);
    return false;
  } catch (error) {
    return /** @type {NodeJS.ErrnoException} */ (error).code === "ERR_ACCESS_DENIED";
  }
}

// `systemctl kill -s HUP` signals every process of the service, and Node does not stay ignoring a signal after exec.
process.on("SIGHUP", () => {});

const setup = readFrame().head;
const execution = new SnippetDriver(setup.classes, setup.limits, () => setImmediate(advance));
let reading = false;

/** Runs whenever the snippet has gone as far as it can: its microtasks are done and its rejections are known. */
function advance() {
  if (execution.isOver()) {
    execution.finish();
    process.exit(0);
  }
  if (reading) return;
  if (execution.timers.size === 0) return execution.receive(readFrame());
  // A blocking read is several times faster, but would hold the timers up.
  reading = true;
  readFrameLater((frame) => {
    reading = false;
    execution.receive(frame);
  });
}

/** Reported only by the child that the start-up check runs: loading node:v8 alone takes as long as all the rest of the runner. */
const protections = () => ({
  permissionModel: permissionModelIsOn(),
  vmContext: execution.realm.inside.isSealed(),
  heapLimitBytes: require("node:v8").getHeapStatistics().heap_size_limit,
});

execution.warmUp(() => {
  writeFrame({ kind: "ready", protocol: PROTOCOL, ...(setup.trial && protections()) });
  execution.receive(readFrame());
});
