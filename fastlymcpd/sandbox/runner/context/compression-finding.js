"use strict";
// The compression advisor's finding for one service.

const { assess, missingTypes, recommend } = require("./compression-advice.js");
const { MAX_ROWS, OutOfTime } = require("./compression-reads.js");
const { Rules } = require("./compression-rules.js");
const { compressibleKinds, rankUrls, rounded, shareOf, totals } = require("./compression-shares.js");

/** The share of a text's bytes that each is assumed to save. */
const RATIOS = { gzip: 0.7, brotli: 0.75 };
/** Brotli leaves 25 bytes where gzip leaves 30. */
const GZIP_TO_BROTLI_RATIO = 1 / 6;
const MAX_TYPES_SHOWN = 10;

/** @typedef {import("./compression-advice.js").Evidence} Evidence */
/** @typedef {InstanceType<typeof import("./compression-reads.js").Reads>} Reads */
/** @typedef {{compression: "gzip" | "brotli", minimumBytes: number, loggedShare: number}} Question */

/**
 * The fields, each followed by one that says where it is from.
 * @param {string} source
 * @param {Record<string, unknown>} fields
 * @returns {Record<string, any>}
 */
function sourced(source, fields) {
  const entries = Object.entries(fields).filter(([, value]) => value !== undefined);
  return Object.fromEntries(entries.flatMap((entry) => [entry, [`${entry[0].replace(/_bytes$/, "")}_source`, source]]));
}

class Finding {
  /** @type {Record<string, any>} What is known so far. */
  report;
  /** @type {{source: string, error: string, status?: number, hint?: string}[]} */
  #errors = [];
  #id;
  #reads;
  #question;

  /**
   * @param {string} id
   * @param {Reads} reads
   * @param {Question} question
   */
  constructor(id, reads, question) {
    this.report = { service: { id } };
    this.#id = id;
    this.#reads = reads;
    this.#question = question;
  }

  /** @returns {Promise<Record<string, any>>} With a `reason`, unless the service is a candidate. */
  async make() {
    const reason = await this.#analyze().catch((error) => {
      if (error instanceof OutOfTime) return "time_budget";
      this.#errors.push({ source: "calculated_estimate", error: `A reply had an unexpected shape (${error.name}).` });
      return "failed";
    });
    const { service, ...rest } = this.report;
    return { service, ...(reason && { reason }), ...rest, ...(this.#errors.length > 0 && { errors: this.#errors }) };
  }

  /**
   * @template T
   * @param {string} source
   * @param {Promise<T>} read
   * @returns {Promise<T | undefined>} Nothing if it failed.
   */
  async #attempt(source, read) {
    try {
      return await read;
    } catch (error) {
      if (error instanceof OutOfTime) throw error;
      const { message, status, hint } = /** @type {Thrown} */ (error);
      this.#errors.push({ source, error: message, ...(status && { status }), ...(hint && { hint }) });
      return undefined;
    }
  }

  /** @returns {Promise<string | undefined>} Why the service is no candidate. */
  async #analyze() {
    const [id, reads, report] = [this.#id, this.#reads, this.report];
    const detail = await this.#attempt("service_configuration", reads.detail(id));
    if (!detail) return "failed";
    const { name, type, active_version: version } = detail;
    Object.assign(report.service, { name, type });
    if (!version?.number) return "no_active_version";
    Object.assign(report.service, { active_version: version.number, source: "service_configuration" });

    const isCompute = type === "wasm";
    const rules = new Rules(isCompute ? {} : version);
    const asksBrotli = this.#question.compression === "brotli" && !isCompute;
    const [bandwidth, bodyBytes, brotli, logs] = await Promise.all([
      this.#attempt("historical_stats", reads.total(id, "bandwidth")),
      this.#attempt("historical_stats", reads.total(id, `${isCompute ? "compute" : "edge"}_resp_body_bytes`)),
      asksBrotli ? reads.productStatus(id, "BrotliCompression") : undefined,
      reads.logs && reads.productStatus(id, "LogExplorerInsights"),
    ]);
    report.configuration = configuration(isCompute, rules, brotli);
    if (bandwidth === undefined || bodyBytes === undefined) return "failed";
    report.traffic = sourced("historical_stats", { total_bandwidth_bytes: bandwidth, delivered_body_bytes: bodyBytes });
    if (!logs) return "window_outside_log_retention";
    if (logs === "disabled") return "log_explorer_not_enabled";

    const [requests, sizes, overallSize, urls] = await Promise.all([
      this.#attempt("sampled_log_explorer", reads.requestShares(id)),
      this.#attempt("sampled_log_explorer", reads.meanSizes(id)),
      this.#attempt("sampled_log_explorer", reads.meanSize(id)),
      isCompute ? undefined : this.#attempt("sampled_log_explorer", reads.urlShares(id)),
    ]);
    if (requests?.length === 0) return "no_sampled_traffic";
    if (!requests || !sizes || !overallSize) return this.#errors.length > 0 ? "failed" : "no_sampled_traffic";
    const kinds = await compressibleKinds(
      { requests, sizes, overallSize },
      (spellings) => {
        const coverage = rules.typeCoverage(spellings);
        return coverage === "full" && asksBrotli && brotli !== "enabled" ? "gzip_only" : coverage;
      },
      (headers) => reads.meanSize(id, headers),
    );
    return this.#conclude(shareOf(kinds), {
      isCompute,
      isShielded: (version.backends ?? []).some((/** @type {{shield?: string}} */ backend) => backend.shield),
      rules,
      brotli,
      candidates: kinds.filter(({ coverage }) => coverage !== "full"),
      urls: urls && rules.unreadable.length === 0 ? rankUrls(urls, rules) : undefined,
      hasMoreTypes: Math.max(requests.length, sizes.length) >= MAX_ROWS,
      loggedShare: this.#question.loggedShare,
      errors: this.#errors,
    });
  }

  /**
   * @param {number} compressibleShare
   * @param {Evidence} evidence
   */
  #conclude(compressibleShare, evidence) {
    const { configuration, traffic } = this.report;
    const { isCompute, candidates, urls } = evidence;
    const share = shareOf(candidates);
    // The shares come from separate samples, and can add up to more than the whole.
    const bodyBytes = traffic.delivered_body_bytes / Math.max(1, share);
    const gzipped = shareOf(candidates.filter(({ coverage }) => coverage === "gzip_only"));
    if (configuration.status === "covered" && share > gzipped) configuration.status = "partially_covered";
    Object.assign(
      configuration,
      sourced("sampled_log_explorer", {
        missing_content_types: isCompute ? undefined : missingTypes(evidence),
        missing_extensions: urls?.missingExtensions,
      }),
    );
    Object.assign(
      traffic,
      sourced("sampled_log_explorer", {
        compressible_share: rounded(compressibleShare),
        candidate_share: rounded(share),
        candidate_content_types: shownTypes(candidates),
      }),
      sourced("calculated_estimate", { candidate_bandwidth_bytes: Math.round(bodyBytes * share) }),
      urls && { url_ranking: urls.shares },
    );
    Object.assign(this.report, assess(evidence));
    if (share === 0) return compressibleShare === 0 ? "no_compressible_traffic" : "covered";

    const ratio = RATIOS[this.#question.compression];
    const savings = Math.round(bodyBytes * ((share - gzipped) * ratio + gzipped * GZIP_TO_BROTLI_RATIO));
    const bandwidth = traffic.total_bandwidth_bytes;
    this.report.projection = {
      ...sourced("assumed_ratio", {
        assumed_reduction_ratio: ratio,
        assumed_gzip_to_brotli_ratio: gzipped > 0 ? rounded(GZIP_TO_BROTLI_RATIO) : undefined,
      }),
      ...sourced("calculated_estimate", {
        projected_savings_bytes: savings,
        projected_savings_share_of_service: bandwidth > 0 ? rounded(savings / bandwidth) : 0,
      }),
    };
    if (traffic.candidate_bandwidth_bytes < this.#question.minimumBytes) return "below_minimum";
    this.report.recommendation = recommend(evidence);
    return undefined;
  }
}

/**
 * As far as it is known without the logs.
 * @param {boolean} isCompute
 * @param {Evidence["rules"]} rules
 * @param {string} [brotli]
 */
function configuration(isCompute, rules, brotli) {
  if (isCompute) return sourced("service_configuration", { status: "not_applicable" });
  const status = rules.all.length === 0 ? "not_configured" : rules.areBypassed ? "bypassed" : "covered";
  return {
    ...sourced("service_configuration", { status }),
    gzip_rules: rules.all.map(({ name }) => name),
    ...(rules.custom.length > 0 && { custom_compression: rules.custom }),
    ...(rules.dynamicSnippets.length > 0 && { dynamic_snippets: rules.dynamicSnippets }),
    ...sourced("brotli_product", { brotli_product: brotli }),
  };
}

/** @param {Evidence["candidates"]} candidates */
function shownTypes(candidates) {
  return totals(candidates.map(({ name, share }) => ({ label: name, value: share })))
    .slice(0, MAX_TYPES_SHOWN)
    .map(({ label, value }) => {
      // A group of unlisted types has no one coverage.
      const coverage = candidates.find(({ type, name }) => type === label && name === label)?.coverage;
      return { content_type: label, share: rounded(value), ...(coverage && { rule_coverage: coverage }) };
    });
}

module.exports = { Finding, RATIOS };
