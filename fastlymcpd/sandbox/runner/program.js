"use strict";
// Compiles a snippet that is not plain JavaScript ending in `return`: one of another shape (shapes.js), or TypeScript.

const { ENDING } = require("./realm.js");
const { findEnding, withoutExports } = require("./shapes.js");
const { LINE_BREAK, insertionAfter, originalColumn } = require("./text.js");

/** @typedef {InstanceType<typeof import("./realm.js").Realm>} Realm */
/** @typedef {{name: string, message: string, line: number, column: number}} Mistake */
/** @typedef {{line: number, column: number, length: number}} Insertion Text that was put in, after that many columns. */
/** @typedef {{compiled: Function, insertion?: Insertion}} Program */

/**
 * @param {Realm} realm
 * @param {string} text
 * @param {Insertion} [insertion]
 * @returns {Program | Mistake}
 */
function attempt(realm, text, insertion) {
  try {
    return { compiled: realm.compile(text), insertion };
  } catch (error) {
    // Safe to read, since none of the snippet has run. Node tells where a syntax error is only by heading its stack
    // with `file:line`, the line, and carets under the place.
    const { name, message, stack } = /** @type {Error} */ (error);
    const [place, , carets = ""] = String(stack).split("\n");
    const line = Number(/^user-code:(\d+)$/.exec(place)?.[1] ?? 1);
    return { name, message, line, column: originalColumn(insertion, line, Math.max(1, carets.indexOf("^") + 1)) };
  }
}

/**
 * Compiles the text with a call that hands its ending to the context. No line moves.
 * @param {Realm} realm
 * @param {string} text
 * @param {import("./shapes.js").Ending} ending
 */
function attemptWith(realm, text, ending) {
  const opening = `;${ENDING}("${ending.use}", (`;
  if ("name" in ending) return attempt(realm, `${text}\n${opening}${ending.name}))`);
  const { after, start, end } = ending;
  // The gap before the expression is only space, comments or `void`. The latter is given something else to drop.
  const inserted = /\bvoid$/.test(text.slice(Math.max(0, after - 5), after)) ? ` 0${opening}` : opening;
  const insertion = insertionAfter(text.slice(0, start), inserted);
  return attempt(realm, `${text.slice(0, start)}${inserted}${text.slice(start, end)}));${text.slice(end)}`, insertion);
}

/**
 * Of two readings of the code, the one that got further is likelier to be what was meant.
 * @param {Mistake} first
 * @param {Mistake} second
 */
const later = (first, second) => ((second.line - first.line || second.column - first.column) > 0 ? second : first);

/**
 * @param {Realm} realm
 * @param {string} text
 * @param {import("./shapes.js").Ending | undefined} ending
 */
function compileJavaScript(realm, text, ending) {
  const plain = attempt(realm, text);
  const rewritten = ending ? attemptWith(realm, text, ending) : plain;
  if ("compiled" in rewritten) return rewritten;
  return "compiled" in plain ? plain : later(plain, rewritten);
}

/**
 * @param {Realm} realm
 * @param {string} source
 * @returns {Program | Mistake}
 */
function compileProgram(realm, source) {
  const { text, exported } = withoutExports(source.replace(/^#!/, "//"));
  const ending = findEnding(text, exported);
  const javascript = compileJavaScript(realm, text, ending);
  if ("compiled" in javascript) return javascript;
  const { looksTyped, stripTypes } = require("./typescript.js");
  const stripped = stripTypes(text, ending && "start" in ending ? ending.start : undefined);
  if (typeof stripped === "string") return compileJavaScript(realm, stripped, findEnding(stripped, exported));
  if (!stripped) return javascript;
  if (stripped.isUnsupported) return stripped;
  // V8's messages are the familiar ones, and the hints go by them.
  const isPlain = stripped.line === javascript.line && !looksTyped(text.split(LINE_BREAK)[stripped.line - 1] ?? "");
  return isPlain ? javascript : later(javascript, stripped);
}

module.exports = { compileProgram };
