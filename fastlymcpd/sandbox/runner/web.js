"use strict";
// Node's own URL parser, codecs and digests, for the web globals in the context. Arguments and answers are JSON; bytes
// are strings of one character a byte.

const MAX_RANDOM_BYTES = 65536;
const URL_PARTS = /** @type {const} */ ([
  "href",
  "origin",
  "protocol",
  "username",
  "password",
  "host",
  "hostname",
  "port",
  "pathname",
  "search",
  "hash",
]);

/** @type {Map<number, InstanceType<typeof TextDecoder>>} Decoders that are in the middle of a stream. */
const streams = new Map();

/** @param {URL} url */
const urlParts = (url) => Object.fromEntries(URL_PARTS.map((part) => [part, url[part]]));

/** @param {string} bytes */
const toBuffer = (bytes) => Buffer.from(bytes, "latin1");

/** @type {Record<string, (...args: any[]) => unknown>} */
const OPERATIONS = {
  parseUrl: (input, base) => urlParts(new URL(input, base ?? undefined)),
  changeUrl: (href, part, value) => urlParts(Object.assign(new URL(href), { [part]: value })),
  parseQuery: (query) => [...new URLSearchParams(query)],
  formatQuery: (pairs) => new URLSearchParams(pairs).toString(),
  atob: (text) => atob(text),
  btoa: (bytes) => btoa(bytes),
  encode: (text) => Buffer.from(text).toString("latin1"),
  encodeUpTo(text, room) {
    const bytes = Buffer.alloc(room);
    const { read, written } = new TextEncoder().encodeInto(text, bytes);
    return { read, bytes: bytes.toString("latin1", 0, written) };
  },
  encodingName: (label) => new TextDecoder(label).encoding,
  decode(id, { encoding, fatal, ignoreBOM }, bytes, stream) {
    const decoder = streams.get(id) ?? new TextDecoder(encoding, { fatal, ignoreBOM });
    streams.delete(id);
    const text = decoder.decode(toBuffer(bytes), { stream });
    if (stream) streams.set(id, decoder);
    return text;
  },
  randomUUID: () => require("node:crypto").randomUUID(),
  randomBytes(count) {
    if (count > MAX_RANDOM_BYTES) {
      throw new DOMException(`The requested length exceeds ${MAX_RANDOM_BYTES} bytes`, "QuotaExceededError");
    }
    return require("node:crypto").randomBytes(count).toString("latin1");
  },
  digest: (algorithm, bytes) =>
    require("node:crypto").createHash(algorithm).update(toBuffer(bytes)).digest().toString("latin1"),
};

/** @type {Services["web"]} */
function perform(name, args) {
  try {
    return JSON.stringify({ value: OPERATIONS[name](...JSON.parse(args)), error: null });
  } catch (error) {
    const { name, message } = /** @type {Error} */ (error);
    return JSON.stringify({ value: null, error: { name, message } });
  }
}

module.exports = { perform };
