"use strict";
// Blanks a snippet's types with Node's own stripper, which leaves every line and column where it was. Its first use
// takes about 100 ms of CPU time and 20 MB, so it is only for code that has failed to compile as JavaScript.

const { insertionAfter, originalColumn } = require("./text.js");

const { stripTypeScriptTypes } = /** @type {{stripTypeScriptTypes?: (code: string) => string}} */ (
  require("node:module")
);

// The stripper refuses `return` outside a function.
const OPENING = "async function snippet() {\n";
const CLOSING = "\n}";
const AS_EXPRESSION = ";void ";
const TYPED =
  /\b(?:const|let) [^\s=:{]+: |\w: (?:string|number|boolean|any|unknown)\b|\): \w|\bas \w|\w<[^()]+>\(|^\s*(?:export )?(?:interface|type|enum) \w/;
const MAX_LINE_CHARACTERS = 1000;

/** @param {string} line */
const looksTyped = (line) => TYPED.test(line.slice(0, MAX_LINE_CHARACTERS));

/**
 * @param {string} text
 * @param {number} [expression] Where the last expression starts. An object or a nameless function can't be a statement.
 * @returns {string | import("./program.js").Mistake & {isUnsupported: boolean} | undefined} Nothing on a Node that has no stripper.
 */
function stripTypes(text, expression) {
  if (!stripTypeScriptTypes) return undefined;
  const [head, tail] = [text.slice(0, expression), text.slice(expression ?? text.length)];
  const marker = /^(?:\{|(?:async\s+)?function\b)/.test(tail) ? AS_EXPRESSION : "";
  try {
    const stripped = stripTypeScriptTypes(OPENING + head + marker + tail + CLOSING).slice(
      OPENING.length,
      -CLOSING.length,
    );
    return stripped.slice(0, head.length) + stripped.slice(head.length + marker.length);
  } catch (error) {
    // The stack starts with `:line`, and then has the lines around the mistake, with carets under it.
    const { code, message, stack = "" } = /** @type {NodeJS.ErrnoException} */ (error);
    const line = Number(/^.*:(\d+)\n/.exec(stack)?.[1] ?? 1) - 1;
    const shown = (/^ *(?=\^+$)/m.exec(stack)?.[0].length ?? 0) + 1;
    const column = originalColumn(insertionAfter(head, marker), line, shown);
    return { name: "SyntaxError", message, line, column, isUnsupported: code === "ERR_UNSUPPORTED_TYPESCRIPT_SYNTAX" };
  }
}

module.exports = { canStripTypes: Boolean(stripTypeScriptTypes), looksTyped, stripTypes };
