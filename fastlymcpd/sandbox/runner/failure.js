"use strict";
// Builds the `error` frame from the context's description of a thrown value.

const fs = require("node:fs");
const { failureHints, syntaxHints } = require("./hints.js");
const { LINE_BREAK, excerpt, originalColumn, readable } = require("./text.js");

/** @typedef {InstanceType<typeof import("./execution.js").SnippetDriver>} SnippetDriver */

const MESSAGE_CHARACTERS = 2000;
const BODY_CHARACTERS = 2000;
const SHORT_CHARACTERS = 200;
const STACK_FRAMES = 10;
const RATE_LIMIT_FIELDS = 8;
const STDERR = 2;
const FRAME = /^ {4}at .*\buser-code:(\d+):(\d+)\)?$/;
const ALLOCATION_FAILED = /^Array buffer allocation failed|: Out of memory$/;

/**
 * @param {string} source
 * @param {number} number
 * @param {number} column
 */
function sourceLine(source, number, column) {
  const text = source.split(LINE_BREAK)[number - 1];
  return text === undefined || column < 1 ? undefined : { number, column, source: excerpt(text, SHORT_CHARACTERS) };
}

/**
 * The stack's first line and the snippet's frames, and the line of the first of these.
 * @param {string} source
 * @param {string} stack
 */
function locate(source, stack) {
  const [title, ...rest] = stack.split("\n");
  const frames = rest.filter((frame) => FRAME.test(frame)).slice(0, STACK_FRAMES);
  const [, number, column] = FRAME.exec(frames[0] ?? "") ?? [];
  const line = sourceLine(source, Number(number), Number(column));
  if (!line) return {};
  const shown = [excerpt(title, MESSAGE_CHARACTERS), ...frames.map((frame) => excerpt(frame, SHORT_CHARACTERS))];
  return { stack: shown.join("\n"), line };
}

/** @param {unknown} rateLimit */
function wholeNumbers(rateLimit) {
  const fields = Object.entries(typeof rateLimit === "object" ? (rateLimit ?? {}) : {}).filter(
    ([name, value]) => name.length <= SHORT_CHARACTERS && Number.isSafeInteger(value),
  );
  return fields.length ? Object.fromEntries(fields.slice(0, RATE_LIMIT_FIELDS)) : undefined;
}

/**
 * @param {SnippetDriver} execution
 * @param {"thrown" | "unhandled_rejection"} cause
 * @param {string} description A `Thrown`, as JSON.
 */
function failureFrame(execution, cause, description) {
  /** @type {Thrown} */
  const thrown = JSON.parse(description);
  const asSent = (thrown.stack ?? "").replace(
    /\buser-code:(\d+):(\d+)(?=\)?$)/gm,
    (_, number, column) => `user-code:${number}:${originalColumn(execution.insertion, Number(number), Number(column))}`,
  );
  const { stack, line } = locate(execution.source, asSent);
  const failedLine = line ? execution.source.split(LINE_BREAK)[line.number - 1] : "";
  const finalCause = thrown.name === "RangeError" && ALLOCATION_FAILED.test(thrown.message) ? "allocation" : cause;
  const hints = failureHints(execution, finalCause, thrown, failedLine);
  return {
    kind: "error",
    cause: finalCause,
    message: excerpt(thrown.message, MESSAGE_CHARACTERS),
    hints: thrown.hint ? [excerpt(thrown.hint, MESSAGE_CHARACTERS), ...hints] : hints,
    status: Number.isSafeInteger(thrown.status) ? thrown.status : undefined,
    statusText: thrown.statusText ? excerpt(thrown.statusText, SHORT_CHARACTERS) : undefined,
    body: thrown.body?.trim() ? excerpt(thrown.body, BODY_CHARACTERS + 1) : undefined,
    rateLimit: wholeNumbers(JSON.parse(thrown.rateLimitJson)),
    stack,
    line,
  };
}

/**
 * @param {string} source
 * @param {import("./program.js").Mistake} mistake
 */
function syntaxFrame(source, mistake) {
  const lines = source.trimEnd().split(LINE_BREAK);
  let { line: number, column, message } = mistake;
  if (number > lines.length) {
    // V8 has run on into the text that closes the async function, and would name a token that the snippet lacks.
    message = "Unexpected end of input: a bracket, brace, backtick or comment is not balanced";
    number = lines.length;
    column = lines[number - 1].length + 1;
  } else if (message.includes("escaped characters") && lines[number - 1].includes("import")) {
    message = "import is not available";
  }
  const stack = `${mistake.name}: ${message}\n    at user-code:${number}:${column}`;
  const hints = syntaxHints(message, lines[number - 1], source);
  return {
    kind: "error",
    cause: "syntax",
    message: excerpt(message, MESSAGE_CHARACTERS),
    hints,
    ...locate(source, stack),
  };
}

function stalledFrame() {
  return {
    kind: "error",
    cause: "stalled",
    message: "The snippet awaits a promise that can never settle: no API call or timer is pending.",
    hints: ["Make sure that every `new Promise(...)` calls resolve or reject on every path."],
  };
}

/**
 * A `failure` frame's body, as the snippet gets it.
 * @param {string} json
 */
function callFailure(json) {
  const { message, status, body, rateLimit, hint } = JSON.parse(json);
  const shortBody = body?.trim() ? readable(body, BODY_CHARACTERS + 1) : undefined;
  return JSON.stringify({ message, status, body: shortBody, rateLimit, hint }, (_key, value) => value ?? undefined);
}

/**
 * Reports a bug in the runner and exits. Node's report would inspect the value, which may be the snippet's.
 * @param {unknown} error
 */
function crash(error) {
  const { isNativeError } = require("node:util").types;
  const message = isNativeError(error) ? Object.getOwnPropertyDescriptor(error, "message")?.value : undefined;
  fs.writeSync(
    STDERR,
    `The runner failed: ${typeof message === "string" ? excerpt(message, SHORT_CHARACTERS) : "?"}\n`,
  );
  process.exit(1);
}

module.exports = { callFailure, crash, failureFrame, stalledFrame, syntaxFrame };
