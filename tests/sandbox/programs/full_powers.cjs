// Stands where the runner does, with all of Node and no permission model: a snippet that has broken out of both.
// It tries one action, and prints "done" or the error's code.
"use strict";

const fs = require("node:fs");

const [action, target] = process.argv.slice(2);
const actions = {
  nothing: () => {},
  read: () => fs.readFileSync(target.replace("PARENT", String(process.ppid))),
  write: () => fs.writeFileSync(target, "x"),
  connect: () =>
    new Promise((resolve, reject) =>
      require("node:net").connect(Number(target), "127.0.0.1", resolve).on("error", reject),
    ),
  datagram: () =>
    new Promise((resolve, reject) =>
      require("node:dgram")
        .createSocket("udp4")
        .on("error", reject)
        .send("x", Number(target), "127.0.0.1", (error) => (error ? reject(error) : resolve())),
    ),
  unix: () => new Promise((resolve, reject) => require("node:net").connect(target, resolve).on("error", reject)),
  handleSigsys: () => {
    process.on("SIGSYS", () => {});
    process.kill(process.ppid, "SIGWINCH");
  },
  start: () => require("node:child_process").execFileSync(target, ["--version"], { stdio: "inherit" }),
  replace: () => process.execve(process.execPath, [process.execPath, ...process.execArgv, __filename, "nothing"]),
  signal: () => process.kill(process.ppid, "SIGWINCH"),
  wait: () => new Promise(() => setInterval(() => fs.writeSync(1, "waiting\n"), 20)),
};

Promise.resolve()
  .then(actions[action])
  .then(
    () => "done",
    (error) => error.code,
  )
  .then((said) => {
    fs.writeSync(1, `\n${said}`);
    process.exit(0);
  });
