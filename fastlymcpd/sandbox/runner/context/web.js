"use strict";
// What the web globals share: the way to Node's implementations (../web.js), DOMException, and lists of pairs.

const { Error, TypeError, parse, stringify } = require("./intrinsics.js");

/** @type {Record<string, number>} The legacy codes of the errors that can arise here. */
const CODES = {
  InvalidCharacterError: 5,
  NotSupportedError: 9,
  TypeMismatchError: 17,
  AbortError: 20,
  QuotaExceededError: 22,
  TimeoutError: 23,
  DataCloneError: 25,
};

class DOMException extends Error {
  #name;

  constructor(message = "", name = "Error") {
    super(message);
    this.#name = `${name}`;
  }

  get name() {
    return this.#name;
  }

  get code() {
    return CODES[this.#name] ?? 0;
  }
}

/**
 * @param {string} operation
 * @param {unknown[]} args
 */
function ask(operation, ...args) {
  const { value, error } = parse(host("web", operation, stringify(args)));
  if (!error) return value;
  if (error.name in CODES) throw new DOMException(error.message, error.name);
  throw error.name === "RangeError" ? new RangeError(error.message) : new TypeError(error.message);
}

/**
 * Names and values, from a record or from an iterable of pairs.
 * @param {any} init
 * @returns {[string, string][]}
 */
function toPairs(init) {
  const pairs = init?.[Symbol.iterator] ? [...init] : Object.entries(init ?? {});
  return pairs.map((pair) => {
    if (typeof pair !== "object" || pair?.length !== 2) throw new TypeError("Each pair must be [name, value]");
    return [`${pair[0]}`, `${pair[1]}`];
  });
}

/**
 * Gives a class that has `entries()` the other ways to iterate.
 * @param {{entries(): Iterable<[string, string]>}} prototype
 */
function iterateEntries(prototype) {
  /** @type {Record<string | symbol, Function> & ThisType<typeof prototype>} */
  const methods = {
    [Symbol.iterator]: prototype.entries,
    *keys() {
      for (const [name] of this.entries()) yield name;
    },
    *values() {
      for (const [, value] of this.entries()) yield value;
    },
    forEach(/** @type {Function} */ callback, /** @type {unknown} */ self) {
      for (const [name, value] of this.entries()) callback.call(self, value, name, this);
    },
  };
  Object.assign(prototype, methods);
}

module.exports = { DOMException, ask, iterateEntries, toPairs };
