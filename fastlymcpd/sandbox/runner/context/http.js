"use strict";
// Headers and Response, as containers. Node's own come with its whole HTTP client.

const { fromBytes, toBytes } = require("./bytes.js");
const { TextDecoder, TextEncoder } = require("./encoding.js");
const { SHOWN_AS, kindOf } = require("./intrinsics.js");
const { iterateEntries, toPairs } = require("./web.js");

/** @param {unknown} name */
function headerName(name) {
  if (!/^[\w!#$%&'*+.^`|~-]+$/.test(`${name}`)) throw new TypeError(`"${name}" is an invalid header name`);
  return `${name}`.toLowerCase();
}

/** @param {unknown} value */
function headerValue(value) {
  const text = `${value}`.trim();
  if (/[\0\r\n]/.test(text)) throw new TypeError("A header value cannot hold a line break or a NUL");
  return text;
}

class Headers {
  /** @type {Map<string, string[]>} */
  #values = new Map();

  /** @param {unknown} [init] */
  constructor(init) {
    for (const [name, value] of toPairs(init)) this.append(name, value);
  }

  append(/** @type {unknown} */ name, /** @type {unknown} */ value) {
    this.#values.set(headerName(name), [...(this.#values.get(headerName(name)) ?? []), headerValue(value)]);
  }

  set(/** @type {unknown} */ name, /** @type {unknown} */ value) {
    this.#values.set(headerName(name), [headerValue(value)]);
  }

  delete(/** @type {unknown} */ name) {
    this.#values.delete(headerName(name));
  }

  get(/** @type {unknown} */ name) {
    return this.#values.get(headerName(name))?.join(", ") ?? null;
  }

  getSetCookie() {
    return [...(this.#values.get("set-cookie") ?? [])];
  }

  has(/** @type {unknown} */ name) {
    return this.#values.has(headerName(name));
  }

  /** @returns {Generator<[string, string]>} */
  *entries() {
    for (const name of [...this.#values.keys()].sort()) {
      // Cookies can hold commas, so they are never joined.
      for (const value of name === "set-cookie" ? this.getSetCookie() : [this.get(name) ?? ""]) yield [name, value];
    }
  }

  [SHOWN_AS]() {
    return Object.fromEntries([...this.entries()].map(([name]) => [name, this.get(name)]));
  }
}

iterateEntries(Headers.prototype);

class Response {
  #bytes;
  #used = false;

  /**
   * @param {unknown} [body]
   * @param {{status?: unknown, statusText?: unknown, headers?: unknown}} [init]
   */
  constructor(body, init) {
    const isBinary = typeof body === "object" && body !== null && kindOf(body) === "Binary";
    this.#bytes = isBinary ? toBytes(fromBytes(body)) : new TextEncoder().encode(body ?? "");
    this.status = Number(init?.status ?? 200);
    this.statusText = `${init?.statusText ?? ""}`;
    this.headers = new Headers(init?.headers);
  }

  get ok() {
    return this.status >= 200 && this.status < 300;
  }

  get bodyUsed() {
    return this.#used;
  }

  async arrayBuffer() {
    if (this.#used) throw new TypeError("Body has already been read");
    this.#used = true;
    return this.#bytes.buffer;
  }

  async text() {
    return new TextDecoder().decode(await this.arrayBuffer());
  }

  async json() {
    return JSON.parse(await this.text());
  }
}

module.exports = { Headers, Response };
