// Stands where the runner does, and writes to its stdout whatever the test gives it: a file's bytes. Then it does as
// it is told: wait, exit, crash, or make a forbidden system call.
"use strict";

const fs = require("node:fs");

const [file, then] = process.argv.slice(2);
const bytes = fs.readFileSync(file);
for (let sent = 0; sent < bytes.length;) sent += fs.writeSync(1, bytes, sent);

if (then === "wait") setInterval(() => {}, 1000);
if (then === "crash") throw new Error("the runner broke");
if (then === "socket") require("node:dgram").createSocket("udp4").bind(0, "127.0.0.1");
if (then === "spin") for (;;);
