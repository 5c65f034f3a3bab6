"use strict";
// A call's options as JSON. A value that JSON would silently drop or change is an error.

const intrinsics = require("./intrinsics.js");
const { API_CLASS, SHOWN_AS, TypeError, hasOwn, keys, kindOf, objectTag, stringify, withHint } = intrinsics;

const PLAIN_DATA = "Pass a plain object, an array or a string with the data that you mean.";

/** @type {Record<string, string>} How to mend a value of each type that can never be sent. */
const FIXES = {
  Binary: "Bytes can only be a whole option. Inside one, pass text such as base64.",
  Date: "It is an invalid date. Check the text that it was made from.",
  Error: "Pass its text: `error.message`.",
  Iterator: "Pass an array: `[...values]`.",
  Map: "Pass an object: `Object.fromEntries(map)`.",
  Promise: "Put `await` before the call that gives this value.",
  RegExp: "Pass its text: `pattern.source`.",
  Set: "Pass an array: `[...values]`.",
  bigint: "Pass `Number(value)` or `String(value)`.",
  function: "Pass data. A method takes no callback: await what it returns.",
  symbol: "Pass a string.",
};

/** @typedef {{what: string, fix: string}} Problem */

/** @param {unknown} value */
function typeOf(value) {
  return typeof value === "object" && value !== null ? kindOf(value) : typeof value;
}

/**
 * JSON keeps only an object's own enumerable properties, so state that is private, internal or inherited is lost.
 * @param {any} value
 * @returns {Problem | undefined}
 */
function instanceProblem(value) {
  const tag = objectTag(value);
  if (tag === "[object Number]") return problemOf(+value);
  if (tag === "[object String]" || tag === "[object Boolean]") return undefined;
  const what = `of type ${value.constructor?.name || "Object"}`;
  if (SHOWN_AS in value) {
    return { what, fix: "Pass an object or a string: `Object.fromEntries(value)` or `String(value)`." };
  }
  for (const key in value) {
    if (!hasOwn(value, key)) return { what: "an object that inherits properties", fix: PLAIN_DATA };
  }
  return keys(value).length === 0 ? { what, fix: PLAIN_DATA } : undefined;
}

/**
 * @param {any} value
 * @returns {Problem | undefined}
 */
function problemOf(value) {
  const type = typeOf(value);
  if (hasOwn(FIXES, type)) return { what: `of type ${type}`, fix: FIXES[type] };
  if (type === "Instance") return instanceProblem(value);
  if (type === "number" && value - value !== 0) return { what: value, fix: "Check how the number was worked out." };
  if (type === "Array" && value.length === 0 && keys(value).length > 0) {
    return { what: "an array with named properties", fix: "Start from `{}`, not `[]`." };
  }
  if (type === "Object" && value !== null && (value[API_CLASS] || objectTag(value) !== "[object Object]")) {
    return { what: "a built-in object", fix: PLAIN_DATA };
  }
  return undefined;
}

/**
 * @param {any} owner
 * @param {string} key
 * @param {unknown} value The property's value, after any toJSON.
 * @returns {Problem | undefined}
 */
function propertyProblem(owner, key, value) {
  // The toJSON of an invalid date has already made it null.
  if (value === null) return problemOf(owner[key]);
  if (value !== undefined) return problemOf(value);
  if (owner[key] !== undefined) return { what: "an object whose toJSON returns nothing", fix: PLAIN_DATA };
  if (typeOf(owner) !== "Array") return undefined;
  return { what: "undefined, in an array,", fix: "JSON would make it null. Filter it out, or check its source." };
}

/** @param {unknown} options */
function optionsJson(options) {
  /** @type {unknown} The options, or what their toJSON gave. */
  let root;
  /** @type {(this: any, key: string, value: unknown) => unknown} */
  function encode(key, value) {
    root ??= value;
    if (this === root && typeOf(value) === "Binary") {
      return { __proto__: null, $bytes: require("./bytes.js").toBase64(value) };
    }
    const problem = propertyProblem(this, key, value);
    if (!problem) return value;
    const subject = key ? `The value of "${key}"` : "The argument";
    throw withHint(new TypeError(`${subject} is ${problem.what} and cannot be sent`), problem.fix);
  }
  return stringify(options, encode) ?? "null";
}

module.exports = { optionsJson };
