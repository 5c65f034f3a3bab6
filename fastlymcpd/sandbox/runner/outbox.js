"use strict";
// Sends calls in order, and no faster than the listener has room for (see ../protocol.py).

const { writeFrame } = require("./frames.js");

/** @typedef {{id: number, apiClass: string, method: string, options: string, bytes: number}} Outgoing */

class Outbox {
  /** @type {Outgoing[]} The first has asked for room, and the others are behind it. */
  #waiting = [];
  /** @type {Map<number, number>} What each unanswered call takes of the window. */
  #taken = new Map();
  #windowLeft;
  #overhead;

  /** @param {Limits} limits */
  constructor({ windowBytes, callOverheadBytes }) {
    this.#windowLeft = windowBytes;
    this.#overhead = callOverheadBytes;
  }

  /** @param {Outgoing} call */
  send(call) {
    // Queued only once its frame is written, so that a write that throws leaves no call to hold up the rest.
    if (this.#waiting.length > 0 || !this.#offer(call)) this.#waiting.push(call);
  }

  /** The listener has made room for the first call that waits. */
  proceed() {
    writeCall(/** @type {Outgoing} */ (this.#waiting.shift()));
    while (this.#waiting.length > 0 && this.#offer(this.#waiting[0])) this.#waiting.shift();
  }

  /** @param {number} id */
  answered(id) {
    this.#windowLeft += this.#taken.get(id) ?? 0;
    this.#taken.delete(id);
  }

  /**
   * Sends a call that fits the window, and asks for room for one that does not. Tells whether it was sent.
   * @param {Outgoing} call
   */
  #offer(call) {
    const cost = call.bytes + this.#overhead;
    if (cost > this.#windowLeft) {
      writeFrame({ kind: "reserve", bytes: call.bytes });
      return false;
    }
    writeCall(call);
    this.#windowLeft -= cost;
    this.#taken.set(call.id, cost);
    return true;
  }
}

/** @param {Outgoing} call */
function writeCall({ id, apiClass, method, options }) {
  writeFrame({ kind: "call", id, class: apiClass, method }, options);
}

module.exports = { Outbox };
