"use strict";
// Values as one line for the console. Node's util.inspect cannot be used: it would run the snippet's getters on Node's
// behalf, and it cuts and escapes strings, which hides the shape of a secret. Strings are shown here as they are.

const intrinsics = require("./intrinsics.js");
const { SHOWN_AS, String, create, includes, join, keys, kindOf } = intrinsics;
const { read } = require("./serialize.js");

const MAX_DEPTH = 6;
const MAX_ENTRIES = 100;
// A console line is cut well before this, so formatting stops here.
const MAX_CHARACTERS = 10_000;

/** @typedef {{ancestors: Record<number, object>, characters: number}} Walk */

/** @param {string} text */
const quote = (text) => (includes(text, "'") ? `"${text}"` : `'${text}'`);

/** @param {string} key */
function label(key) {
  for (let i = 0; i < key.length; i++) {
    const c = key[i];
    const isLetter = (c >= "a" && c <= "z") || (c >= "A" && c <= "Z") || c === "_" || c === "$";
    if (!isLetter && !(i > 0 && c >= "0" && c <= "9")) return quote(key);
  }
  return key || "''";
}

/**
 * @param {Walk} walk
 * @param {string} brackets
 * @param {number} count
 * @param {(index: number) => string} entry
 */
function enclose(walk, brackets, count, entry) {
  const parts = [];
  let i = 0;
  for (; i < count && i < MAX_ENTRIES && walk.characters < MAX_CHARACTERS; i++) {
    parts[i] = entry(i);
    walk.characters += ", ".length;
  }
  if (i < count) parts[i] = `... ${count - i} more`;
  return count ? `${brackets[0]} ${join(parts, ", ")} ${brackets[1]}` : brackets;
}

/**
 * @param {Walk} walk
 * @param {any} value
 * @param {number} depth
 * @returns {string}
 */
function showObject(walk, value, depth) {
  const kind = kindOf(value);
  const inner = (/** @type {unknown} */ item) => show(walk, item, depth + 1);
  if (kind === "Array") return enclose(walk, "[]", value.length, (i) => inner(read(value, i)));
  if (kind === "Date") return intrinsics.dateTime(value) < Infinity ? intrinsics.dateText(value) : "Invalid Date";
  if (kind === "RegExp") return intrinsics.regExpText(value);
  if (kind === "Promise" || kind === "Iterator") return `[${kind}]`;
  if (kind === "Binary") {
    const name = intrinsics.typedArrayName(value);
    if (!name) return require("./bytes.js").summary(value);
    return `${name}(${value.length}) ${enclose(walk, "[]", value.length, (i) => inner(value[i]))}`;
  }
  if (kind === "Map" || kind === "Set") {
    /** @type {{key: unknown, item: unknown}[]} */
    const entries = [];
    const collect = (/** @type {unknown} */ item, /** @type {unknown} */ key) =>
      (entries[entries.length] = { key, item });
    (kind === "Map" ? intrinsics.mapForEach : intrinsics.setForEach)(value, collect);
    const entry = (/** @type {number} */ i) =>
      (kind === "Map" ? `${inner(entries[i].key)} => ` : "") + inner(entries[i].item);
    return `${kind}(${entries.length}) ${enclose(walk, "{}", entries.length, entry)}`;
  }
  const names = keys(value);
  const fields = enclose(walk, "{}", names.length, (i) => `${label(names[i])}: ${inner(read(value, names[i]))}`);
  if (kind === "Object") return fields;
  if (kind === "Error") return `${value.name}: ${value.message}${names.length ? ` ${fields}` : ""}`;
  return `${value.constructor?.name ?? "Object"} ${SHOWN_AS in value ? inner(value[SHOWN_AS]()) : fields}`;
}

/** @param {unknown} value Not an object. */
function showScalar(value) {
  if (typeof value === "string") return quote(value);
  if (typeof value === "bigint") return `${value}n`;
  if (typeof value === "function") return `[Function: ${value.name || "(anonymous)"}]`;
  return value === 0 && 1 / value < 0 ? "-0" : String(value);
}

/**
 * @param {Walk} walk
 * @param {unknown} value
 * @param {number} depth
 */
function show(walk, value, depth) {
  try {
    if (typeof value !== "object" || value === null) {
      const text = showScalar(value);
      walk.characters += text.length;
      return text;
    }
    for (let i = 0; i < depth; i++) if (walk.ancestors[i] === value) return "[Circular]";
    if (depth > MAX_DEPTH) return `[${kindOf(value)}]`;
    walk.ancestors[depth] = value;
    return showObject(walk, value, depth);
  } catch {
    return "[unreadable]";
  }
}

/** @param {unknown} value */
const inspect = (value) => show({ ancestors: create(null), characters: 0 }, value, 0);

module.exports = { inspect };
