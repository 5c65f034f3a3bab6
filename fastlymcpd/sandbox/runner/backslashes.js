"use strict";
// JavaScript reads "\d" as "d" and "\1" as a control character, which silently breaks the regular expressions in VCL.
// This finds such escapes in the snippet's literals, and then looks for the text around each in a call's options.
// A string does not remember which literal it came from, so the match is by content.

const { isUtf8 } = require("node:buffer");
const { findLiterals } = require("./tokenizer.js");

/** @typedef {import("./tokenizer.js").Literal} Literal */
/** @typedef {{line: number, escape: string}} LostBackslash */
/**
 * Text whose presence in an option shows that an escape was lost.
 * @typedef {object} Fragment
 * @property {string} text
 * @property {boolean} isDistinctive Otherwise it could be there by chance, and counts only in a pattern or in VCL.
 * @property {boolean} isSpliced Whether replace or join puts it into other text.
 * @property {LostBackslash} lost
 */

const CONTEXT_CHARACTERS = 8;
const DISTINCTIVE_CHARACTERS = 4;
const ESCAPE = /\\(?:u\{[\da-fA-F]+\}|u[\da-fA-F]{4}|x[\da-fA-F]{2}|[0-3][0-7]{0,2}|[4-7][0-7]?|\r\n|[^])/gu;
const INTENDED = /^\\(?:[nrtfv\\"'`/\r\n\u2028\u2029]|[ux].)/;
/** @type {Record<string, string>} */
const CONTROLS = { b: "\b", f: "\f", n: "\n", r: "\r", t: "\t", v: "\v" };
// What is searched for or logged does not become part of any value.
const NOT_A_VALUE =
  /(?:\. (?:split|replace|replaceAll|match|matchAll|search|test|includes|indexOf|startsWith|endsWith)|console \. \w+) \($/;
const SPLICED = /(?:replace(?:All)? \( \S+ ,|\. join \()$/;
const RARE_IN_PROSE = /[^\P{Cc}\n\r\t]|\w[+*{]|[[(|^]\S/u;
const PATTERN_OR_VCL = /[~^]|\$$|\.[*+]|\(\?|regsub/;
const BASE64 = /^[A-Za-z0-9+/]{4,}={0,2}$/;

/** @param {string} escape */
function valueOf(escape) {
  const rest = escape.slice(1);
  if (/^[ux]./.test(rest)) return String.fromCodePoint(Math.min(parseInt(rest.replace(/[ux{}]/g, ""), 16), 0x10ffff));
  if (/^[0-7]/.test(rest)) return String.fromCharCode(parseInt(rest, 8));
  return /^[\r\n\u2028\u2029]/.test(rest) ? "" : (CONTROLS[rest] ?? rest);
}

/**
 * A literal's value, and where in that value and in the source each lost escape is.
 * @param {Literal} literal
 */
function evaluate({ raw, start, kind }) {
  /** @type {{escape: string, index: number, position: number}[]} */
  const losses = [];
  let shrunk = 0;
  const value = raw.replace(ESCAPE, (escape, /** @type {number} */ offset) => {
    // In a template these keep `${` from starting a substitution, or put a dollar sign before one.
    const guardsDollar = kind !== "string" && /^.?(?:\\\$(?:\\?\{|$)|\$\\\{)/s.test(around(raw, offset));
    if (!INTENDED.test(escape) && !guardsDollar)
      losses.push({ escape, index: offset - shrunk, position: start + offset });
    const character = valueOf(escape);
    shrunk += escape.length - character.length;
    return character;
  });
  return { value, losses };
}

/**
 * The character before an escape, and the four from its backslash on.
 * @param {string} raw
 * @param {number} offset
 */
const around = (raw, offset) => (raw[offset - 1] ?? " ") + raw.slice(offset, offset + 4);

/**
 * The text around a lost escape, within its line. Each side is also taken alone, in case the snippet edits the other.
 * @param {string} value
 * @param {number} index
 */
function fragmentsAt(value, index) {
  const left = value.slice(Math.max(0, index - CONTEXT_CHARACTERS), index).replace(/^.*\n|^\s+/s, "");
  const right = value.slice(index + 1, index + 1 + CONTEXT_CHARACTERS).replace(/\s*\n.*|\s+$/s, "");
  const whole = left + value[index] + right;
  const sides = [left + value[index], value[index] + right].filter((side) => side.length >= DISTINCTIVE_CHARACTERS);
  return [
    { text: whole, isDistinctive: whole.length >= DISTINCTIVE_CHARACTERS || RARE_IN_PROSE.test(whole) },
    ...sides.filter((side) => side !== whole).map((text) => ({ text, isDistinctive: false })),
  ];
}

/**
 * Every key and string in a JSON value, and what each holds if it is itself JSON, Base64 or percent-encoded.
 * @param {unknown} options
 */
function* textsIn(options) {
  const pending = [options];
  while (pending.length) {
    const value = pending.pop();
    if (typeof value === "string") {
      yield value;
      pending.push(decoded(value));
    } else if (Array.isArray(value)) for (const item of value) pending.push(item);
    else if (value && typeof value === "object") pending.push(Object.entries(value));
  }
}

/** @param {string} text */
function decoded(text) {
  if (text.length % 4 === 0 && BASE64.test(text)) {
    const bytes = Buffer.from(text, "base64");
    return isUtf8(bytes) ? bytes.toString() : undefined;
  }
  try {
    if (/^\s*[{["]/.test(text)) return JSON.parse(text);
    return /^\S*%[\dA-F]{2}\S*$/.test(text.slice(0, 1000)) ? decodeURIComponent(text.replaceAll("+", " ")) : undefined;
  } catch {
    return undefined;
  }
}

class LostBackslashes {
  /** @type {Map<string, Fragment>} */
  #fragments = new Map();
  /** @type {Set<string>} The values of the literals that lost nothing. */
  #intact = new Set();

  /** @param {string} source */
  constructor(source) {
    let line = 1;
    let counted = 0;
    for (const literal of findLiterals(source)) {
      const { kind, before, raw } = literal;
      if (NOT_A_VALUE.test(before) || (before.endsWith("RegExp (") && !source.includes(".source"))) continue;
      // A tag other than String.raw may use either the raw text or the value.
      if (kind === "tagged") this.#intact.add(raw);
      if (kind === "tagged" && before.endsWith("raw")) continue;
      const { value, losses } = evaluate(literal);
      if (losses.length === 0) this.#intact.add(value);
      for (const { escape, index, position } of losses) {
        for (; counted < position; counted++) if (source[counted] === "\n") line += 1;
        for (const { text, isDistinctive } of fragmentsAt(value, index)) {
          if (this.#fragments.has(text) || (kind === "tagged" && !isDistinctive)) continue;
          this.#fragments.set(text, { text, isDistinctive, isSpliced: SPLICED.test(before), lost: { line, escape } });
        }
      }
    }
  }

  /**
   * Adds `$lostBackslash` to options that hold damaged text. The broker knows which calls write, and refuses those.
   * @param {string} optionsJson
   */
  mark(optionsJson) {
    if (this.#fragments.size === 0 || !optionsJson.startsWith("{")) return optionsJson;
    const options = JSON.parse(optionsJson);
    const texts = [...new Set(textsIn(Object.values(options)))].filter((text) => !this.#intact.has(text));
    for (const fragment of this.#fragments.values()) {
      if (texts.some((text) => this.#holds(text, fragment))) {
        return JSON.stringify({ ...options, $lostBackslash: fragment.lost });
      }
    }
    return optionsJson;
  }

  /**
   * @param {string} text
   * @param {Fragment} fragment
   */
  #holds(text, fragment) {
    if (!text.includes(fragment.text)) return false;
    if (!fragment.isDistinctive && text !== fragment.text && !PATTERN_OR_VCL.test(text)) return false;
    // An occurrence does not count if an intact literal accounts for it, or if its backslash is there.
    // A plain value accounts for nothing that may have been spliced into it, as by host.replaceAll(".", "\.").
    const sources = [...this.#intact]
      .filter((value) => value !== fragment.text && value.includes(fragment.text))
      .filter((value) => !fragment.isSpliced || PATTERN_OR_VCL.test(value));
    const explained = [...sources.sort((a, b) => b.length - a.length), `\\${fragment.text}`];
    return explained.reduce((rest, value) => rest.replaceAll(value, "\n"), text).includes(fragment.text);
  }
}

module.exports = { LostBackslashes };
