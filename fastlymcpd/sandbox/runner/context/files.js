"use strict";
// `fastly.file(name)`. It is only a name: the broker reads the file, or sends it where it is given as an option.

const { TypeError, flat, random, slice, withHint } = require("./intrinsics.js");

const USAGE =
  "Pass the file itself as an option's value, or read it: `await file.text()`, `.bytes()` or `.csv(...columns)`.";

/** Stands for a file in the options that are being written. It is random, so that no data can pass for a file. */
let key = "";
let used = false;

function notAValue() {
  return withHint(new TypeError("fastly.file() gives a reference to a file, not its contents"), USAGE);
}

class InputFile {
  #read;

  /**
   * @param {unknown} name
   * @param {(options: object) => Promise<any>} read
   */
  constructor(name, read) {
    if (typeof name !== "string") throw new TypeError('fastly.file takes a name, as in fastly.file("main.vcl")');
    this.name = name;
    this.#read = read;
  }

  text() {
    return this.#read({ name: this.name, as: "text" });
  }

  bytes() {
    return this.#read({ name: this.name, as: "bytes" });
  }

  csv(/** @type {unknown[]} */ ...columns) {
    return this.#read({ name: this.name, as: "csv", columns: flat(columns) });
  }

  toJSON() {
    if (!key) throw notAValue();
    used = true;
    return { __proto__: null, [key]: this.name };
  }

  toString() {
    throw notAValue();
  }
}

/**
 * A call's options as JSON, with `$fileKey` added if they hold a file.
 * @param {unknown} options
 */
function optionsJson(options) {
  key = `$file${random()}`;
  used = false;
  try {
    const json = require("./options.js").optionsJson(options);
    return used && json[0] === "{" ? `${slice(json, 0, -1)},"$fileKey":"${key}"}` : json;
  } finally {
    key = "";
  }
}

module.exports = { InputFile, optionsJson };
