"use strict";
// Random values and digests, from Node's OpenSSL.

const { fromBytes, toBytes, view } = require("./bytes.js");
const { typedArrayName } = require("./intrinsics.js");
const { DOMException, ask } = require("./web.js");

const DIGESTS = ["SHA-1", "SHA-256", "SHA-384", "SHA-512"];

const crypto = {
  randomUUID: () => ask("randomUUID"),

  /** @param {any} array */
  getRandomValues(array) {
    if (!/int/i.test(typedArrayName(array) ?? "")) {
      throw new DOMException("The argument must be an integer typed array, such as a Uint8Array", "TypeMismatchError");
    }
    view(array).set(toBytes(ask("randomBytes", array.byteLength)));
    return array;
  },

  subtle: {
    /**
     * @param {any} algorithm
     * @param {unknown} bytes
     */
    async digest(algorithm, bytes) {
      const name = `${algorithm?.name ?? algorithm}`.toUpperCase();
      if (!DIGESTS.includes(name)) {
        throw new DOMException(`Unrecognized algorithm name; use one of ${DIGESTS.join(", ")}`, "NotSupportedError");
      }
      return toBytes(ask("digest", name.replace("-", ""), fromBytes(bytes))).buffer;
    },
  },
};

module.exports = { crypto };
