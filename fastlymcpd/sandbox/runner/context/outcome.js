"use strict";
// Whether the snippet has ended, and what it returned or threw.

/** @type {{state: ReturnType<Inside["close"]>, value: unknown}} */
const outcome = { state: "running", value: undefined };

/**
 * The first failure is kept, and replaces a return: a timer's callback can throw while calls are still awaited.
 * @param {"returned" | "threw"} state
 * @param {unknown} value
 */
function end(state, value) {
  if (outcome.state === "threw") return;
  outcome.state = state;
  outcome.value = value;
  host("end");
}

module.exports = { end, outcome };
