"use strict";
// URL and URLSearchParams, over Node's parser.

const { SHOWN_AS } = require("./intrinsics.js");
const { ask, iterateEntries, toPairs } = require("./web.js");

/** @typedef {[string, string]} Pair */

const URL_PARTS = "href origin protocol username password host hostname port pathname search hash".split(" ");

/** @type {(params: URLSearchParams, search: string, onChange: (query: string) => void) => void} */
let link;

class URLSearchParams {
  /** @type {Pair[]} */
  #pairs;
  /** @type {((query: string) => void) | undefined} */
  #onChange;

  static {
    link = (params, search, onChange) => {
      params.#pairs = ask("parseQuery", search);
      params.#onChange = onChange;
    };
  }

  /** @param {unknown} init */
  constructor(init = "") {
    this.#pairs = typeof init === "object" ? toPairs(init) : ask("parseQuery", `${init}`);
  }

  #changed() {
    this.#onChange?.(this.toString());
  }

  /**
   * @param {unknown} name
   * @param {unknown} [value]
   */
  #matcher(name, value) {
    return (/** @type {Pair} */ pair) => pair[0] === `${name}` && (value === undefined || pair[1] === `${value}`);
  }

  get size() {
    return this.#pairs.length;
  }

  append(/** @type {unknown} */ name, /** @type {unknown} */ value) {
    this.#pairs.push([`${name}`, `${value}`]);
    this.#changed();
  }

  set(/** @type {unknown} */ name, /** @type {unknown} */ value) {
    const matches = this.#matcher(name);
    const first = this.#pairs.find(matches);
    if (!first) return this.append(name, value);
    first[1] = `${value}`;
    this.#pairs = this.#pairs.filter((pair) => pair === first || !matches(pair));
    this.#changed();
  }

  delete(/** @type {unknown} */ name, /** @type {unknown} */ value) {
    const matches = this.#matcher(name, value);
    this.#pairs = this.#pairs.filter((pair) => !matches(pair));
    this.#changed();
  }

  sort() {
    this.#pairs.sort(([a], [b]) => (a < b ? -1 : Number(a > b)));
    this.#changed();
  }

  get(/** @type {unknown} */ name) {
    return this.#pairs.find(this.#matcher(name))?.[1] ?? null;
  }

  getAll(/** @type {unknown} */ name) {
    return this.#pairs.filter(this.#matcher(name)).map((pair) => pair[1]);
  }

  has(/** @type {unknown} */ name, /** @type {unknown} */ value) {
    return this.#pairs.some(this.#matcher(name, value));
  }

  /** @returns {Generator<Pair>} */
  *entries() {
    for (let i = 0; i < this.#pairs.length; i++) yield [...this.#pairs[i]];
  }

  toString() {
    return ask("formatQuery", this.#pairs);
  }

  [SHOWN_AS]() {
    return this.toString();
  }
}

iterateEntries(URLSearchParams.prototype);

class URL {
  /** @type {Record<string, string>} */
  #parts;
  /** @type {URLSearchParams | undefined} */
  #params;

  static {
    for (const part of URL_PARTS) {
      Object.defineProperty(this.prototype, part, {
        configurable: true,
        enumerable: true,
        /** @this {URL} */
        get() {
          return this.#parts[part];
        },
        /** @this {URL} */
        set(value) {
          if (part === "origin") return;
          this.#change(part, `${value}`);
          if (this.#params) this.#link(this.#params);
        },
      });
    }
  }

  /**
   * @param {unknown} input
   * @param {unknown} [base]
   */
  constructor(input, base) {
    this.#parts = ask("parseUrl", `${input}`, base === undefined ? null : `${base}`);
  }

  static parse(/** @type {unknown} */ input, /** @type {unknown} */ base) {
    try {
      return new URL(input, base);
    } catch {
      return null;
    }
  }

  static canParse(/** @type {unknown} */ input, /** @type {unknown} */ base) {
    return URL.parse(input, base) !== null;
  }

  #change(/** @type {string} */ part, /** @type {string} */ value) {
    this.#parts = ask("changeUrl", this.#parts.href, part, value);
  }

  #link(/** @type {URLSearchParams} */ params) {
    link(params, this.#parts.search, (query) => this.#change("search", query));
    return params;
  }

  get searchParams() {
    return (this.#params ??= this.#link(new URLSearchParams()));
  }

  toString() {
    return this.#parts.href;
  }

  toJSON() {
    return this.#parts.href;
  }

  [SHOWN_AS]() {
    return this.#parts.href;
  }
}

module.exports = { URL, URLSearchParams };
