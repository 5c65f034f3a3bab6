"use strict";
// The API globals. Every property is a method: the broker knows which exist, and suggests a name for a wrong one.

const intrinsics = require("./intrinsics.js");
const { Error, Promise, Proxy, TypeError, create, hasOwn, keys, parse, put } = intrinsics;
const { API_CLASS, weakMapGet, weakMapSet, withHint } = intrinsics;

const MAX_METHOD_CHARACTERS = 100;
const SEND_LESS = "Send less in each call. Text that JSON must escape is smaller as a Uint8Array.";

/**
 * @typedef {object} PendingCall
 * @property {string} name
 * @property {Error} error Made when the call is, so that its stack points at the snippet's line.
 * @property {(value: unknown) => void} resolve
 * @property {(error: Error) => void} reject
 */

/** @type {Record<number, PendingCall>} */
const unanswered = create(null);
/** @type {WeakMap<Function, {apiClass: string, method: string}>} */
const methods = new WeakMap();
let lastId = 0;
let closed = false;
/** @type {typeof import("./files.js") | undefined} Loaded by the first `fastly.file()`. */
let files;

/**
 * @param {string} apiClass
 * @param {string} method
 * @param {unknown[]} args
 * @returns {Promise<any>}
 */
function call(apiClass, method, args) {
  const error = new Error();
  return new Promise((resolve, reject) => {
    if (closed) throw new Error("The snippet has ended, and can make no more calls");
    if (method.length > MAX_METHOD_CHARACTERS) throw new TypeError(`${apiClass} has no method with so long a name`);
    const name = `${apiClass}.${method}`;
    if (args.length > 1 && args[1] !== undefined) {
      const example = apiClass === "fastly" ? "{ method, path, params, body }" : "{ service_id, version_id }";
      const hint = `Put everything in one object, such as \`${method}(${example})\`. \`inspect\` lists the options.`;
      throw withHint(new TypeError(`${name} takes one options object, not ${args.length} arguments`), hint);
    }
    const id = ++lastId;
    const problem = host("call", id, apiClass, method, (files ?? require("./options.js")).optionsJson(args[0]));
    if (problem) throw withHint(new Error(`The options of ${name} ${problem}`), SEND_LESS);
    unanswered[id] = { name, error, resolve, reject };
  });
}

/** @param {number} id */
function takeUnanswered(id) {
  const taken = unanswered[id];
  delete unanswered[id];
  return taken;
}

/**
 * @param {PendingCall} failed
 * @param {Record<string, unknown>} details
 */
function fail({ error, reject }, details) {
  const names = keys(details);
  for (let i = 0; i < names.length; i++) {
    put(error, names[i], details[names[i]], names[i] !== "message");
  }
  reject(error);
}

/** @type {Inside["resolve"]} */
function resolve(id, type, data, responseJson) {
  const answered = takeUnanswered(id);
  if (!answered) return false;
  let value;
  try {
    value = type === "json" ? parse(data) : type === "bytes" ? require("./bytes.js").toBytes(data) : data;
  } catch (error) {
    // The parser's message is left out: it quotes a few characters, which could be part of a secret.
    const message =
      type === "json"
        ? `The answer to ${answered.name} claims to be JSON but does not parse (${data.length} characters)`
        : /** @type {Error} */ (error).message;
    fail(answered, {
      message,
      hint: "The request was carried out. If it was a write, check its effect before you repeat it.",
    });
    return false;
  }
  if (responseJson) value = { data: value, response: parse(responseJson) };
  answered.resolve(value);
  return typeof value === "object" && value !== null && hasOwn(value, "data");
}

/** @type {Inside["reject"]} */
function reject(id, failureJson) {
  const answered = takeUnanswered(id);
  if (answered) fail(answered, parse(failureJson));
}

/**
 * Stops waiting for a read, and fails it.
 * @param {number} id
 * @param {Error} error
 */
function abandon(id, error) {
  host("abandon", id);
  takeUnanswered(id)?.reject(error);
}

/** @type {Calls} */
const calls = { call, abandon, lastId: () => lastId };

/** @type {Record<string, object>} The methods that run here, and not in the broker. */
const OWN_METHODS = {
  CompressionAdvisorApi: {
    analyze: (/** @type {unknown} */ options) => require("./compression-advisor.js").analyze(calls, options),
  },
};

/**
 * @param {{apiClass: string, method: string}} target
 * @param {unknown} options
 */
async function* items({ apiClass, method }, options) {
  do {
    const page = await call("fastly", "page", [{ class: apiClass, method, options }]);
    for (let i = 0; i < page.items.length; i++) yield page.items[i];
    options = page.next;
  } while (options);
}

const fastly = {
  request: (/** @type {unknown[]} */ ...args) => call("fastly", "request", args),
  requestWithHttpInfo: (/** @type {unknown[]} */ ...args) => call("fastly", "requestWithHttpInfo", args),
  secretEquals: (/** @type {unknown} */ sealed, /** @type {unknown} */ candidate) =>
    call("fastly", "secretEquals", [{ sealed, candidate }]),
  file(/** @type {unknown} */ name) {
    files ??= require("./files.js");
    return new files.InputFile(name, (options) => call("fastly", "file", [options]));
  },
  /**
   * @param {unknown} method
   * @param {unknown} [options]
   */
  paginate(method, options) {
    const target = weakMapGet(methods, method);
    if (target) return items(target, options ?? {});
    throw withHint(
      new TypeError("The first argument of fastly.paginate must be an API method"),
      "Pass the method itself, without calling or wrapping it: `fastly.paginate(serviceApi.listServices, {})`.",
    );
  },
};

/** @type {Record<string, Function>} By full name, so that a method is the same function each time it is read. */
const knownMethods = create(null);

/**
 * The `get` trap of every API global.
 * @this {{apiClass: string}}
 * @param {any} target
 * @param {string | symbol} name
 */
function getMethod(target, name) {
  if (name === API_CLASS) return this.apiClass;
  // `await`, JSON.stringify and String() look these up, and must not make a call.
  if (typeof name === "symbol" || name === "then" || name === "toJSON" || name in target) return target[name];
  const { apiClass } = this;
  const fullName = `${apiClass}.${name}`;
  if (!knownMethods[fullName]) {
    knownMethods[fullName] = (/** @type {unknown[]} */ ...args) => call(apiClass, name, args);
    weakMapSet(methods, knownMethods[fullName], { apiClass, method: name });
  }
  return knownMethods[fullName];
}

/** @type {Inside["defineApi"]} */
function define(classes) {
  /** @type {Record<string, unknown>} */
  const global = globalThis;
  /** @type {Record<string, Function>} */
  const Fastly = {};
  for (const apiClass of classes.split(" ").filter(Boolean)) {
    const handler = { __proto__: null, apiClass, get: getMethod };
    const instance = new Proxy(OWN_METHODS[apiClass] ?? {}, handler);
    global[apiClass[0].toLowerCase() + apiClass.slice(1)] = instance;
    Fastly[apiClass] = function () {
      return instance;
    };
  }
  global.Fastly = Fastly;
  global.fastly = fastly;
  setInputs("{}");
}

/** @type {Inside["setInputs"]} A global, so that a snippet may still declare or assign an `inputs` of its own. */
function setInputs(json) {
  put(globalThis, "inputs", parse(json), false);
}

module.exports = { define, setInputs, hasCalled: () => lastId > 0, resolve, reject, close: () => void (closed = true) };
