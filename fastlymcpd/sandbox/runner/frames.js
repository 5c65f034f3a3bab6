"use strict";
// Frames on stdin and stdout (../protocol.py describes them). Writes block, so what a snippet said before it hung is not lost.

const fs = require("node:fs");

/** @typedef {{head: Record<string, any>, body: Buffer}} Frame */

const STDIN = 0;
const STDOUT = 1;
const PREFIX_BYTES = 8;

/**
 * Exits if stdin ends: the listener is gone, or has no more use for this child.
 * @param {Buffer} buffer
 * @param {number} offset
 */
function fill(buffer, offset) {
  while (offset < buffer.length) {
    const count = fs.readSync(STDIN, buffer, offset, buffer.length - offset, null);
    if (count === 0) process.exit(0);
    offset += count;
  }
  return buffer;
}

/**
 * @param {Buffer} prefix
 * @param {number} filled How much of the prefix has been read already.
 * @returns {Frame}
 */
function readFrame(prefix = Buffer.allocUnsafe(PREFIX_BYTES), filled = 0) {
  const headBytes = fill(prefix, filled).readUInt32BE(0);
  const rest = fill(Buffer.allocUnsafe(headBytes + prefix.readUInt32BE(4)), 0);
  return { head: JSON.parse(rest.toString("utf8", 0, headBytes)), body: rest.subarray(headBytes) };
}

/**
 * Lets the event loop run until a frame begins.
 * @param {(frame: Frame) => void} receive
 */
function readFrameLater(receive) {
  const prefix = Buffer.allocUnsafe(PREFIX_BYTES);
  fs.read(STDIN, prefix, 0, PREFIX_BYTES, null, (error, count) => receive(readFrame(prefix, error ? 0 : count)));
}

/**
 * JSON.stringify escapes a lone surrogate, and whoever parses that gets a string that UTF-8 cannot hold.
 * @param {string} json
 */
function wellFormed(json) {
  if (!json.includes("\\ud")) return json;
  return json.replace(/\\\\|\\ud[89a-f][0-9a-f]{2}/g, (escape) => (escape === "\\\\" ? escape : "\ufffd"));
}

/**
 * @param {Record<string, unknown>} head
 * @param {string} body
 */
function writeFrame(head, body = "") {
  const headJson = wellFormed(JSON.stringify(head));
  const headBytes = Buffer.byteLength(headJson);
  const bodyBytes = Buffer.byteLength(body);
  const frame = Buffer.allocUnsafe(PREFIX_BYTES + headBytes + bodyBytes);
  frame.writeUInt32BE(headBytes, 0);
  frame.writeUInt32BE(bodyBytes, 4);
  frame.write(headJson, PREFIX_BYTES);
  frame.write(body, PREFIX_BYTES + headBytes);
  for (let sent = 0; sent < frame.length;) sent += fs.writeSync(STDOUT, frame, sent);
}

module.exports = { readFrame, readFrameLater, wellFormed, writeFrame };
