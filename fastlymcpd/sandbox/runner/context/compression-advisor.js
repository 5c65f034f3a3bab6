"use strict";
// `compressionAdvisorApi.analyze`, which ranks services by the bytes that more compression could save. It runs in the
// child because it matches an account's own patterns against origins' text. catalog/advisor.py describes it to a model.

const { Finding, RATIOS } = require("./compression-finding.js");
const { Reads, asText } = require("./compression-reads.js");
const { withHint } = require("./intrinsics.js");
const { optionsJson } = require("./options.js");

const HOUR = 3_600_000;
const DAY = 24 * HOUR;
const STATS_DAYS = 375;
const LOG_DAYS = 7;
const MAX_SERVICES = 10;
const SERVICES_AT_ONCE = 4;
const OPTIONS = ["service_ids", "from", "to", "minimum_candidate_bandwidth_gb", "compression"];
const TIME = /^(\d{4}-\d\d-\d\d)(?:T\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d))?$/i;

const CAVEATS = [
  "Savings are upper bounds: the logs do not show whether an origin has compressed a response already.",
  "A gzip rule applies only to a 200 or a 404, for a client that accepts compression. The shares count all responses.",
];
const SOURCES = {
  service_configuration: { kind: "exact", description: "The service's active version." },
  brotli_product: { kind: "exact", description: "The account's list of services that have Brotli." },
  historical_stats: { kind: "exact", description: "Sums of hourly statistics, which count all requests." },
  sampled_log_explorer: { kind: "estimate", description: "Log Explorer's sample of the requests." },
  calculated_estimate: { kind: "estimate", description: "Worked out from the sample, and perhaps an assumed ratio." },
  assumed_ratio: { kind: "assumption", description: "Usual for text. This service's content was not measured." },
};

/** @param {string} problem */
const refusal = (problem) =>
  withHint(
    new TypeError(`CompressionAdvisorApi.analyze: ${problem}`),
    "Nothing was read. `inspect` of compressionAdvisorApi.analyze lists the options.",
  );

/**
 * @param {string} name
 * @param {unknown} text
 */
function readTime(name, text) {
  const [whole = "", date] = TIME.exec(typeof text === "string" ? text : "") ?? [];
  const time = Date.parse(whole);
  // Date.parse takes 31 February for a day in March.
  if (time >= 0 && new Date(date).toISOString().startsWith(date)) return time;
  throw refusal(`\`${name}\` must be a date, as in 2030-01-31, or a time with a zone, as in 2030-01-31T12:00:00Z.`);
}

/** @param {unknown} given */
function readOptions(given) {
  const options = JSON.parse(optionsJson(given)) ?? {};
  if (typeof options !== "object" || Object.keys(options).some((name) => !OPTIONS.includes(name))) {
    throw refusal(`it takes one object, with only these options: ${OPTIONS.join(", ")}.`);
  }
  const ids = options.service_ids;
  if (!Array.isArray(ids) || ids.length === 0 || ids.length > MAX_SERVICES) {
    throw refusal(`\`service_ids\` must be an array of 1 to ${MAX_SERVICES} ids. For more, make several calls.`);
  }
  if (!ids.every((id) => typeof id === "string" && /^[a-z0-9]+$/i.test(id))) {
    throw refusal("each of `service_ids` must be a service's id, which has only letters and digits.");
  }
  if (new Set(ids).size < ids.length) throw refusal("`service_ids` has the same id twice.");
  const gigabytes = options.minimum_candidate_bandwidth_gb ?? 0;
  if (!Number.isInteger(gigabytes) || gigabytes < 0) {
    throw refusal("`minimum_candidate_bandwidth_gb` must be a whole number, 0 or more.");
  }
  const compression = options.compression ?? "gzip";
  if (!Object.keys(RATIOS).includes(compression)) throw refusal("`compression` must be gzip or brotli.");
  const window = { from: readTime("from", options.from), to: readTime("to", options.to) };
  return { ids, window, compression, minimumBytes: gigabytes * 1e9 };
}

/**
 * The parts of the window for which Fastly has statistics and logs.
 * @param {import("./compression-reads.js").Period} window
 */
function periodsIn({ from, to }) {
  const now = Date.now();
  if (from >= to) throw refusal("`from` must be before `to`.");
  if (from < now - STATS_DAYS * DAY) {
    throw refusal(`\`from\` must be at most ${STATS_DAYS} days ago, since Fastly keeps no older hourly statistics.`);
  }
  const end = Math.min(to, now);
  const hours = { from: Math.ceil(from / HOUR) * HOUR, to: Math.floor(end / HOUR) * HOUR };
  if (hours.from >= hours.to) throw refusal("between `from` and `to` there must be a whole clock hour that is over.");
  const logs = { from: Math.max(from, now - LOG_DAYS * DAY), to: end };
  return { hours, logs: logs.from < end ? logs : undefined, loggedShare: (end - logs.from) / (end - from) };
}

/**
 * @param {Calls} api
 * @param {unknown} options
 */
async function analyze(api, options) {
  const { ids, window, compression, minimumBytes } = readOptions(options);
  const { hours, logs, loggedShare } = periodsIn(window);
  const reads = new Reads(api, hours, logs);
  /** @type {Record<string, any>[]} */
  const findings = [];
  const queue = ids.entries();
  const work = async () => {
    for (const [index, id] of queue) {
      findings[index] = await new Finding(id, reads, { compression, minimumBytes, loggedShare }).make();
    }
  };
  try {
    await Promise.all(Array.from({ length: SERVICES_AT_ONCE }, work));
  } finally {
    reads.close();
  }
  const others = findings.filter(({ reason }) => reason);
  const candidates = findings
    .filter(({ reason }) => !reason)
    .sort((a, b) => b.projection.projected_savings_bytes - a.projection.projected_savings_bytes);
  return {
    window: asText(window),
    analyzed_windows: { historical_stats: asText(hours), ...(logs && { sampled_log_explorer: asText(logs) }) },
    compression,
    minimum_candidate_bandwidth_bytes: minimumBytes,
    candidates: candidates.map((finding, index) => ({ priority: index + 1, ...finding })),
    ...(others.length > 0 && { other_services: others }),
    complete: !others.some(({ reason }) => reason === "time_budget"),
    // Copies, since the snippet may change what it is given.
    ...JSON.parse(JSON.stringify({ caveats: CAVEATS, sources: SOURCES })),
  };
}

module.exports = { analyze };
