"use strict";
// The first code in the context, and the only code that holds functions of Node's realm. It hides them, closes the
// other ways to that realm, and gives the remaining files `require` and `host`.

const { Error, Proxy, RangeError } = globalThis;
const { apply, construct, defineProperty } = Reflect;

/* global serve, load */
/** @typedef {(module: {exports: any}, require: (path: string) => any, host: Function) => void} Module */

/**
 * @param {Function} serve
 * @param {(path: string) => Module} load
 * @returns {Inside}
 */
function boot(serve, load) {
  /**
   * Calls a function of Node's realm. Its exceptions belong to that realm too, so they are replaced. They are rare,
   * since bad input is reported in the return value.
   * @param {Function} outside
   * @param {unknown[]} args
   */
  function callOutside(outside, args) {
    try {
      return apply(outside, undefined, args);
    } catch {
      throw new RangeError("Maximum call stack size exceeded, or the sandbox is out of memory");
    }
  }
  const host = (/** @type {unknown[]} */ ...args) => callOutside(serve, args);

  const modules = Object.create(null);
  /** @param {string} path */
  function require(path) {
    if (modules[path] === undefined) {
      const module = { exports: undefined };
      callOutside(load, [path])(module, require, host);
      modules[path] = module.exports;
    }
    return modules[path];
  }

  installStackFormatter(require("./intrinsics.js").includes);
  guardProxies();
  // WebAssembly passes the snippet's values to Node. The runner can't see a waitAsync, and would report a stall.
  Reflect.deleteProperty(globalThis, "WebAssembly");
  Reflect.deleteProperty(Atomics, "waitAsync");
  return require("./snippet.js");
}

/**
 * Node's formatter throws Node's errors, and hands call sites, which can be Node's too, to any `prepareStackTrace` that
 * it finds here. This one cannot be replaced, and shows only the snippet's frames.
 * @param {(text: string, part: string) => boolean} includes
 */
function installStackFormatter(includes) {
  const { toString } = Error.prototype;
  const prepareStackTrace = (/** @type {unknown} */ error, /** @type {object[]} */ sites) => {
    let stack = apply(toString, error, []);
    for (let i = 0; i < sites.length; i++) {
      // Not `${site}`, which would look for a Symbol.toPrimitive of the snippet's.
      const frame = sites[i].toString();
      if (includes(frame, "user-code:")) stack += `\n    at ${frame}`;
    }
    return stack;
  };
  defineProperty(Error, "prepareStackTrace", { value: prepareStackTrace, writable: false, configurable: false });
  defineProperty(globalThis, "Error", { value: Error, writable: false, configurable: false });
}

/**
 * An `apply` trap gets its arguments in an array of the caller's realm, and Node can be made the caller: it reads
 * properties of a rejected promise. So each callable proxy goes behind one whose trap is safe.
 */
function guardProxies() {
  const forward = { __proto__: null, apply, construct };
  const guard = (/** @type {object} */ proxy) => (typeof proxy === "function" ? new Proxy(proxy, forward) : proxy);
  const { revocable } = Proxy;
  Proxy.revocable = (target, handler) => {
    const { proxy, revoke } = revocable(target, handler);
    return { proxy: /** @type {any} */ (guard(proxy)), revoke };
  };
  const handler = {
    __proto__: null,
    construct: (/** @type {unknown} */ _, /** @type {any[]} */ args) => guard(new Proxy(args[0], args[1])),
  };
  Object.assign(globalThis, { Proxy: new Proxy(Proxy, handler) });
}

// @ts-expect-error This file is the body of a function, which realm.js calls with these two.
return boot(serve, load);
