"use strict";
// Models often send a script or a module where a function's body is asked for. This finds what such code means to give:
// its last expression, its default export, or the result of a function that it defines and never calls.

const { findItems, findStatements } = require("./statements.js");
const { findTokens } = require("./tokenizer.js");

/** @typedef {import("./statements.js").Item} Item */
/** @typedef {import("./statements.js").Statement} Statement */
/**
 * Where the value comes from: the text from `start` to `end`, or else the variable `name` once the code has run.
 * @typedef {{use: Use, start: number, end: number, after: number} | {use: Use, name: string}} Ending
 */

const DEFAULT = "$default";
const DECLARE_DEFAULT = `var ${DEFAULT} =`; // as long as `export default`

/** @param {Item[]} items */
const words = (items) => items.map((item) => item.text).join(" ");

/** @param {string} text */
const blanked = (text) => text.replace(/./g, " ");

/**
 * Makes a module's exports plain declarations and drops its imports of types, leaving every line and column where it was.
 * @param {string} source
 * @returns {{text: string, exported?: string}} `exported` names the default export.
 */
function withoutExports(source) {
  let text = source;
  let exported;
  const items = /\b(?:exports?|import type)\b/.test(source) ? findItems(source) : [];
  const hasOwnModule = items.filter((item) => item.text === "module").length > 1;
  for (const [index, { text: word, start }] of items.entries()) {
    if (!["export", "import", "module"].includes(word) || items[index - 1]?.text === ".") continue;
    const ahead = words(items.slice(index, index + 5));
    const replace = (/** @type {number} */ count, replacement = "") => {
      const { end } = items[index + count - 1];
      const blank = blanked(source.slice(start, end));
      if (!blank.startsWith(" ".repeat(replacement.length))) return;
      text = text.slice(0, start) + replacement + blank.slice(replacement.length) + text.slice(end);
    };
    const [, name] = /^export default (?:async )?function ([^\s(*]+)/.exec(ahead) ?? [];
    if (name) {
      replace(2);
      exported = name;
    } else if (ahead.startsWith("export default ") || (ahead.startsWith("module . exports = ") && !hasOwnModule)) {
      replace(word === "export" ? 2 : 4, DECLARE_DEFAULT);
      exported = DEFAULT;
    } else if (/^export \{(?! from)/.test(ahead)) {
      replace(2, ";");
      exported = /(\S+) as default/.exec(words(items[index + 1].inner))?.[1] ?? exported;
    } else if (/^export \w/.test(ahead)) replace(1);
    else if (/^import type \S+ from ["']/.test(ahead)) replace(5, ";");
  }
  return { text, exported };
}

/**
 * @param {Item[]} items An expression.
 * @returns {boolean}
 */
function isFunction(items) {
  if (items.length === 1) return items[0].text === "(" && isFunction(items[0].inner);
  if (items.some((item) => item.text === ",")) return false;
  const shape = words(items);
  return /^(?:async )?(?:\S+ => |function (?:[^\s*]+ )?\( \{$)/.test(shape);
}

/**
 * At the start of a statement, JavaScript reads `{ a, b }` as a block.
 * @param {Statement} statement
 */
const isObject = ({ kind, items }) =>
  kind === "block" && /^(?:\.\.\.|\S+(?: [:,]|$)|["'])/.test(words(items[0].inner.slice(0, 3)));

/**
 * The name of the function that a statement declares, if it does nothing else.
 * @param {Statement} statement
 */
function functionName({ kind, items }) {
  if (kind === "function") return /function ([^\s*]+)/.exec(words(items.slice(0, 3)))?.[1];
  return kind === "declaration" && items[2]?.text === "=" && isFunction(items.slice(3)) ? items[1].text : undefined;
}

/**
 * Where the text names each of those variables. `vcl.main` and `{ main: true }` do not name `main`.
 * @param {string} text
 * @param {Iterable<string>} names
 */
function findMentions(text, names) {
  /** @type {Map<string, number[]>} */
  const mentions = new Map([...names].map((name) => [name, []]));
  let [earlier, previous] = ["", ""];
  for (const token of findTokens(text)) {
    if (previous !== ".") mentions.get(token.text)?.push(token.start);
    if (token.text === ":" && (earlier === "," || earlier === "{")) mentions.get(previous)?.pop();
    [earlier, previous] = [previous, token.text];
  }
  return mentions;
}

/**
 * @param {Statement | undefined} statement
 * @param {number} position
 */
const holds = (statement, position) =>
  statement !== undefined &&
  statement.items[0].start <= position &&
  position < statement.items[statement.items.length - 1].end;

class Outline {
  /** @type {Map<string, Statement>} */
  functions = new Map();
  /** @type {Statement[]} The statements that do something when they are reached. */
  steps = [];
  /** @type {Map<string, number[]> | undefined} */
  #mentions;

  /** @param {string} text */
  constructor(text) {
    /** @type {string} */
    this.text = text;
    for (const statement of findStatements(text)) {
      const name = functionName(statement);
      if (name) this.functions.set(name, statement);
      else if (!/^(["'])use strict\1$/.test(statement.items[0].text)) this.steps.push(statement);
    }
  }

  /** @param {string} name A function's. */
  mentions(name) {
    this.#mentions ??= findMentions(this.text, this.functions.keys());
    return this.#mentions.get(name) ?? [];
  }

  /**
   * Whether any step but `except` could lead to a call of the function.
   * @param {string} name
   * @param {Statement} [except]
   */
  reaches(name, except) {
    const functions = [...this.functions];
    const callers = new Set([name]);
    for (const called of callers) {
      for (const position of this.mentions(called)) {
        const [caller] = functions.find(([, statement]) => holds(statement, position)) ?? [];
        if (caller) callers.add(caller);
        else if (!holds(except, position)) return true;
      }
    }
    return false;
  }

  /**
   * @param {Item[]} items An expression.
   * @param {Statement} statement The one that it is in.
   * @returns {"call" | "value" | undefined} Nothing, for a function that the code calls by itself.
   */
  use(items, statement) {
    if (items.length > 1 || !this.functions.has(items[0]?.text)) return isFunction(items) ? "call" : "value";
    return this.reaches(items[0].text, statement) ? undefined : "call";
  }

  /**
   * As `module.exports = { main, helper }` only lists functions, the code means what it would mean without that.
   * @param {string} name The default export's.
   * @returns {Outline | undefined} Nothing, if the export is anything else.
   */
  withoutFunctionList(name) {
    const { items = [] } = this.steps.find((step) => step.items[1]?.text === name) ?? {};
    if (items.length !== 4 || items[3].text !== "{") return undefined;
    if (!items[3].inner.every(({ text }) => text === "," || this.functions.has(text))) return undefined;
    const [start, end] = [items[0].start, items[3].end];
    return new Outline(
      `${this.text.slice(0, start)};${blanked(this.text.slice(start + 1, end))}${this.text.slice(end)}`,
    );
  }

  /**
   * @param {string} name
   * @returns {Ending | undefined}
   */
  defaultExport(name) {
    if (this.functions.has(name)) return this.reaches(name) ? undefined : { use: "call", name };
    const statement = this.steps.find(({ items }) => items[1]?.text === name);
    const use = statement && this.use(statement.items.slice(3), statement);
    if (!use) this.steps = this.steps.filter((step) => step !== statement);
    return use && { use, name };
  }

  /** @returns {Ending | undefined} */
  lastExpression() {
    const statement = this.steps.at(-1);
    if (!statement || (statement.kind !== "expression" && !isObject(statement))) return undefined;
    const { items, after } = statement;
    // `void main()` only tells a linter that the promise is dropped on purpose.
    const isVoid = items[0].text === "void" && items.slice(1).every(({ text }) => /^[\w$.(]/.test(text));
    const { start } = items[Number(isVoid)] ?? items[0];
    const { end } = items[items.length - 1];
    return { use: this.use(items, statement) ?? "value", start, end, after: isVoid ? items[0].end : after };
  }

  /**
   * Only for code that is all declarations. Of several functions that nothing uses, only `main` is an obvious choice.
   * @returns {Ending | undefined}
   */
  uncalledFunction() {
    if (this.steps.some(({ kind }) => kind !== "declaration")) return undefined;
    if (this.functions.has("main")) return this.reaches("main") ? undefined : { use: "call", name: "main" };
    const unused = [...this.functions].filter(([name, own]) => this.mentions(name).every((at) => holds(own, at)));
    return unused.length === 1 ? { use: "guess", name: unused[0][0] } : undefined;
  }
}

/**
 * @param {string} text As `withoutExports` gave it.
 * @param {string} [exported]
 * @returns {Ending | undefined}
 */
function findEnding(text, exported) {
  try {
    const whole = new Outline(text);
    const outline = (exported && whole.withoutFunctionList(exported)) || whole;
    const fromExport = exported && outline === whole && outline.defaultExport(exported);
    return fromExport || outline.lastExpression() || outline.uncalledFunction();
  } catch (error) {
    if (error instanceof RangeError) return undefined; // thousands of nested statements
    throw error;
  }
}

module.exports = { findEnding, withoutExports };
