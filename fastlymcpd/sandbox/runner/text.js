"use strict";
// All truncation of text happens here. The listener encrypts secrets afterwards, by pattern, and half a secret matches
// no pattern, so it would be shown in the clear.

const ELLIPSIS = "…";
const WRAPPER_OPENER = "{ENCRYPTED:";
const TOKEN_CHARACTER = /[A-Za-z0-9+/_.-]/;
// More than the longest secret, so that the prefix or the mixed case of any that spans the cut is examined.
const LOOKAROUND_CHARACTERS = 600;
const HARMLESS = /^(?:[a-z0-9]*|(.)\1*)$/;
// An escape just before a word as long as one of the two secrets that are known only by their length.
const ESCAPE_BEFORE_TOKEN =
  /(?:\\[bfnrt]|\\u[0-9a-fA-F]{4}|(?:%|\\x)[0-9a-fA-F]{2})(?=[\w-]{32}(?![\w-])|[A-Za-z0-9+/]{40}(?![\w+/-]))/g;
// JSON.parse quotes the ten characters on each side of a fault, wherever that cuts.
const PARSER_QUOTE = /(\.{3})?"(.{1,20})"(\.{3})?(?= is not valid JSON)/gs;
// V8 cuts a long value that it quotes in a message, and marks the place in one of these ways.
const ENGINE_CUT = /(?<![\w+/.-])[\w+/.-]+(?=<\.{3}>|… to a BigInt)|(?<=<\.{3}>)[\w+/.-]+/g;

/**
 * @param {string} text
 * @param {number} cut
 */
function outsideToken(text, cut) {
  if (!TOKEN_CHARACTER.test(text[cut])) return cut;
  if (HARMLESS.test(text.slice(Math.max(0, cut - LOOKAROUND_CHARACTERS), cut + LOOKAROUND_CHARACTERS))) return cut;
  while (cut > 0 && TOKEN_CHARACTER.test(text[cut - 1])) cut -= 1;
  return cut;
}

/**
 * @param {string} text
 * @param {number} cut
 */
function outsideWrapper(text, cut) {
  const opener = text.lastIndexOf(WRAPPER_OPENER, cut - 1);
  return opener >= 0 && opener < cut && !text.slice(opener, cut).includes("}") ? opener : cut;
}

/**
 * The longest start of `text`, of at most `characters`, that splits no secret, wrapper or surrogate pair.
 * @param {string} text
 * @param {number} characters
 */
function clip(text, characters) {
  if (text.length <= characters) return text;
  if (characters <= 0) return "";
  const cut = outsideWrapper(text, outsideToken(text, characters));
  return text.slice(0, (text.codePointAt(cut - 1) ?? 0) > 0xffff ? cut - 1 : cut);
}

/**
 * Clips, and ends in an ellipsis if it did.
 * @param {string} text
 * @param {number} characters
 */
function shorten(text, characters) {
  return text.length <= characters ? text : clip(text, characters - ELLIPSIS.length) + ELLIPSIS;
}

/** @type {(match: string, before: string | undefined, quote: string, after: string | undefined) => string} */
function withoutCutTokens(_match, before = "", quote, after = "") {
  let start = 0;
  while (before && TOKEN_CHARACTER.test(quote.charAt(start))) start += 1;
  let end = quote.length;
  while (after && TOKEN_CHARACTER.test(quote.charAt(end - 1))) end -= 1;
  return `${before}"${quote.slice(start, end)}"${after}`;
}

/**
 * Shortens text that is only for reading. It may hold JSON or source code, where the `n` of `\n` runs into a secret
 * that follows and hides its shape, so a space is put between them.
 * @param {string} text
 * @param {number} characters
 */
function readable(text, characters) {
  return shorten(text.replace(ESCAPE_BEFORE_TOKEN, "$& "), characters);
}

/**
 * The same, for text that may hold a message of V8's, which cuts what it quotes.
 * @param {string} text
 * @param {number} characters
 */
function excerpt(text, characters) {
  if (text.includes(" is not valid JSON")) text = text.replace(PARSER_QUOTE, withoutCutTokens);
  if (text.includes("<...>") || text.includes("… to a BigInt")) text = text.replace(ENGINE_CUT, "");
  return readable(text, characters);
}

const LINE_BREAK = /\r\n|[\n\r\u2028\u2029]/;

/**
 * @param {string} before All of the code that comes before the inserted text.
 * @param {string} inserted
 * @returns {import("./program.js").Insertion}
 */
function insertionAfter(before, inserted) {
  const lines = before.split(LINE_BREAK);
  return { line: lines.length, column: lines[lines.length - 1].length, length: inserted.length };
}

/**
 * A column of the compiled text, as it is in the code that was sent.
 * @param {import("./program.js").Insertion | undefined} insertion
 * @param {number} line
 * @param {number} column
 */
function originalColumn(insertion, line, column) {
  if (insertion?.line !== line || column <= insertion.column) return column;
  return Math.max(insertion.column + 1, column - insertion.length);
}

module.exports = { LINE_BREAK, insertionAfter, originalColumn, clip, excerpt, readable, shorten };
