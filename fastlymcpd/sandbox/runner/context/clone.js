"use strict";
// structuredClone. Node's own would make the copy in Node's realm.

const { SHOWN_AS, isView, keys, kindOf, put, typedArrayName } = require("./intrinsics.js");
const { DOMException } = require("./web.js");

const ERRORS = [EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError];
const BOXES = [Boolean, Number, String, BigInt];
const UNCLONEABLE = [WeakMap, WeakSet, WeakRef];

/** @typedef {Map<object, unknown>} Copies */

/** @param {string} what */
const refusal = (what) => new DOMException(`${what} could not be cloned.`, "DataCloneError");

/**
 * Copies a value without its contents, which are added later because they may refer back to it.
 * @param {any} value
 * @param {string} kind
 * @param {Copies} copies
 * @returns {any}
 */
function shell(value, kind, copies) {
  switch (kind) {
    case "Array":
      return new Array(value.length);
    case "Map":
      return new Map();
    case "Set":
      return new Set();
    case "Date":
      return new Date(value.getTime());
    case "RegExp":
      return new RegExp(value.source, value.flags);
    case "Error":
      if (value instanceof DOMException) return new DOMException(value.message, value.name);
      return new (ERRORS.find((type) => type.name === value.name) ?? Error)(value.message);
    case "Binary": {
      if (!isView(value)) return value instanceof ArrayBuffer ? value.slice(0) : value;
      const View = Reflect.get(globalThis, typedArrayName(value) ?? "DataView");
      return new View(clone(value.buffer, copies), value.byteOffset, Reflect.get(value, "length") ?? value.byteLength);
    }
    case "Promise":
    case "Iterator":
      throw refusal(`#<${kind}>`);
  }
  if (SHOWN_AS in value || UNCLONEABLE.some((type) => value instanceof type))
    throw refusal(`#<${value.constructor.name}>`);
  return BOXES.some((type) => value instanceof type) ? Object(value.valueOf()) : {};
}

/**
 * @param {any} value
 * @param {Copies} copies
 */
function clone(value, copies) {
  if (typeof value === "function" || typeof value === "symbol") throw refusal(`A ${typeof value}`);
  if (typeof value !== "object" || value === null) return value;
  if (copies.has(value)) return copies.get(value);
  const kind = kindOf(value);
  const copy = shell(value, kind, copies);
  copies.set(value, copy);
  if (kind === "Map") for (const [key, item] of value) copy.set(clone(key, copies), clone(item, copies));
  else if (kind === "Set") for (const item of value) copy.add(clone(item, copies));
  else if (kind === "Error") {
    for (const key of ["stack", "cause"]) if (key in value) put(copy, key, clone(value[key], copies), false);
  } else if (kind === "Array" || kindOf(copy) === "Object") {
    for (const key of keys(value)) put(copy, key, clone(value[key], copies));
  }
  return copy;
}

module.exports = { structuredClone: (/** @type {unknown} */ value) => clone(value, new Map()) };
