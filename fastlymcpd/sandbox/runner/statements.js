"use strict";
// Splits a snippet into its top-level statements. It knows only enough grammar for that, and accepts any text: V8 is
// the judge of whatever is made from its answer.

const { findTokens } = require("./tokenizer.js");

/**
 * A token, or an opening bracket that stands for everything up to its closing one. A template counts as a bracket.
 * To spare memory, `inner` has only the first few items in a bracket, and only at the top level.
 * @typedef {import("./tokenizer.js").Token & {inner: Item[]}} Item
 */
/**
 * @typedef {object} Statement
 * @property {"function" | "declaration" | "expression" | "block" | "other"} kind
 * @property {Item[]} items Without the semicolon that ends it.
 * @property {number} after Where the token before it ends.
 */

const MAX_INNER_ITEMS = 32;
const OPENS = /^[([{]$|^[`}][^]*\$\{$/;
const CLOSES = /^[)\]}]/;
const WORD = /^[\p{ID_Continue}$]/u;
const DECLARES = /^(?:const|let|var)$/;
const JUMPS = /^(?:return|throw|break|continue|debugger)$/;
const NEEDS_MORE = /^(?:const|let|var|function|class|extends)$/;

/** @param {string} source */
function findItems(source) {
  /** @type {Item[]} */
  const top = [];
  /** @type {Item[]} */
  const open = [];
  for (const token of findTokens(source)) {
    const opens = OPENS.test(token.text);
    if (CLOSES.test(token.text)) {
      const closed = opens ? undefined : open.pop();
      if (closed) Object.assign(closed, { end: token.end, endsValue: true });
    } else {
      const { text, start, end, startsLine, endsValue } = token;
      const item = { text, start, end, startsLine, endsValue, inner: [] };
      if (open.length === 0) top.push(item);
      else if (open.length === 1 && open[0].inner.length < MAX_INNER_ITEMS) open[0].inner.push(item);
      if (opens) open.push(item);
    }
  }
  return top;
}

class Splitter {
  at = 0;

  /** @param {Item[]} items */
  constructor(items) {
    /** @type {Item[]} */
    this.items = items;
  }

  /** @param {number} offset */
  #text(offset = 0) {
    return this.items[this.at + offset]?.text ?? "";
  }

  /** @param {string} text */
  #take(text) {
    if (this.#text() !== text) return false;
    this.at += 1;
    return true;
  }

  #takeThroughBraces() {
    while (this.at < this.items.length && !this.#take("{")) this.at += 1;
  }

  /**
   * Moves past one statement.
   * @returns {Statement["kind"]}
   */
  statement() {
    const first = this.#text();
    if (this.#take("{")) return "block";
    const keyword = Number(first === "async");
    if (this.#text(keyword) === "function" && this.#text(keyword + 1) !== "(") {
      this.#takeThroughBraces();
      return "function";
    }
    if (first === "class") {
      this.#takeThroughBraces();
      return "declaration";
    }
    if (this.#control()) return "other";
    do this.at += 1;
    while (this.at < this.items.length && this.#text(-1) !== ";" && !this.#semicolonIsImplied(first));
    return DECLARES.test(first) ? "declaration" : JUMPS.test(first) ? "other" : "expression";
  }

  /** Moves past a statement that holds others, if one starts here. */
  #control() {
    if (this.#take("if")) {
      this.#take("(");
      this.statement();
      if (this.#take("else")) this.statement();
    } else if (["for", "while", "with", "switch"].some((word) => this.#take(word))) {
      this.#take("await");
      this.#take("(");
      this.statement();
    } else if (this.#take("do")) {
      this.statement();
      this.at += 2;
    } else if (this.#take("try")) {
      do this.#takeThroughBraces();
      while (this.#take("catch") || this.#take("finally"));
    } else if (this.#text(1) === ":") {
      this.at += 2;
      this.statement();
    } else return false;
    return true;
  }

  /**
   * A line break ends a statement where what follows could not continue it.
   * @param {string} first The statement's first token.
   */
  #semicolonIsImplied(first) {
    const [last, next] = [this.items[this.at - 1], this.items[this.at]];
    if (!next.startsLine || next.text === ";") return false;
    if (this.#text(-2) !== "." && NEEDS_MORE.test(last.text)) return false;
    const isBeingDeclared = DECLARES.test(first) && [first, ","].includes(this.#text(-2)) && this.#text(-3) !== ".";
    if (isBeingDeclared) return !/^[=,:]/.test(next.text);
    if (!last.endsValue) return last.text === "return";
    if (last.text === "{" && this.#text(-2) === "=>") return !/^[,:]/.test(next.text);
    if (next.text === "{") return !(last.text === "(" && [this.#text(-2), this.#text(-3)].includes("function"));
    if (next.text === "!") return this.#text(1) !== "=";
    return WORD.test(next.text) ? !/^in(?:stanceof)?$/.test(next.text) : /^(?:["'~]|\+\+|--)/.test(next.text);
  }
}

/**
 * @param {string} source
 * @returns {Statement[]} Without the empty ones.
 */
function findStatements(source) {
  const all = findItems(source);
  const splitter = new Splitter(all);
  const statements = [];
  while (splitter.at < all.length) {
    const start = splitter.at;
    const kind = splitter.statement();
    const items = all.slice(start, splitter.at);
    if (items.at(-1)?.text === ";") items.pop();
    if (items.length) statements.push({ kind, items, after: all[start - 1]?.end ?? 0 });
  }
  return statements;
}

module.exports = { findItems, findStatements };
