"use strict";
// Hints for the mistakes that models make. Each names the fix.

/** @typedef {InstanceType<typeof import("./execution.js").SnippetDriver>} SnippetDriver */

const NO_MODULES =
  "There are no modules: require and import do not work. The API classes are globals already, as in " +
  "`return await serviceApi.listServices()`.";
const NO_CLIENT =
  "No client or token needs setting up: calls are authenticated for you. Call the API directly, as in " +
  "`return await serviceApi.listServices()`.";
const CALL_IT = "End the code with the call that you mean, and any arguments, as in `return await main()`.";
const NO_DATA =
  "An API method returns the response body itself, and none of these had a `data` field. Leave out `.data`.";
const IN_DATA = "A reply was an object with a `data` field. If you meant its list, use `.data`, or fastly.paginate.";
const SHAPE =
  "If that is part of a reply, its shape is not as assumed: see `responseFields` in `inspect`, or return it.";
const FASTLY_MEMBERS = ["request", "requestWithHttpInfo", "paginate", "file", "secretEquals"];
const A_TOOL = "`search` and `inspect` are tools of their own. Call them as tools, not from code.";
const PAGINATE =
  "fastly.paginate gives an async iterator: `for await (const item of fastly.paginate(...)) all.push(item)`.";

/** @type {Record<string, string>} */
const ABSENT = {
  require: NO_MODULES,
  module: NO_MODULES,
  exports: NO_MODULES,
  process: `There is no process and no environment. ${NO_CLIENT}`,
  Buffer:
    "There is no Buffer. Use btoa and atob for base64, and `new TextEncoder().encode(text)` and " +
    "`new TextDecoder().decode(bytes)` for bytes.",
  search: A_TOOL,
  inspect: A_TOOL,
  performance: "Use `Date.now()`.",
  sleep: "To wait, use `await new Promise((resolve) => setTimeout(resolve, milliseconds))`.",
};

/** @type {Record<string, string>} */
const RESULT_NOTES = {
  depth: "Values nested more than 12 levels deep were cut. Return the inner part that you need.",
  promise:
    "The result holds a promise where its value should be. Put `await` before the call; for a list, use " +
    "`await Promise.all(items.map(async (item) => ...))`.",
  iterator: `The result holds an iterator, not its items. Spread it, as in \`[...map.keys()]\`. ${PAGINATE}`,
  function: `The snippet returned a function without calling it. ${CALL_IT}`,
};

const READS_DATA = /\.data\b|\{\s*data\s*[,:}]/;
const DEFINES_FUNCTION =
  /^(?:export )?(?:(?:async )?function\b|(?:const|let|var) \w+ = (?:async\b|function\b|\(.*=>))/m;
const CALLS_API = /\b(?:\w+Api|fastly)\.\w/;
const TYPE_ARGUMENTS = /\w<[\w\s,[\]]+>\(/;
const MAX_NAME_CHARACTERS = 80;
const MAX_TAIL_CHARACTERS = 500;

/**
 * @param {string} a
 * @param {string} b
 */
function editDistance(a, b) {
  let row = Array.from({ length: b.length + 1 }, (_, j) => j);
  for (let i = 0; i < a.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < b.length; j++) next.push(Math.min(next[j] + 1, row[j + 1] + 1, row[j] + Number(a[i] !== b[j])));
    row = next;
  }
  return row[b.length];
}

/**
 * Names the class that was meant, if `name` looks like an attempt at one.
 * @param {string} name
 * @param {string[]} classes
 */
function classHint(name, classes) {
  if (name.length > MAX_NAME_CHARACTERS || !/api$/i.test(name)) return undefined;
  const fold = (/** @type {string} */ word) => word.toLowerCase().replace(/_|api$/g, "");
  const word = fold(name);
  const [best] = classes
    .map((apiClass) => ({ apiClass, distance: editDistance(word, fold(apiClass)) }))
    .sort((a, b) => a.distance - b.distance);
  if (!best || best.distance > word.length / 3 + 1) return "There is no such API class. Find the method with `search`.";
  return `Did you mean the global \`${best.apiClass[0].toLowerCase()}${best.apiClass.slice(1)}\`? It is ready to use, without \`new\`.`;
}

/**
 * @param {SnippetDriver} execution
 * @param {string} code
 */
function readsAbsentData({ seen }, code) {
  return seen.calls > 0 && !seen.data && READS_DATA.test(code);
}

/**
 * @param {SnippetDriver} execution
 * @param {string} message
 * @param {string} line
 */
function typeErrorHint(execution, message, line) {
  const { classes, seen, source } = execution;
  if (/\bFastly\.ApiClient\b/.test(line)) return NO_CLIENT;
  for (const [, owner, name] of line.matchAll(/(?<![\w./@-])([Ff]astly)\.(\w+)/g)) {
    if (owner === "Fastly" ? classes.includes(name) : FASTLY_MEMBERS.includes(name)) continue;
    return (
      classHint(name, classes) ??
      `\`fastly\` has only ${FASTLY_MEMBERS.join(", ")}, and \`Fastly\` only the API classes. Methods are on ` +
        "globals such as `serviceApi`, and take plain objects; find them with `search`."
    );
  }
  const [, constructed] = /^(\w+) is not a constructor/.exec(message) ?? [];
  if (constructed) return classHint(constructed, classes);
  if (/^fastly\.file\(\.\.\.\)\.\w+ is not a function/.test(message)) {
    return "A file has only text(), bytes() and csv(...columns). For JSON, use `JSON.parse(await file.text())`.";
  }
  if (/\.json is not a function/.test(message)) return "An API method returns the parsed body. Leave out `.json()`.";
  if (/\.groupBy is not a function/.test(message)) return "This Node has no groupBy. Group with a `for` loop.";
  if (/\b(?:e|err|error)\.response\b/.test(line))
    return "A failed call's error has `status` and `body`, and no `response`.";
  if (!/undefined|of null|is not a function|not (?:async )?iterable/.test(message)) return undefined;
  if (readsAbsentData(execution, /undefined/.test(message) ? source : line)) return NO_DATA;
  if (/\bpaginate\b/.test(source) && !/\bfor await\b/.test(source)) return PAGINATE;
  if (seen.unansweredAtEnd > 0) return "An API call had not answered yet. If this is its value, put `await` before it.";
  if (seen.data && !READS_DATA.test(line) && !message.startsWith("Cannot read")) return IN_DATA;
  return seen.calls > 0 ? SHAPE : undefined;
}

/** @param {SnippetDriver} execution */
function timerHint({ timers }) {
  const count = [...timers.values()].filter((timer) => timer.isUserTimer).length;
  if (count === 0) return undefined;
  return (
    `${count} timer${count === 1 ? " was" : "s were"} still pending at the end and dropped, so any call behind a timer ` +
    "never ran. Await each async function, as in `await main()`, and each timer, as in " +
    "`await new Promise((resolve) => setTimeout(resolve, milliseconds))`. Do only what `writes` does not show as done."
  );
}

/** @param {SnippetDriver} execution */
function noReturnHint(execution) {
  const { seen, source } = execution;
  const tail = source.trimEnd().slice(-MAX_TAIL_CHARACTERS);
  if (seen.calls === 0 && DEFINES_FUNCTION.test(source) && (CALLS_API.test(source) || !/\)\s*;?$/.test(tail))) {
    return `The snippet defines functions, but made no API call and returned nothing. ${CALL_IT}`;
  }
  if (/\breturn\b/.test(source) && readsAbsentData(execution, source)) return `The result is undefined. ${NO_DATA}`;
  if (/(?:^|;\s*)return\b[^{}]*$/.test(tail.slice(tail.lastIndexOf("\n") + 1))) {
    return `The value after \`return\` is undefined. ${seen.data && !READS_DATA.test(source) ? IN_DATA : SHAPE}`;
  }
  return (
    "The snippet ran, and returned nothing. To see a value, `return` it, as in `return await serviceApi.listServices()`." +
    (seen.calls > 0 ? " Do not repeat a write for that." : "")
  );
}

/** @param {(string | undefined)[]} hints */
const defined = (hints) => hints.filter((hint) => hint !== undefined);

/**
 * @param {SnippetDriver} execution
 * @param {string[]} notes The serializer's notes on the result.
 */
function resultHints(execution, notes) {
  const hints = notes.map((note) => (note === "nothing" ? noReturnHint(execution) : RESULT_NOTES[note]));
  if (notes.includes("member") && execution.seen.calls === 0 && CALLS_API.test(execution.source)) {
    hints.push(`The result holds a function that was not called, and no API call was made. ${CALL_IT}`);
  }
  return defined([...hints, timerHint(execution)]);
}

/**
 * @param {SnippetDriver} execution
 * @param {string} cause
 * @param {Thrown} thrown
 * @param {string} line The source line that threw.
 */
function failureHints(execution, cause, { name, message }, line) {
  const hints = [];
  const [, missing] = /^(\S+) is not defined$/.exec(message) ?? [];
  if (name === "ReferenceError" && missing) {
    hints.push(Object.hasOwn(ABSENT, missing) ? ABSENT[missing] : classHint(missing, execution.classes));
  }
  if ((name === "ReferenceError" || name === "TypeError") && TYPE_ARGUMENTS.test(line)) {
    hints.push("Code that is valid JavaScript runs as such, so `f<T>(x)` is two comparisons. Leave out the `<T>`.");
  } else if (name === "TypeError") hints.push(typeErrorHint(execution, message, line));
  if (name === "InvalidCharacterError" && /\bbtoa\b/.test(line)) {
    hints.push("btoa takes bytes. For any text: `btoa(String.fromCharCode(...new TextEncoder().encode(text)))`.");
  }
  if (name === "EvalError") hints.push("eval and Function are switched off. Write the code out, or use JSON.parse.");
  if (cause === "allocation") hints.push("Work on less data at a time.");
  if (cause === "unhandled_rejection") {
    hints.push(
      "A promise was rejected and nothing awaited it. Await every call; in place of `items.forEach(async ...)` use " +
        "`for (const item of items)` or `await Promise.all(items.map(async ...))`.",
    );
  }
  return defined([...hints, timerHint(execution)]);
}

/**
 * @param {string} message
 * @param {string} line
 * @param {string} source
 */
function syntaxHints(message, line, source) {
  if (/^```/m.test(source)) return ["Send only the code, with no text around its Markdown fence."];
  if (/\b(?:import|export)\b/.test(message)) return [NO_MODULES];
  if (/^(?:Octal escape|\\8 and \\9|Invalid (?:hexadecimal|Unicode) escape)/.test(message)) {
    return ["To keep backslashes as they are, as VCL needs, write the text as String.raw`...`."];
  }
  if (message.startsWith("Function statements require")) return [`Give the function a name. ${CALL_IT}`];
  if (message.includes("strip")) {
    return ["Types are only blanked out, so TypeScript that makes code can't run. For an enum, use a plain object."];
  }
  if (message.startsWith("await is only valid") || /[^c\s]\s*\(\(?[\w, ]*\)? => .*\bawait\b/.test(line)) {
    return ["A function that uses `await` must be `async`, as in `await Promise.all(items.map(async (item) => ...))`."];
  }
  const { canStripTypes, looksTyped } = require("./typescript.js");
  if (!canStripTypes && looksTyped(line)) {
    return ["On this server's Node, the code must be JavaScript, not TypeScript. Leave out the types."];
  }
  return [];
}

module.exports = { failureHints, resultHints, syntaxHints };
