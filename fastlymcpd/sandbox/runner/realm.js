"use strict";
// The boundary between Node and the snippet's vm context. Files in context/ run inside it, with the snippet; all others run outside.
//
// From any one object of Node's realm, a snippet could reach all the others. So only primitives cross, and code outside
// never reads a property of a snippet's value, since a getter or proxy would run the snippet's code.
//
// The other known ways to an object of Node's, and what closes each (tests/sandbox/runner/test_realm.py tries them):
// - An exception from a function of the runner's: the context catches it and throws its own.
// - The error that import() rejects with: the keyword is refused at compile time.
// - Node's formatter for error.stack: the context has a fixed Error.prepareStackTrace.
// - A stack overflow inside that formatter: Node's RangeError.prototype is frozen, with no prototype or constructor.
// - The arguments of a callable proxy that Node calls when it reads a rejected promise: each is wrapped in another.

const fs = require("node:fs");
const vm = require("node:vm");

const FILENAME = "user-code";
/** The name under which compiled code has the context's `Finish` function. */
const ENDING = "$snippetEnding";
const AFTER_RETURN = " \t\r\n;({[";

/** @param {unknown} value */
const isPrimitive = (value) => value === null || (typeof value !== "object" && typeof value !== "function");

/**
 * Node formats `error.stack` in its own JavaScript, on the stack of whoever reads it. If that overflows, the snippet
 * catches a RangeError of Node's realm, and we can't intercept it. So its prototype is detached and frozen.
 */
function isolateRangeErrors() {
  // The default formatter reads the error, and so can be made to throw another: `name = Symbol()`.
  Error.prepareStackTrace = () => "";
  // Newer V8s give every error an accessor pair for `stack`.
  const { get, set } = Object.getOwnPropertyDescriptor(new RangeError(), "stack") ?? {};
  Reflect.deleteProperty(RangeError.prototype, "constructor");
  for (const part of [RangeError.prototype, get, set]) if (part) Object.freeze(Object.setPrototypeOf(part, null));
}

class Realm {
  /**
   * @param {string[]} classes
   * @param {Services} services What the code inside may ask for.
   */
  constructor(classes, services) {
    isolateRangeErrors();
    // Before Node 20.18 the global object needs another behind it, whose prototype would be Node's.
    this.context = vm.createContext(vm.constants?.DONT_CONTEXTIFY ?? Object.create(null), {
      codeGeneration: { strings: false, wasm: false },
    });
    const serve = (/** @type {keyof Services} */ name, /** @type {unknown[]} */ ...args) => {
      const answer = args.every(isPrimitive) ? Reflect.apply(services[name], undefined, args) : undefined;
      return isPrimitive(answer) ? answer : undefined;
    };
    const load = (/** @type {string} */ path) => this.#load(path, ["module", "require", "host"]);
    /** @type {Inside} */
    this.inside = this.#load("./boot.js", ["serve", "load"])(serve, load);
    this.inside.defineApi(classes.join(" "));
  }

  /**
   * @param {string} path
   * @param {string[]} parameters
   */
  #load(path, parameters) {
    const source = fs.readFileSync(`${__dirname}/context/${path}`, "utf8");
    return vm.compileFunction(source, parameters, { parsingContext: this.context, filename: path });
  }

  /**
   * Gives a function that returns the snippet's async function, or throws a SyntaxError.
   * @param {string} source
   */
  compile(source) {
    const options = { parsingContext: this.context, filename: FILENAME, lineOffset: -1 };
    const compile = (/** @type {string} */ body) =>
      vm.compileFunction(`return (async function () {\n${body}\n});`, [ENDING], options);
    const compiled = compile(source);
    // Node rejects import() with an error of its own realm, so it must never run. An escape leaves the word valid in a
    // string, a comment or a name, and invalid as the keyword: V8's own parser tells which this is.
    if (source.includes("import")) compile(source.replaceAll("import", "impor\\u0074"));
    return compiled;
  }

  /**
   * Whether valid code surely has a top-level `return`. Most snippets do, and are spared the tokenizer. Counting braces
   * from the end finds the keyword, and V8 confirms that a top-level statement starts there.
   * @param {string} source
   */
  alwaysReturns(source) {
    let depth = 0;
    for (let index = source.length - 1; index >= 0; index--) {
      const character = source[index];
      if (character === "}") depth += 1;
      else if (character === "{") depth -= 1;
      else if (depth === 0 && source.startsWith("return", index) && AFTER_RETURN.includes(source[index + 6])) {
        return index === 0 || this.#startsStatement(source, index);
      }
    }
    return false;
  }

  /**
   * Whether a top-level statement can start at that place. The probe would not compile in a bracket, a string or a
   * comment, nor after `if (...)`.
   * @param {string} source
   * @param {number} index
   */
  #startsStatement(source, index) {
    try {
      vm.compileFunction(`(async function () {\n${source.slice(0, index)}class $probe {\n}\n});`);
      return true;
    } catch {
      return false;
    }
  }
}

module.exports = { ENDING, Realm };
