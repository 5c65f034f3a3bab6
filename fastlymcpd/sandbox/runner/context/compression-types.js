"use strict";
// Content types that compress well. Origins and visitors choose the types and URLs in the logs, so the compression
// advisor names only those that are listed here.

/** Each subtype, and after a colon its extensions if they are not its last word. */
const LISTED = {
  text: "html:html,htm css plain:txt csv xml javascript:js,mjs markdown:md vtt calendar:ics",
  application:
    "javascript:js,mjs x-javascript:js ecmascript:js json ld+json:jsonld manifest+json:webmanifest geo+json:geojson " +
    "xml xhtml+xml:xhtml rss+xml:rss atom+xml:atom vnd.apple.mpegurl:m3u8 x-mpegurl:m3u8 dash+xml:mpd wasm " +
    "vnd.ms-fontobject:eot x-font-opentype:otf x-font-truetype:ttf x-font-ttf:ttf",
  font: "eot opentype:otf otf ttf",
  image: "svg+xml:svg vnd.microsoft.icon:ico x-icon:ico bmp",
};

/** @type {Map<string, string[]>} */
const EXTENSIONS = new Map();
for (const [family, entries] of Object.entries(LISTED)) {
  for (const entry of entries.split(" ")) {
    const [subtype, extensions = subtype] = entry.split(":");
    EXTENSIONS.set(`${family}/${subtype}`, extensions.split(","));
  }
}

/**
 * A Content-Type without its parameters, in the case that the origin sent.
 * @param {unknown} header
 */
const spellingOf = (header) => `${header ?? ""}`.split(";")[0].trim();

/**
 * What to call a type in a result: itself, or the group of unlisted ones that it is in.
 * @param {string} type In lower case.
 * @returns {string | undefined} Nothing, if it is not worth compressing.
 */
function nameOf(type) {
  if (EXTENSIONS.has(type)) return type;
  // Compression would hold a stream's events back.
  if (type.startsWith("text/")) return type === "text/event-stream" ? undefined : "other text/* types";
  const [suffix] = /\+(?:json|xml)$/.exec(type) ?? [];
  return suffix && `other ${suffix} types`;
}

/** @param {string} extension */
const typesWith = (extension) => [...EXTENSIONS.keys()].filter((type) => EXTENSIONS.get(type)?.includes(extension));

module.exports = { EXTENSIONS, nameOf, spellingOf, typesWith };
