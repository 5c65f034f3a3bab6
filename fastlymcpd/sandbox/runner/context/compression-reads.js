"use strict";
// The compression advisor's API calls. They are a snippet's own, so the broker's policy, limits and audit apply.

const timers = require("./timers.js");

const MAX_ROWS = 100;
const MEAN_SIZE = "avg[response_bytes_body]";
/** Left for the snippet to use the result; a quarter of its time, if that is less. */
const SPARE_SECONDS = 5;

/** @typedef {{from: number, to: number}} Period In milliseconds since 1970. */

class OutOfTime extends Error {}

/** @param {Period} period */
const asText = ({ from, to }) => ({ from: new Date(from).toISOString(), to: new Date(to).toISOString() });

class Reads {
  /** @type {Set<number>} The ids of unanswered calls. */
  #open = new Set();
  /** @type {Map<string, Promise<string[] | undefined>>} */
  #productServices = new Map();
  #api;
  #timer;
  #isOver = false;

  /**
   * @param {Calls} api
   * @param {Period} hours For the statistics.
   * @param {Period} [logs]
   */
  constructor(api, hours, logs) {
    this.#api = api;
    this.hours = hours;
    this.logs = logs;
    const left = host("secondsLeft");
    this.#timer = timers.start("internal", () => this.close(), 1000 * (left - Math.min(SPARE_SECONDS, left / 4)), []);
  }

  /** Makes each unanswered call, and any later one, fail with OutOfTime. */
  close() {
    this.#isOver = true;
    timers.stop(this.#timer);
    for (const id of this.#open) this.#api.abandon(id, new OutOfTime());
  }

  /**
   * @param {string} apiClass
   * @param {string} method
   * @param {object} options
   */
  async #call(apiClass, method, options) {
    if (this.#isOver) throw new OutOfTime();
    const answer = this.#api.call(apiClass, method, [options]);
    const id = this.#api.lastId();
    this.#open.add(id);
    return answer.finally(() => this.#open.delete(id));
  }

  /** @param {string} service_id */
  detail(service_id) {
    return this.#call("ServiceApi", "getServiceDetail", { service_id });
  }

  /**
   * One call answers for all the services.
   * @param {string} serviceId
   * @param {"BrotliCompression" | "LogExplorerInsights"} product
   */
  async productStatus(serviceId, product) {
    if (!this.#productServices.has(product)) {
      const listed = this.#call(`Product${product}Api`, `getServicesProduct${product}`, {});
      this.#productServices.set(product, listed.then((answer) => answer.services ?? []).catch(unlessOutOfTime));
    }
    const services = await this.#productServices.get(product);
    return !services ? "unknown" : services.includes(serviceId) ? "enabled" : "disabled";
  }

  /**
   * Totals are reported as exact, so a gap in the answer is an error and not a zero.
   * @param {string} service_id
   * @param {string} field
   * @returns {Promise<number>}
   */
  async total(service_id, field) {
    const [from, to] = [this.hours.from / 1000, this.hours.to / 1000];
    const options = { service_id, field, from: `${from}`, to: `${to}`, by: "hour" };
    const answer = await this.#call("HistoricalApi", "getHistStatsServiceField", options);
    if (answer?.status !== "success" || !Array.isArray(answer.data)) {
      throw new Error(`Fastly gave no statistics of ${field}${answer?.msg ? `: ${answer.msg}` : "."}`);
    }
    let total = 0;
    for (const row of answer.data) {
      if (typeof row?.[field] !== "number") throw new Error(`An hour of the statistics has no ${field}.`);
      total += row[field];
    }
    return total;
  }

  /**
   * @param {string} apiClass
   * @param {string} method
   * @param {object} options
   * @param {string} dimension
   * @param {string} measure
   * @returns {Promise<{label: string, value: number}[]>} Without the rows that lack the measure.
   */
  async #logRows(apiClass, method, options, dimension, measure) {
    const { from: start, to: end } = asText(/** @type {Period} */ (this.logs));
    /** @type {any[]} */
    const rows = (await this.#call(apiClass, method, { ...options, start, end }))?.data ?? [];
    return rows
      .map((row) => ({ label: `${row?.dimensions?.[dimension] ?? ""}`, value: row?.values?.[0]?.[measure] }))
      .filter(({ value }) => typeof value === "number");
  }

  /**
   * Each content type's share of the requests.
   * @param {string} service_id
   */
  requestShares(service_id) {
    const options = { service_id, visualization: "top-content-type-by-requests", limit: MAX_ROWS };
    return this.#logRows("InsightsApi", "getLogInsights", options, "content_type", "rate");
  }

  /**
   * The busiest URLs' shares of the bandwidth.
   * @param {string} service_id
   */
  urlShares(service_id) {
    const options = { service_id, visualization: "top-url-by-bandwidth", limit: MAX_ROWS };
    return this.#logRows("InsightsApi", "getLogInsights", options, "url", "bandwidth_percentage");
  }

  /** @param {object} options */
  #sizes(options) {
    const [apiClass, method] = ["ObservabilityAggregationsForLogsApi", "logAggregationsGet"];
    return this.#logRows(apiClass, method, { ...options, series: MEAN_SIZE }, "response_content_type", MEAN_SIZE);
  }

  /**
   * The mean size of a body for each Content-Type, as the origin wrote it.
   * @param {string} service_id
   */
  meanSizes(service_id) {
    return this.#sizes({ service_id, dimensions: "response_content_type", limit: MAX_ROWS });
  }

  /**
   * @param {string} service_id
   * @param {string[]} [headers] Count only the responses with one of these as their Content-Type.
   * @returns {Promise<number | undefined>}
   */
  async meanSize(service_id, headers) {
    const [row] = await this.#sizes({ service_id, filter: headers && { response_content_type: headers } });
    return row?.value;
  }
}

/**
 * Catches the failure of a read that the analysis can do without.
 * @param {unknown} error
 */
function unlessOutOfTime(error) {
  if (error instanceof OutOfTime) throw error;
  return undefined;
}

module.exports = { MAX_ROWS, OutOfTime, Reads, asText, unlessOutOfTime };
