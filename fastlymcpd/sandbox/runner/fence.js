"use strict";
// Models often wrap the code that they send in a Markdown fence.

/**
 * Blanks a Markdown fence around the code, leaving every line and column where it was.
 * @param {string} code
 */
function unfence(code) {
  const [opening, fence] = /^\s*(```+)(?:[ \t]*[\w-]+(?=[ \t]*\r?\n)|js\b|javascript\b)?/.exec(code) ?? [];
  if (!opening) return code;
  const rest = code.slice(opening.length).trimEnd();
  return opening.replace(/\S/g, " ") + (rest.endsWith(fence) ? rest.slice(0, -fence.length) : rest);
}

module.exports = { unfence };
