"use strict";
// AbortController and AbortSignal, for the snippet's own control flow. An API call takes no signal.

const { invoke, start } = require("./timers.js");
const { DOMException } = require("./web.js");

/** @typedef {Function | {handleEvent: Function}} Listener */

/** @type {(signal: AbortSignal, reason: unknown) => AbortSignal} */
let abort;

class AbortSignal {
  #aborted = false;
  /** @type {unknown} */
  #reason;
  /** @type {Set<Listener>} */
  #listeners = new Set();
  /** @type {Function | null} */
  onabort = null;

  static {
    abort = (signal, reason = new DOMException("This operation was aborted", "AbortError")) => {
      if (signal.#aborted) return signal;
      signal.#aborted = true;
      signal.#reason = reason;
      const event = { type: "abort", target: signal, currentTarget: signal };
      for (const listener of [signal.onabort, ...signal.#listeners]) {
        invoke(
          () => (typeof listener === "function" ? listener.call(signal, event) : listener?.handleEvent(event)),
          [],
        );
      }
      return signal;
    };
  }

  /** @param {unknown} [reason] */
  static abort(reason) {
    return abort(new AbortSignal(), reason);
  }

  /** @param {unknown} milliseconds */
  static timeout(milliseconds) {
    const signal = new AbortSignal();
    const expire = () => abort(signal, new DOMException("The operation was aborted due to timeout", "TimeoutError"));
    start("internal", expire, milliseconds, []);
    return signal;
  }

  /** @param {Iterable<AbortSignal>} signals */
  static any(signals) {
    const any = new AbortSignal();
    for (const signal of signals) {
      if (signal.aborted) return abort(any, signal.reason);
      signal.addEventListener("abort", () => abort(any, signal.reason));
    }
    return any;
  }

  get aborted() {
    return this.#aborted;
  }

  get reason() {
    return this.#reason;
  }

  throwIfAborted() {
    if (this.#aborted) throw this.#reason;
  }

  addEventListener(/** @type {string} */ type, /** @type {Listener} */ listener) {
    if (type === "abort") this.#listeners.add(listener);
  }

  removeEventListener(/** @type {string} */ type, /** @type {Listener} */ listener) {
    if (type === "abort") this.#listeners.delete(listener);
  }
}

class AbortController {
  #signal = new AbortSignal();

  get signal() {
    return this.#signal;
  }

  /** @param {unknown} [reason] */
  abort(reason) {
    abort(this.#signal, reason);
  }
}

module.exports = { AbortController, AbortSignal };
