"use strict";
// A result that is too large, reduced to what a model needs in order to ask again: how much there is, what the first
// of it looks like, and how to narrow it. Works on parsed JSON. Every `room` is in bytes of JSON.

const { clip, shorten } = require("./text.js");

const MAX_ITEMS = 10;
const MAX_KEYS = 30;
const MAX_RECORD_KEYS = 100;
const MAX_FIELDS = 50;
const KEY_CHARACTERS = 200;
// When no record fits whole, a few reduced ones show more than one does.
const REDUCED_ITEMS = 3;
// The shortest summary of any value fits in this many bytes.
const SUMMARY_BYTES = 48;
// Enough for what surrounds a record: the total, the field names and the hint.
const SHAPE_BYTES = 2000;
const IDENTIFIER = /^[A-Za-z_$][\w$]{0,39}$/;
const TELLING_FIELDS = ["id", "name", "number", "key", "type", "status"];

/** @typedef {Record<string, unknown>} Fields */

/** @type {Map<unknown, number>} The large values are asked about several times. */
const sizes = new Map();

/** @param {unknown} value */
function size(value) {
  const bytes = sizes.get(value) ?? Buffer.byteLength(JSON.stringify(value));
  sizes.set(value, bytes);
  return bytes;
}

/**
 * @param {unknown} value
 * @returns {value is Fields}
 */
const isRecord = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

/**
 * The keys of the first records, as many as fit.
 * @param {unknown[]} items
 * @param {number} room
 */
function fieldNames(items, room) {
  const records = items.slice(0, MAX_ITEMS).filter(isRecord);
  const names = [...new Set(records.flatMap((record) => Object.keys(record).slice(0, MAX_FIELDS)))];
  const shown = names.slice(0, MAX_FIELDS).map((name) => shorten(name, KEY_CHARACTERS));
  return shown.filter((name) => (room -= size(name) + 1) >= 0);
}

/**
 * @param {string} text
 * @param {number} room
 */
function fitString(text, room) {
  const suffix = ` [${text.length} chars, truncated]`;
  // A character takes one to six bytes, so scale down until it fits.
  for (let characters = room - size(suffix); ;) {
    const head = clip(text, characters);
    const bytes = size(head + suffix);
    if (bytes <= room || head === "") return head + suffix;
    characters = Math.floor((head.length * (room - size(suffix))) / (bytes - size(suffix)));
  }
}

/**
 * @param {unknown[]} array
 * @param {number} room
 * @param {Fields} extra
 */
function fitArray(array, room, extra = {}) {
  const names = fieldNames(array, room / 4);
  /** @type {unknown[]} */
  const items = [];
  const _fields = names.length ? names : undefined;
  const shape = { _type: "array", _total: array.length, _showing: MAX_ITEMS, _fields, ...extra, items };
  let left = room - size(shape);
  if (left < SUMMARY_BYTES) return `[Array: ${array.length} items]`;
  for (const item of array.slice(0, MAX_ITEMS)) {
    const bytes = size(item) + 1;
    if (bytes > left) break;
    items.push(item);
    left -= bytes;
  }
  if (items.length === 0) {
    const count = left >= 1000 * REDUCED_ITEMS ? Math.min(array.length, REDUCED_ITEMS) : 1;
    items.push(...array.slice(0, count).map((item) => fit(item, Math.floor(left / count) - 1)));
  }
  return { ...shape, _showing: items.length };
}

/**
 * The first keys of `record`. Small values stay whole, and the large ones share what is left.
 * @param {Fields} record
 * @param {string[]} keys
 * @param {number} room
 */
function fitFields(record, keys, room) {
  /** @type {Map<string, {value: unknown, bytes: number}>} */
  const fields = new Map();
  let left = room - size({});
  let reserved = 0;
  for (const key of keys) {
    const short = shorten(key, KEY_CHARACTERS);
    const name = fields.has(short) ? `${short} (${fields.size + 1})` : short;
    const bytes = size(record[key]);
    const nameBytes = size(name) + ":,".length;
    reserved += Math.min(bytes, SUMMARY_BYTES);
    if (nameBytes + reserved > left) break;
    left -= nameBytes;
    fields.set(name, { value: record[key], bytes });
  }
  const smallestFirst = [...fields.values()].sort((a, b) => a.bytes - b.bytes);
  for (const [index, field] of smallestFirst.entries()) {
    field.value = fit(field.value, Math.floor(left / (smallestFirst.length - index)), field.bytes);
    left -= size(field.value);
  }
  return Object.fromEntries([...fields].map(([name, field]) => [name, field.value]));
}

/**
 * @param {Fields} record
 * @param {number} room
 * @param {Fields} extra
 */
function fitObject(record, room, extra = {}) {
  const keys = Object.keys(record);
  const shape = { _type: "object", _totalKeys: keys.length, _showing: MAX_RECORD_KEYS, ...extra, preview: {} };
  const left = room - size(shape);
  if (left < SUMMARY_BYTES) return `{Object: ${keys.length} keys}`;
  const fields = fitFields(record, keys.slice(0, keys.length > MAX_RECORD_KEYS ? MAX_KEYS : undefined), left);
  const showing = Object.keys(fields).length;
  // A record that keeps all its keys keeps its shape too.
  return showing === keys.length && !extra._hint ? fields : { ...shape, _showing: showing, preview: fields };
}

/**
 * @param {unknown} value
 * @param {number} room At least SUMMARY_BYTES, unless the value is smaller.
 * @returns {unknown}
 */
function fit(value, room, bytes = size(value)) {
  if (bytes <= room) return value;
  if (typeof value === "string") return fitString(value, room);
  return Array.isArray(value) ? fitArray(value, room) : fitObject(/** @type {Fields} */ (value), room);
}

/**
 * @param {unknown[]} array
 * @param {string} path How the snippet reaches the array.
 */
function arrayAdvice(array, path) {
  const [first] = array;
  const slice = `\`${path}.slice(0, ${Math.max(1, Math.min(MAX_ITEMS, Math.floor(array.length / 2)))})\``;
  if (!isRecord(first)) return `Return a part, such as ${slice}, or filter or count in the snippet.`;
  const names = Object.keys(first).filter((name) => IDENTIFIER.test(name));
  const small = names.filter((name) => typeof first[name] !== "object" && size(first[name]) <= KEY_CHARACTERS);
  const telling = new Set([...TELLING_FIELDS.filter((name) => small.includes(name)), ...small]);
  const picks = [...telling].slice(0, 3).map((name) => `${name}: x.${name}`);
  const list = names.find((name) => Array.isArray(first[name]));
  if (list) picks.push(`${list}: x.${list}?.length`);
  if (picks.length === 0) return `Return a part, such as ${slice}, or only the fields that you need.`;
  return `Return only the fields that you need, such as \`${path}.map((x) => ({ ${picks.join(", ")} }))\`, or a part, such as ${slice}.`;
}

/**
 * Descends into the field that holds most of the bytes, until no field does.
 * @param {unknown} value
 * @param {string} path
 * @returns {{bulk: unknown, path: string}}
 */
function bulkOf(value, path) {
  if (isRecord(value) && Object.keys(value).length <= MAX_RECORD_KEYS) {
    const half = size(value) / 2;
    const key = Object.keys(value).find((key) => IDENTIFIER.test(key) && size(value[key]) > half);
    if (key) return bulkOf(value[key], `${path}.${key}`);
  }
  return { bulk: value, path };
}

/**
 * @param {unknown} value
 * @param {string} path
 */
function advice(value, path) {
  if (Array.isArray(value)) return arrayAdvice(value, path);
  if (!isRecord(value)) return `Return a part, such as \`${path}.slice(0, 10000)\`, or only the lines that you need.`;
  const count = Math.max(1, Math.min(MAX_KEYS, Math.floor(Object.keys(value).length / 2)));
  return `Return only the keys that you need, such as \`Object.fromEntries(Object.entries(${path}).slice(0, ${count}))\`.`;
}

/**
 * @param {unknown} value
 * @param {number} usualRoom
 * @param {number} mostRoom Taken only as far as it lets the first record be whole.
 */
function preview(value, usualRoom, mostRoom) {
  const { bulk, path } = bulkOf(value, "result");
  const _hint = advice(bulk, path);
  const forFirst = Array.isArray(bulk) && isRecord(bulk[0]) ? size(bulk[0]) + SHAPE_BYTES : 0;
  const room = forFirst <= mostRoom ? Math.max(usualRoom, forFirst) : usualRoom;
  if (Array.isArray(value)) return fitArray(value, room, { _hint });
  if (isRecord(value)) return fitObject(value, room, { _hint });
  const text = String(value);
  const shape = { _type: typeof value, _length: text.length, _hint, head: "" };
  return { ...shape, head: fit(text, room - size(shape)) };
}

module.exports = { preview };
