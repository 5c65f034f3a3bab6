"use strict";
// What the compression advisor says of its figures for one service: how far to trust them, and what to do.

const { rounded, shareOf } = require("./compression-shares.js");
const { EXTENSIONS } = require("./compression-types.js");

/** @typedef {import("./compression-shares.js").Kind} Kind */
/**
 * @typedef {object} Evidence
 * @property {boolean} isCompute
 * @property {boolean} isShielded
 * @property {import("./compression-shares.js").Rules} rules
 * @property {string} [brotli] The product's status, if Brotli was asked for.
 * @property {Kind[]} candidates The types that could be compressed more.
 * @property {ReturnType<typeof import("./compression-shares.js").rankUrls>} urls
 * @property {boolean} hasMoreTypes Whether the logs gave as many rows as they can.
 * @property {number} loggedShare How much of the window the logs cover.
 * @property {{source: string, error: string}[]} errors
 */

/** @param {{name: string}[]} named */
const names = (named) => named.map(({ name }) => name);

/** @param {Kind} kind */
const isListed = ({ type }) => EXTENSIONS.has(type);

/**
 * The listed types that a rule should name, and does not.
 * @param {Evidence} evidence
 */
const lacking = ({ rules, candidates }) =>
  candidates.filter((kind) => isListed(kind) && kind.coverage !== "unknown" && rules.missed(kind.spellings).length > 0);

/**
 * As the origin spells them, since a rule matches case.
 * @param {Evidence} evidence
 */
const missingTypes = (evidence) => lacking(evidence).flatMap(({ spellings }) => evidence.rules.missed(spellings));

/**
 * The rules whose cache condition makes a difference to the figures.
 * @param {Evidence} evidence
 */
function conditionalRules({ rules, candidates, urls }) {
  const decideUrls = !rules.areBypassed && urls?.shares.uncertain_compressible_share;
  const decideTypes = candidates.some(({ coverage }) => coverage === "conditional");
  return decideUrls || decideTypes ? names(rules.all.filter((rule) => rule.isConditional)) : [];
}

/** @param {Evidence} evidence */
function recommend(evidence) {
  const { isCompute, rules, brotli, candidates, urls } = evidence;
  const content_types = missingTypes(evidence);
  const extensions = urls?.missingExtensions ?? [];
  const conditional = conditionalRules(evidence);
  const actions = [];
  if (isCompute) actions.push({ action: "set_x_compress_hint", content_types });
  if (rules.areBypassed) actions.push({ action: "restore_fastly_fetch_macro" });
  if (!isCompute && content_types.length + extensions.length > 0) {
    actions.push({
      action: rules.unconditional.length > 0 ? "update_gzip_config" : "create_gzip_config",
      ...(rules.unconditional.length === 1 && { gzip_rule: rules.unconditional[0].name }),
      content_types,
      ...(extensions.length > 0 && { extensions }),
    });
  }
  if (rules.unreadable.length > 0) actions.push({ action: "review_gzip_rules", gzip_rules: names(rules.unreadable) });
  if (conditional.length > 0) actions.push({ action: "review_gzip_cache_condition", gzip_rules: conditional });
  if (brotli === "disabled") actions.push({ action: "enable_brotli_product" });
  if (brotli === "unknown") actions.push({ action: "verify_brotli_product" });
  if (!candidates.every(isListed)) actions.push({ action: "review_unlisted_content_types" });
  return { ...actions[0], ...(actions.length > 1 && { additional_actions: actions.slice(1) }) };
}

/** @param {Evidence} evidence */
function assess(evidence) {
  const { isCompute, isShielded, rules, brotli, candidates, hasMoreTypes, loggedShare, errors } = evidence;
  const has = (/** @type {Kind["coverage"]} */ wanted) => candidates.some(({ coverage }) => coverage === wanted);
  const ruleExtensions = rules.areBypassed ? [] : rules.all.flatMap((rule) => rule.extensions);
  const byExtension = lacking(evidence).filter(({ type }) =>
    EXTENSIONS.get(type)?.some((extension) => ruleExtensions.includes(extension)),
  );
  const unlisted = shareOf(candidates.filter((kind) => !isListed(kind)));
  const conditional = conditionalRules(evidence);
  const list = (/** @type {string[]} */ items) => items.join(", ");

  /** @type {[applies: unknown, lowersConfidence: boolean, text: string][]} */
  // prettier-ignore
  const possible = [
    [true, false, "The shares rest on a sample of the requests."],
    [isCompute, true, "A Compute program may already set x-compress-hint, which can't be seen from here."],
    [rules.areBypassed, false, "No gzip rule runs, because the custom vcl_fetch lacks the #FASTLY fetch macro."],
    [rules.custom.length, true, `Some of this traffic may already be compressed by ${list(rules.custom)}.`],
    [rules.dynamicSnippets.length, true, `These dynamic snippets were not read: ${list(rules.dynamicSnippets)}.`],
    [rules.unreadable.length, true,
      `These gzip rules have an empty list or an unreadable pattern, and may cover more: ${list(names(rules.unreadable))}.`],
    [has("some_spellings"), true,
      "A rule matches case, and misses some of the origin's spellings of a type. All of that type is counted."],
    [conditional.length, has("conditional"),
      `What only these gzip rules match is not counted as covered, as each has a cache condition: ${list(conditional)}.`],
    [byExtension.length, shareOf(byExtension) >= shareOf(candidates) / 2,
      `A rule's extensions may already cover part of ${list(names(byExtension))}.`],
    [candidates.some(({ isRough }) => isRough), true,
      "A type that is sent in several forms has the plain mean of their sizes, whichever is commoner."],
    [hasMoreTypes, false, "The logs list only so many content types, so rare ones may be missing."],
    [unlisted, false,
      `Types that are not named here are ${rounded(unlisted)} of the body bytes. Log Explorer has their names.`],
    [isShielded, false, "The sample includes requests from edge POPs to the shield."],
    [loggedShare < 0.99, loggedShare < 0.5, `The logs cover only the last ${Math.round(loggedShare * 100)}% of the window.`],
    [brotli === "unknown", true, "Brotli is counted as off, since the product's status could not be read."],
  ];
  for (const { source, error } of errors) possible.push([true, true, `A read of ${source} failed: ${error}`]);
  const caveats = possible.filter(([applies]) => applies);
  return {
    confidence: caveats.some(([, lowersConfidence]) => lowersConfidence) ? "low" : "medium",
    caveats: caveats.map(([, , text]) => text),
  };
}

module.exports = { assess, missingTypes, recommend };
