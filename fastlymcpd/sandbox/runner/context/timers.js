"use strict";
// Timers. The runner schedules them by id, and the callbacks stay inside the context.

const { TypeError, apply, create } = require("./intrinsics.js");
const { end } = require("./outcome.js");

const MAX_MILLISECONDS = 2 ** 31 - 1;

/** @type {Record<number, {callback: Function, args: unknown[], every: number, internal: boolean}>} */
const timers = create(null);
let lastId = 0;

/**
 * @param {unknown} callback
 * @returns {asserts callback is Function}
 */
function requireFunction(callback) {
  if (typeof callback !== "function") throw new TypeError("The callback must be a function");
}

/**
 * Nothing can catch what a callback throws, so it fails the snippet.
 * @param {Function} callback
 * @param {unknown[]} args
 */
function invoke(callback, args) {
  try {
    apply(callback, undefined, args);
  } catch (error) {
    end("threw", error);
  }
}

/**
 * @param {"once" | "repeat" | "internal"} kind The snippet can't clear an internal timer, and no hint counts it.
 * @param {unknown} callback
 * @param {any} delay
 * @param {unknown[]} args
 */
function start(kind, callback, delay, args) {
  requireFunction(callback);
  const wanted = +delay;
  const milliseconds = wanted > MAX_MILLISECONDS ? MAX_MILLISECONDS : wanted >= 1 ? wanted : 1;
  const id = ++lastId;
  host("setTimer", id, milliseconds, kind !== "internal");
  timers[id] = { callback, args, every: kind === "repeat" ? milliseconds : 0, internal: kind === "internal" };
  return id;
}

/** @param {number} id */
function stop(id) {
  host("clearTimer", id);
  delete timers[id];
}

/** @param {unknown} given An id is text once it has been an object's key. */
function clear(given) {
  const id = typeof given === "string" ? +given : given;
  if (typeof id === "number" && !timers[id]?.internal) stop(id);
}

/** @param {number} id */
function fire(id) {
  const timer = timers[id];
  if (!timer) return;
  if (timer.every) host("setTimer", id, timer.every, true);
  else delete timers[id];
  invoke(timer.callback, timer.args);
}

/** @typedef {(callback: unknown, delay?: unknown, ...args: unknown[]) => number} Starter */

module.exports = {
  fire,
  invoke,
  start,
  stop,
  /** @type {Starter} */
  setTimeout: (callback, delay, ...args) => start("once", callback, delay, args),
  /** @type {Starter} */
  setInterval: (callback, delay, ...args) => start("repeat", callback, delay, args),
  clearTimeout: clear,
  clearInterval: clear,
  /** @param {unknown} callback */
  queueMicrotask(callback) {
    requireFunction(callback);
    (async () => {
      await undefined;
      invoke(callback, []);
    })();
  },
};
