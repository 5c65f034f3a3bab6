"use strict";
// Any value as JSON (docs/snippets.md has the table). It never calls toJSON, and never throws.

const intrinsics = require("./intrinsics.js");
const { SHOWN_AS, String, create, join, keys, kindOf, stringify } = intrinsics;

const MAX_DEPTH = 12;
const MAX_REASON_CHARACTERS = 1000;

/**
 * @typedef {object} Walk
 * @property {object[]} ancestors By depth.
 * @property {Record<string, true>} notes
 */

/**
 * @param {any} owner
 * @param {string | number} key
 */
function read(owner, key) {
  try {
    return owner[key];
  } catch {
    return "[getter threw]";
  }
}

/**
 * @param {Walk} walk
 * @param {unknown[]} array
 * @param {number} depth
 */
function list(walk, array, depth) {
  const parts = [];
  for (let i = 0, { length } = array; i < length; i++) parts[i] = encode(walk, read(array, i), depth + 1);
  return `[${join(parts, ",")}]`;
}

/**
 * @param {Walk} walk
 * @param {object} object
 * @param {string[]} names
 * @param {number} depth
 */
function record(walk, object, names, depth) {
  const parts = [];
  for (let i = 0; i < names.length; i++) {
    const value = read(object, names[i]);
    if (value !== undefined) parts[parts.length] = `${stringify(names[i])}:${encode(walk, value, depth + 1)}`;
  }
  return `{${join(parts, ",")}}`;
}

/** @param {object} error */
function errorKeys(error) {
  const names = ["name", "message"];
  const own = keys(error);
  for (let i = 0; i < own.length; i++) if (own[i] !== "name" && own[i] !== "message") names[names.length] = own[i];
  return names;
}

/**
 * @param {Walk} walk
 * @param {any} value
 * @param {number} depth
 * @returns {string}
 */
function encodeObject(walk, value, depth) {
  const kind = kindOf(value);
  /** @type {string[]} */
  const parts = [];
  switch (kind) {
    case "Array":
      return list(walk, value, depth);
    case "Error":
      return record(walk, value, errorKeys(value), depth);
    case "Date":
      return intrinsics.dateTime(value) < Infinity ? `"${intrinsics.dateText(value)}"` : '"Invalid Date"';
    case "RegExp":
      return stringify(intrinsics.regExpText(value));
    case "Binary":
      return stringify(require("./bytes.js").summary(value));
    case "Map":
      intrinsics.mapForEach(value, (/** @type {unknown} */ item, /** @type {unknown} */ key) => {
        parts[parts.length] = list(walk, [key, item], depth);
      });
      return `{"_type":"Map","entries":[${join(parts, ",")}]}`;
    case "Set":
      intrinsics.setForEach(value, (/** @type {unknown} */ item) => {
        parts[parts.length] = encode(walk, item, depth + 1);
      });
      return `{"_type":"Set","values":[${join(parts, ",")}]}`;
    case "Promise":
    case "Iterator":
      walk.notes[kind === "Promise" ? "promise" : "iterator"] = true;
      return `"[${kind}]"`;
    default:
      if (kind === "Instance" && SHOWN_AS in value) return encode(walk, value[SHOWN_AS](), depth);
      return record(walk, value, keys(value), depth);
  }
}

/**
 * @param {Walk} walk
 * @param {unknown} value
 * @param {number} depth
 * @returns {string}
 */
function encode(walk, value, depth) {
  if (depth > MAX_DEPTH) {
    walk.notes.depth = true;
    return '"[truncated: max depth]"';
  }
  if (value === null || value === undefined) return "null";
  switch (typeof value) {
    case "string":
      return stringify(value);
    case "number":
      return value - value === 0 ? `${value}` : `"${value}"`;
    case "boolean":
      return value ? "true" : "false";
    case "bigint":
      return `"${value}n"`;
    case "symbol":
      return stringify(String(value));
    case "function":
      walk.notes.member = true;
      return '"[function]"';
  }
  for (let i = 0; i < depth; i++) if (walk.ancestors[i] === value) return '"[circular]"';
  walk.ancestors[depth] = value;
  return encodeObject(walk, value, depth);
}

/** @param {unknown} value */
function serialize(value) {
  /** @type {Walk} */
  const walk = { ancestors: create(null), notes: create(null) };
  try {
    return { json: encode(walk, value, 0), notes: join(keys(walk.notes), " ") };
  } catch (error) {
    const message = typeof error === "string" ? error : read(error ?? {}, "message");
    const reason = host("shorten", typeof message === "string" ? message : "it threw", MAX_REASON_CHARACTERS);
    return { json: stringify(`[unserializable: ${reason}]`), notes: "" };
  }
}

module.exports = { read, serialize };
