"use strict";
// The snippet's globals, its run and its outcome: the context's side of `Inside` in types.d.ts.

const api = require("./api.js");
const { Error, TypeError, kindOf, put, withHint } = require("./intrinsics.js");
const { end, outcome } = require("./outcome.js");
const { serialize } = require("./serialize.js");

const global = globalThis;

// Most snippets use none of these, so each file is loaded when one of its names is first read.
const LAZY_GLOBALS = {
  "./console.js": ["console"],
  "./timers.js": ["setTimeout", "clearTimeout", "setInterval", "clearInterval", "queueMicrotask"],
  "./url.js": ["URL", "URLSearchParams"],
  "./encoding.js": ["TextEncoder", "TextDecoder", "atob", "btoa"],
  "./crypto.js": ["crypto"],
  "./clone.js": ["structuredClone"],
  "./abort.js": ["AbortController", "AbortSignal"],
  "./http.js": ["Headers", "Response"],
  "./web.js": ["DOMException"],
};

/**
 * @param {string} name
 * @param {string} path
 */
function defineLazily(name, path) {
  const set = (/** @type {unknown} */ value) => {
    put(global, name, value, false);
    return value;
  };
  Object.defineProperty(global, name, { get: () => set(require(path)[name]), set, configurable: true });
}

for (const [path, names] of Object.entries(LAZY_GLOBALS)) for (const name of names) defineLazily(name, path);

global.fetch = async function fetch() {
  throw withHint(
    new TypeError("fetch is not available"),
    "A snippet has no network. Call an API method, which `search` finds, or for an endpoint without one " +
      '`await fastly.request({ method: "GET", path: "/service" })`.',
  );
};

let notes = "";

/**
 * The result of a snippet that has no `return`.
 * @param {Use} use
 * @param {any} value
 */
async function resultOf(use, value) {
  if (use === "guess" && (value.length > 0 || api.hasCalled())) return undefined;
  // Without its arguments, a function could write what nobody meant. It is returned instead, which gets a hint.
  if (use !== "value") return value.length > 0 ? value : value();
  const kind = (/** @type {unknown} */ item) => (typeof item === "object" && item !== null ? kindOf(item) : "");
  // As from `items.map(async ...)`.
  return kind(value) === "Array" && kind(value[0]) === "Promise" ? Promise.all(value) : value;
}

/** @param {Function} compiled */
async function run(compiled) {
  outcome.state = "running";
  /** @type {{use: Use, value: unknown} | undefined} */
  let ending;
  /** @type {Finish} */
  const finish = (use, value) => void (ending = { use, value });
  try {
    const returned = await compiled(finish)();
    end("returned", ending ? await resultOf(ending.use, ending.value) : returned);
  } catch (error) {
    end("threw", error);
  }
}

/** Checks that the known escapes from a plain vm context are closed. */
function isSealed() {
  const { constructor } = global.constructor;
  if (constructor !== Function || "process" in global || "require" in global) return false;
  try {
    constructor("");
    return false;
  } catch (error) {
    return error instanceof Error;
  }
}

/** @type {Inside} */
module.exports = {
  defineApi: api.define,
  setInputs: api.setInputs,
  isSealed,
  run: (compiled) => void run(compiled),
  resolve: api.resolve,
  reject: api.reject,
  fire: (timer) => require("./timers.js").fire(timer),
  close() {
    api.close();
    return outcome.state;
  },
  serializeResult() {
    const { value } = outcome;
    const serialized = serialize(value);
    notes = value === undefined ? "nothing" : typeof value === "function" ? "function" : serialized.notes;
    return serialized.json;
  },
  resultNotes: () => notes,
  describe: (thrown) => require("./thrown.js").describe(thrown),
  describeFailure: () => require("./thrown.js").describe(outcome.value),
};
