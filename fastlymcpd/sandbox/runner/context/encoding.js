"use strict";
// Text to bytes and back, and base64, over Node's codecs.

const { fromBytes, toBytes } = require("./bytes.js");
const { ask } = require("./web.js");

let lastDecoderId = 0;

class TextEncoder {
  get encoding() {
    return "utf-8";
  }

  encode(/** @type {unknown} */ text = "") {
    return toBytes(ask("encode", `${text}`));
  }

  encodeInto(/** @type {unknown} */ text, /** @type {Uint8Array} */ destination) {
    const { read, bytes } = ask("encodeUpTo", `${text}`, destination.length);
    destination.set(toBytes(bytes));
    return { read, written: bytes.length };
  }
}

class TextDecoder {
  #id = ++lastDecoderId;

  /**
   * @param {unknown} label
   * @param {{fatal?: unknown, ignoreBOM?: unknown}} [options]
   */
  constructor(label = "utf-8", options) {
    this.encoding = ask("encodingName", `${label}`);
    this.fatal = Boolean(options?.fatal);
    this.ignoreBOM = Boolean(options?.ignoreBOM);
  }

  /**
   * @param {unknown} [bytes]
   * @param {{stream?: unknown}} [options]
   */
  decode(bytes, options) {
    return ask("decode", this.#id, this, bytes === undefined ? "" : fromBytes(bytes), Boolean(options?.stream));
  }
}

module.exports = {
  TextEncoder,
  TextDecoder,
  atob: (/** @type {unknown} */ text) => ask("atob", `${text}`),
  btoa: (/** @type {unknown} */ text) => ask("btoa", `${text}`),
};
