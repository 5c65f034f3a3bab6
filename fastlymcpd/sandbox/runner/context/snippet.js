"use strict";
// The snippet's globals, its run and its outcome: the context's side of `Inside` in types.d.ts.

const api = require("./api.js");
const { Error, TypeError, put } = require("./intrinsics.js");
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
  throw api.withHint(
    new TypeError("fetch is not available"),
    "A snippet has no network. Call an API method, which `search` finds, or for an endpoint without one " +
      '`await fastly.request({ method: "GET", path: "/service" })`.',
  );
};

/** @type {ReturnType<Inside["close"]>} */
let state = "running";
/** @type {unknown} What was returned or thrown. */
let outcome;
let notes = "";

/**
 * The first failure stands, even after a return: a timer's callback can throw while calls are waited for.
 * @param {"returned" | "threw"} how
 * @param {unknown} value
 */
function end(how, value) {
  if (state === "threw") return;
  state = how;
  outcome = value;
  host("end");
}

/** @param {Function} compiled */
async function run(compiled) {
  state = "running";
  try {
    end("returned", await compiled()());
  } catch (error) {
    end("threw", error);
  }
}

/** Tries the ways out that a plain vm context leaves open. */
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

/** @type {Inside & {fail: (error: unknown) => void}} */
module.exports = {
  defineApi: api.define,
  isSealed,
  run: (compiled) => void run(compiled),
  fail: (error) => end("threw", error),
  resolve: api.resolve,
  reject: api.reject,
  fire: (timer) => require("./timers.js").fire(timer),
  close() {
    api.close();
    return state;
  },
  serializeResult() {
    const serialized = serialize(outcome);
    notes = outcome === undefined ? "nothing" : typeof outcome === "function" ? "function" : serialized.notes;
    return serialized.json;
  },
  resultNotes: () => notes,
  describe: (thrown) => require("./thrown.js").describe(thrown),
  describeFailure: () => require("./thrown.js").describe(outcome),
};
