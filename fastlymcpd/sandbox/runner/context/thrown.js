"use strict";
// Describes a thrown value, which may be of any type and may have getters that throw.

const { String, includes, keys, kindOf, stringify } = require("./intrinsics.js");
const { serialize } = require("./serialize.js");

/**
 * @param {any} owner
 * @param {string} key
 */
function peek(owner, key) {
  try {
    return owner?.[key];
  } catch {
    return undefined;
  }
}

/**
 * @param {unknown} owner
 * @param {string} key
 */
function text(owner, key) {
  const value = peek(owner, key);
  return typeof value === "string" && value !== "" ? value : undefined;
}

/** @param {unknown} thrown */
function statusOf(thrown) {
  const status = peek(thrown, "status") ?? peek(thrown, "statusCode") ?? peek(peek(thrown, "response"), "status");
  return typeof status === "number" ? status : undefined;
}

/** @param {unknown} thrown */
const statusTextOf = (thrown) => text(thrown, "statusText") ?? text(peek(thrown, "response"), "statusText");

/** @param {object} thrown */
function withoutMessage(thrown) {
  const status = statusOf(thrown);
  const reason = statusTextOf(thrown);
  if (status !== undefined) return reason ? `HTTP ${status} ${reason}` : `HTTP ${status}`;
  const kind = kindOf(thrown);
  if (kind !== "Object" && kind !== "Array") return `${text(peek(thrown, "constructor"), "name") ?? kind} (no message)`;
  return keys(thrown).length ? serialize(thrown).json : "The snippet threw an empty object";
}

/**
 * @param {unknown} thrown
 * @returns {string}
 */
function messageOf(thrown) {
  if (thrown === null || thrown === undefined) return `The snippet threw ${thrown}`;
  if (typeof thrown !== "object" && typeof thrown !== "function") {
    return String(thrown) || "The snippet threw an empty string";
  }
  const message = text(thrown, "message");
  const cause = text(peek(thrown, "cause"), "message");
  if (message) return cause && !includes(message, cause) ? `${message}: ${cause}` : message;
  try {
    return withoutMessage(thrown);
  } catch {
    return "The snippet threw a value that cannot be read";
  }
}

/** @type {Inside["describe"]} */
function describe(thrown) {
  const body = peek(thrown, "body");
  return stringify({
    __proto__: null,
    message: messageOf(thrown),
    name: text(thrown, "name"),
    stack: text(thrown, "stack"),
    status: statusOf(thrown),
    statusText: statusTextOf(thrown),
    body: body === undefined || body === null ? undefined : typeof body === "string" ? body : serialize(body).json,
    hint: text(thrown, "hint"),
    rateLimitJson: serialize(peek(thrown, "rateLimit")).json,
  });
}

module.exports = { describe };
