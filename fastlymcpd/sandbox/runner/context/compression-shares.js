"use strict";
// Works out from sampled logs how a service's bytes divide among content types and URLs.

const { unlessOutOfTime } = require("./compression-reads.js");
const { nameOf, spellingOf, typesWith } = require("./compression-types.js");

const MAX_EXTRA_READS = 8;

/** @typedef {InstanceType<typeof import("./compression-rules.js").Rules>} Rules */
/** @typedef {{label: string, value: number}[]} Rows */
/**
 * A compressible content type.
 * @typedef {object} Kind
 * @property {string} type In lower case. It may be an origin's own text, so a result has only `name`.
 * @property {string} name
 * @property {string[]} spellings
 * @property {import("./compression-rules.js").Coverage | "gzip_only"} coverage
 * @property {number} share Of the body bytes.
 * @property {boolean} isRough Whether the share rests on a plain mean of several headers' mean sizes.
 */

/** @param {number[]} numbers */
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

/** @param {number} share */
const rounded = (share) => Math.round(Math.min(share, 1) * 1e6) / 1e6;

/**
 * Adds up the values of each label, and gives the largest first.
 * @param {Rows} rows
 * @returns {Rows}
 */
function totals(rows) {
  const byLabel = new Map();
  for (const { label, value } of rows) byLabel.set(label, (byLabel.get(label) ?? 0) + value);
  return [...byLabel].map(([label, value]) => ({ label, value })).sort((a, b) => b.value - a.value);
}

/** @param {string} header */
const typeOf = (header) => spellingOf(header).toLowerCase();

/**
 * The logs have no sums, so a type's share of the bytes is its share of the requests, scaled by its mean size.
 * @param {{requests: Rows, sizes: Rows, overallSize: number}} sample
 * @param {(spellings: string[]) => Kind["coverage"]} coverageOf
 * @param {(headers: string[]) => Promise<number | undefined>} readMeanSize
 * @returns {Promise<Kind[]>} The largest first.
 */
async function compressibleKinds({ requests, sizes, overallSize }, coverageOf, readMeanSize) {
  let readsLeft = MAX_EXTRA_READS;
  const busiestFirst = totals(requests.map(({ label, value }) => ({ label: typeOf(label), value })));
  const found = busiestFirst.map(async ({ label: type, value: requestShare }) => {
    const name = nameOf(type);
    const rows = sizes.filter(({ label }) => typeOf(label) === type);
    if (!name || rows.length === 0) return [];
    const headers = rows.map(({ label }) => label);
    const spellings = [...new Set(headers.map(spellingOf))];
    const coverage = coverageOf(spellings);
    const needsRead = rows.length > 1 && coverage !== "full";
    // The error is dropped, since it could quote the headers.
    const exact = needsRead && readsLeft-- > 0 ? await readMeanSize(headers).catch(unlessOutOfTime) : undefined;
    const size = exact ?? sum(rows.map(({ value }) => value)) / rows.length;
    const share = Math.min(1, (requestShare * size) / overallSize);
    return [{ type, name, spellings, coverage, share, isRough: needsRead && exact === undefined }];
  });
  return (await Promise.all(found)).flat().sort((a, b) => b.share - a.share);
}

/**
 * @param {Rows} urls Each is a method and a path.
 * @param {Rules} rules
 */
function rankUrls(urls, rules) {
  const ranked = sum(urls.map(({ value }) => value));
  if (ranked === 0) return undefined;
  /** @type {Record<"covered" | "uncertain" | "uncovered", Rows>} */
  const extensions = { covered: [], uncertain: [], uncovered: [] };
  for (const { label, value } of urls) {
    const url = label.replace(/^[A-Z]+ /, "");
    const extension = /[^/]\.(\w+)$/.exec(url.split(/[?#]/)[0])?.[1].toLowerCase() ?? "";
    const types = typesWith(extension);
    if (types.length > 0) extensions[rules.urlCoverage(url, types)].push({ label: extension, value });
  }
  const share = (/** @type {Rows} */ rows) => rounded(sum(rows.map(({ value }) => value)));
  return {
    missingExtensions: totals(extensions.uncovered).map(({ label }) => label),
    shares: {
      ranked_share: rounded(ranked),
      covered_compressible_share: share(extensions.covered),
      uncertain_compressible_share: share(extensions.uncertain),
      uncovered_compressible_share: share(extensions.uncovered),
      source: "sampled_log_explorer",
    },
  };
}

/** @param {Kind[]} kinds */
const shareOf = (kinds) => sum(kinds.map(({ share }) => share));

module.exports = { compressibleKinds, rankUrls, rounded, shareOf, totals };
