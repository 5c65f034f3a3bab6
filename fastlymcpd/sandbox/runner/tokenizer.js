"use strict";
// Lists a snippet's tokens, and its string and template literals. It has no grammar, so it also reads TypeScript.

/**
 * @typedef {object} Token
 * @property {string} text
 * @property {number} start
 * @property {number} end
 * @property {boolean} startsLine
 * @property {boolean} endsValue
 */

/**
 * A string, or the part of a template between two substitutions.
 * @typedef {object} Literal
 * @property {string} raw The text between the delimiters.
 * @property {number} start Where that text starts in the source.
 * @property {string} before The last few tokens before the literal, joined by spaces.
 * @property {"string" | "template" | "tagged"} kind
 */

const TOKENS_BEFORE = 4;
const SPACE_OR_COMMENT = /\s+|\/\/.*|\/\*[^]*?\*\//y;
const STRING = /"[^"\\\n]*(?:\\(?:\r\n|[^])[^"\\\n]*)*"|'[^'\\\n]*(?:\\(?:\r\n|[^])[^'\\\n]*)*'/y;
const TEMPLATE_PART = /[`}][^`\\$]*(?:(?:\\[^]|\$(?!\{))[^`\\$]*)*(?:`|\$\{)/y;
const REGEX = /\/(?:[^/\\[\n]|\\.|\[(?:[^\]\\\n]|\\.)*\])+\/\w*/y;
const OTHER = /[\p{ID_Continue}$]+|\+\+|--|=>|\.\.\.|[^]/uy;
const ENDS_VALUE = /^(?:[\p{ID_Continue}$]+|[\])]|\+\+|--)$/u;
const KEYWORD = /^(?:await|case|delete|do|else|in|instanceof|new|of|return|throw|typeof|void|yield)$/;
const CONDITION = /^(?:if|for|while|with)$/;

class Tokenizer {
  position = 0;
  /** After a value, a slash divides and a template is tagged. Anywhere else, a slash starts a regular expression. */
  afterValue = false;
  /** @type {string[]} */
  recent = [];
  /** @type {(Omit<Literal, "raw" | "start"> | undefined)[]} For each open brace, the template that it interrupts. */
  braces = [];
  /** @type {boolean[]} For each open parenthesis, whether it holds the condition of a statement. */
  parentheses = [];
  /** @type {Literal | undefined} Set while the latest token is one. */
  literal;

  /** @param {string} source */
  constructor(source) {
    /** @type {string} */
    this.source = source;
  }

  /**
   * One at a time, since a list for a snippet of several megabytes would not fit in the heap.
   * @returns {Generator<Token>}
   */
  *tokens() {
    let startsLine = true;
    while (this.position < this.source.length) {
      const start = this.position;
      const space = this.#take(SPACE_OR_COMMENT);
      if (!space) {
        this.literal = undefined;
        this.#token();
        const end = this.position;
        yield { text: this.source.slice(start, end), start, end, startsLine, endsValue: this.afterValue };
      }
      startsLine = space !== "" && (startsLine || /[\n\r\u2028\u2029]/.test(space));
    }
  }

  /** @param {RegExp} pattern */
  #take(pattern) {
    pattern.lastIndex = this.position;
    const text = pattern.exec(this.source)?.[0] ?? "";
    this.position += text.length;
    return text;
  }

  #token() {
    const start = this.position + 1;
    const first = this.source[this.position];
    const interrupted = first === "}" ? this.braces.pop() : undefined;
    let text;
    if ((first === "`" || interrupted) && (text = this.#take(TEMPLATE_PART))) {
      const template = interrupted ?? { kind: this.afterValue ? "tagged" : "template", before: this.recent.join(" ") };
      this.afterValue = text.endsWith("`");
      this.literal = { ...template, raw: text.slice(1, this.afterValue ? -1 : -2), start };
      if (!this.afterValue) this.braces.push(template);
    } else if ((text = this.#take(STRING))) {
      this.literal = { kind: "string", before: this.recent.join(" "), raw: text.slice(1, -1), start };
      this.afterValue = true;
    } else if (!this.afterValue && this.#take(REGEX)) this.afterValue = true;
    else this.afterValue = this.#endsValue((text = this.#take(OTHER)));
    this.recent = [...this.recent.slice(1 - TOKENS_BEFORE), text && !/^["'`}]/.test(text) ? text : first];
  }

  /** @param {string} token A word or a punctuation mark. */
  #endsValue(token) {
    const previous = this.recent.at(-1) ?? "";
    if (token === "{") this.braces.push(undefined);
    if (token === "(") this.parentheses.push(CONDITION.test(previous));
    if (token === ")") return !this.parentheses.pop();
    // TypeScript's non-null assertion follows a value directly.
    if (token === "!") return this.afterValue && /\S/.test(this.source[this.position - 2]);
    return ENDS_VALUE.test(token) && (previous === "." || !KEYWORD.test(token));
  }
}

/** @param {string} source */
function findLiterals(source) {
  const tokenizer = new Tokenizer(source);
  const tokens = tokenizer.tokens();
  const literals = [];
  while (!tokens.next().done) if (tokenizer.literal) literals.push(tokenizer.literal);
  return literals;
}

/** @param {string} source */
const findTokens = (source) => new Tokenizer(source).tokens();

module.exports = { findLiterals, findTokens };
