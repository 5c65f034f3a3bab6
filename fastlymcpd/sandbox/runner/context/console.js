"use strict";
// The console. Each line goes out at once, so it survives whatever the snippet does next.

const { create, includes, join, keys, kindOf } = require("./intrinsics.js");
const { read, serialize } = require("./serialize.js");

const MAX_TABLE_ROWS = 100;

/** @param {unknown} value */
const inspect = (value) => require("./inspect.js").inspect(value);

/** @param {unknown} value */
const plain = (value) => (typeof value === "string" ? value : inspect(value));

/**
 * @param {string} specifier
 * @param {any} value
 */
function substitute(specifier, value) {
  if (specifier === "s") return plain(value);
  if (specifier === "j") return serialize(value).json;
  if (specifier === "c") return "";
  if (specifier === "o" || specifier === "O" || typeof value === "bigint") return inspect(value);
  if (typeof value === "symbol" || (typeof value === "object" && value !== null)) return "NaN";
  return inspect(specifier === "d" ? +value : specifier === "i" ? parseInt(value) : parseFloat(value));
}

/** @param {unknown[]} args */
function format(args) {
  const first = args[0];
  let text = args.length ? plain(first) : "";
  let next = 1;
  if (typeof first === "string" && args.length > 1 && includes(first, "%")) {
    text = "";
    for (let i = 0; i < first.length; i++) {
      const specifier = first[i] === "%" && i + 1 < first.length ? first[i + 1] : "";
      if (specifier === "%") text += first[i++];
      else if (specifier && next < args.length && includes("sdifjoOc", specifier)) {
        text += substitute(first[++i], args[next++]);
      } else text += first[i];
    }
  }
  for (; next < args.length; next++) text += ` ${plain(args[next])}`;
  return text;
}

/**
 * Rows of cells between bars, unpadded: the reader is a model, and pays for every space.
 * @param {any} data
 * @param {any} wanted The columns to show.
 */
function table(data, wanted) {
  const isRecord = (/** @type {unknown} */ value) =>
    typeof value === "object" && value !== null && includes("Array Object Instance", kindOf(value));
  if (!isRecord(data)) return plain(data);
  const indexes = keys(data);
  const count = indexes.length < MAX_TABLE_ROWS ? indexes.length : MAX_TABLE_ROWS;
  const rows = [];
  const found = create(null);
  for (let i = 0; i < count; i++) {
    const row = read(data, indexes[i]);
    rows[i] = isRecord(row) ? row : { Values: row };
    for (let names = keys(rows[i]), j = 0; j < names.length; j++) found[names[j]] = true;
  }
  const columns = isRecord(wanted) ? wanted : keys(found);
  let text = `(index) | ${join(columns, " | ")}`;
  for (let i = 0; i < count; i++) {
    text += `\n${indexes[i]}`;
    for (let j = 0; j < columns.length; j++)
      text += ` | ${columns[j] in rows[i] ? plain(read(rows[i], columns[j])) : ""}`;
  }
  return count < indexes.length ? `${text}\n... ${indexes.length - count} more` : text;
}

/**
 * @param {string} level
 * @returns {(...args: unknown[]) => void}
 */
function printer(level) {
  return (...args) => host("print", level, format(args));
}

/** @type {Record<string, number>} */
const started = create(null);

const console = {
  log: printer("log"),
  info: printer("info"),
  warn: printer("warn"),
  error: printer("error"),
  debug: printer("debug"),
  trace: printer("debug"),
  group: printer("log"),
  groupEnd() {},
  time: (label = "default") => void (started[label] = Date.now()),
  timeEnd: (label = "default") => host("print", "log", `${label}: ${Date.now() - started[label]}ms`),
  dir: (/** @type {unknown} */ value) => host("print", "log", inspect(value)),
  table: (/** @type {unknown} */ data, /** @type {unknown} */ columns) => host("print", "log", table(data, columns)),
  assert(/** @type {unknown} */ holds, /** @type {unknown[]} */ ...args) {
    if (!holds) host("print", "error", args.length ? `Assertion failed: ${format(args)}` : "Assertion failed");
  },
};

module.exports = { console };
