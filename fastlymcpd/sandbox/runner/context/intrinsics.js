"use strict";
// Built-ins as they were before the snippet ran. It may replace any of them, so the code that makes calls and reports
// results uses these, and indexed loops in place of iterators.

const { bind, call } = Function.prototype;

/** @type {(method: Function | undefined) => (self: any, ...args: any[]) => any} */
const uncurry = bind.bind(call);

/**
 * @param {object} prototype
 * @param {PropertyKey} name
 */
const getter = (prototype, name) => uncurry(Object.getOwnPropertyDescriptor(prototype, name)?.get);

const inherits = uncurry(Object.prototype.isPrototypeOf);
const { defineProperty } = Reflect;
const { getPrototypeOf } = Object;
const { isArray } = Array;
const { isView } = ArrayBuffer;
const ObjectPrototype = Object.prototype;
const TypedArrayPrototype = getPrototypeOf(Uint8Array.prototype);

/** @type {{kind: string, prototype: object}[]} */
const KINDS = [
  { kind: "Error", prototype: Error.prototype },
  { kind: "Date", prototype: Date.prototype },
  { kind: "Map", prototype: Map.prototype },
  { kind: "Set", prototype: Set.prototype },
  { kind: "RegExp", prototype: RegExp.prototype },
  { kind: "Promise", prototype: Promise.prototype },
  { kind: "Binary", prototype: ArrayBuffer.prototype },
  { kind: "Binary", prototype: SharedArrayBuffer.prototype },
  { kind: "Iterator", prototype: getPrototypeOf(getPrototypeOf([].values())) },
  { kind: "Iterator", prototype: getPrototypeOf(getPrototypeOf(async function* () {}.prototype)) },
];

/**
 * One of KINDS, "Array", "Object" for a plain one, or "Instance".
 * @param {object} value
 */
function kindOf(value) {
  if (isArray(value)) return "Array";
  const prototype = getPrototypeOf(value);
  if (prototype === ObjectPrototype || prototype === null) return "Object";
  if (isView(value)) return "Binary";
  for (let i = 0; i < KINDS.length; i++) if (inherits(KINDS[i].prototype, value)) return KINDS[i].kind;
  return "Instance";
}

/**
 * Sets a property, whatever setters the prototypes have.
 * @param {object} owner
 * @param {string} key
 * @param {unknown} value
 */
function put(owner, key, value, enumerable = true) {
  const descriptor = { __proto__: null, value, enumerable, writable: true, configurable: true };
  defineProperty(owner, key, descriptor);
}

/**
 * @param {Error} error
 * @param {string} hint
 */
function withHint(error, hint) {
  put(error, "hint", hint);
  return error;
}

module.exports = {
  Error,
  Promise,
  Proxy,
  String,
  TypeError,
  Uint8Array,
  /** The key under which an API global gives its class name. */
  API_CLASS: Symbol("API class"),
  /** The key of the method that gives a web object's private state as plain data, for results and the console. */
  SHOWN_AS: Symbol("shown as"),
  apply: Reflect.apply,
  create: Object.create,
  fromCharCode: String.fromCharCode,
  hasOwn: Object.hasOwn,
  isView,
  keys: Object.keys,
  kindOf,
  put,
  withHint,
  parse: JSON.parse,
  random: Math.random,
  stringify: JSON.stringify,
  charCodeAt: uncurry(String.prototype.charCodeAt),
  includes: uncurry(String.prototype.includes),
  slice: uncurry(String.prototype.slice),
  flat: uncurry(Array.prototype.flat),
  join: uncurry(Array.prototype.join),
  dateTime: uncurry(Date.prototype.getTime),
  dateText: uncurry(Date.prototype.toISOString),
  objectTag: uncurry(Object.prototype.toString),
  mapForEach: uncurry(Map.prototype.forEach),
  setForEach: uncurry(Set.prototype.forEach),
  regExpText: uncurry(RegExp.prototype.toString),
  typedArrayName: getter(TypedArrayPrototype, Symbol.toStringTag),
  weakMapGet: uncurry(WeakMap.prototype.get),
  weakMapSet: uncurry(WeakMap.prototype.set),
};
