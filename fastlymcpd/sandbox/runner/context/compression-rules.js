"use strict";
// What a service's active version compresses: its gzip rules, and the VCL that could get in their way.

const SETS_COMPRESSION = /\b(?:beresp\.gzip|beresp\.brotli|x-compress-hint)\b/i;

/** @typedef {{name: string, content?: string, dynamic?: unknown}} Code */
/** @typedef {"full" | "conditional" | "unknown" | "some_spellings" | "none"} Coverage */

/** @param {unknown} list */
const entriesOf = (list) => (typeof list === "string" ? (list.match(/\S+/g) ?? []) : []);

class Rule {
  /** @type {string[]} */
  #types = [];
  /** @type {RegExp[]} */
  #patterns = [];

  /** @param {{name: string, content_types?: string, extensions?: string, cache_condition?: string}} gzip */
  constructor(gzip) {
    const types = entriesOf(gzip.content_types);
    this.name = gzip.name;
    this.isConditional = Boolean(gzip.cache_condition);
    /** @type {string[]} */
    this.extensions = entriesOf(gzip.extensions);
    // Fastly saves its defaults in place of an empty list, so there is no telling what one does.
    this.isReadable = types.length > 0 && this.extensions.length > 0;
    for (const entry of types) {
      try {
        if (/^\/.+\/$/.test(entry)) this.#patterns.push(new RegExp(`^(?:${entry.slice(1, -1)})$`));
        else this.#types.push(entry);
      } catch {
        this.isReadable = false; // Fastly's patterns are PCRE
      }
    }
  }

  /** @param {string} spelling */
  matchesType(spelling) {
    return this.#types.includes(spelling) || this.#patterns.some((pattern) => pattern.test(spelling));
  }

  /** @param {string} url */
  matchesUrl(url) {
    return this.extensions.some((extension) => `${url}?`.includes(`.${extension}?`));
  }
}

class Rules {
  /** @param {{gzips?: any[], vcls?: Code[], snippets?: Code[]}} version */
  constructor(version) {
    const [vcls, snippets] = [version.vcls ?? [], version.snippets ?? []];
    const matching = (/** @type {Code[]} */ files, /** @type {RegExp} */ pattern) =>
      files.filter(({ content }) => pattern.test(content ?? "")).map(({ name }) => name);
    this.all = (version.gzips ?? []).map((gzip) => new Rule(gzip));
    this.unconditional = this.all.filter((rule) => !rule.isConditional);
    this.unreadable = this.all.filter((rule) => !rule.isReadable);
    /** Fastly puts the rules where the macro is. */
    this.areBypassed =
      matching(vcls, /\bsub\s+vcl_fetch\b/).length > 0 && matching(vcls, /#FASTLY\s+fetch\b/i).length === 0;
    this.custom = [
      ...matching(vcls, SETS_COMPRESSION).map((name) => `vcl:${name}`),
      ...matching(snippets, SETS_COMPRESSION).map((name) => `snippet:${name}`),
    ];
    this.dynamicSnippets = snippets.filter(({ dynamic }) => Number(dynamic) === 1).map(({ name }) => name);
  }

  /** @param {string[]} spellings */
  missed(spellings, rules = this.all) {
    return spellings.filter((spelling) => !rules.some((rule) => rule.matchesType(spelling)));
  }

  /**
   * @param {string[]} spellings All that the origin uses for one type.
   * @returns {Coverage}
   */
  typeCoverage(spellings) {
    if (this.areBypassed) return "none";
    if (this.missed(spellings, this.unconditional).length === 0) return "full";
    const missed = this.missed(spellings);
    if (missed.length === 0) return "conditional";
    if (this.unreadable.length > 0) return "unknown";
    return missed.length < spellings.length ? "some_spellings" : "none";
  }

  /**
   * @param {string} url
   * @param {string[]} types Those that go with its extension.
   */
  urlCoverage(url, types) {
    const matching = this.all.filter((rule) => rule.matchesUrl(url) || types.some((type) => rule.matchesType(type)));
    if (matching.length === 0) return "uncovered";
    return this.areBypassed || matching.every((rule) => rule.isConditional) ? "uncertain" : "covered";
  }
}

module.exports = { Rules };
