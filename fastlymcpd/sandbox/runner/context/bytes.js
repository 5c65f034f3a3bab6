"use strict";
// Bytes cross to Node as strings of one character a byte.

const {
  TypeError,
  Uint8Array,
  apply,
  charCodeAt,
  fromCharCode,
  isView,
  kindOf,
  typedArrayName,
} = require("./intrinsics.js");

// Few enough to pass as arguments.
const CHUNK_BYTES = 8192;

/**
 * A view of the same memory.
 * @param {any} source An ArrayBuffer or a view of one.
 */
function view(source) {
  if (isView(source)) return new Uint8Array(source.buffer, source.byteOffset, source.byteLength);
  if (typeof source === "object" && source !== null && kindOf(source) === "Binary") return new Uint8Array(source);
  throw new TypeError("Expected bytes, such as a Uint8Array. For text, use `new TextEncoder().encode(text)`");
}

/** @param {unknown} source */
function fromBytes(source) {
  const { buffer, byteOffset, length } = view(source);
  let text = "";
  for (let at = 0; at < length; at += CHUNK_BYTES) {
    const count = length - at < CHUNK_BYTES ? length - at : CHUNK_BYTES;
    text += apply(fromCharCode, undefined, new Uint8Array(buffer, byteOffset + at, count));
  }
  return text;
}

/** @param {string} text */
function toBytes(text) {
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = charCodeAt(text, i);
  return bytes;
}

/** @param {unknown} source */
const toBase64 = (source) => host("base64", fromBytes(source));

/** @param {any} source */
function summary(source) {
  const type = typedArrayName(source) ?? (isView(source) ? "DataView" : source.constructor.name);
  try {
    return `[${type}: ${view(source).length} bytes]`;
  } catch {
    return `[${type}: detached]`;
  }
}

module.exports = { fromBytes, summary, toBase64, toBytes, view };
