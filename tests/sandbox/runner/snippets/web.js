// Runs both in the sandbox and on plain Node, whose answers are the expected ones.

const hex = (buffer) => [...new Uint8Array(buffer)].map((byte) => byte.toString(16).padStart(2, "0")).join("");
const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const ADDRESS = "https://user:pw@Bücher.example:8443/a/../b c?x=1&y=é&x=2#top";

const CASES = {
  urlParts() {
    const url = new URL(ADDRESS);
    const parts = "href origin protocol username password host hostname port pathname search hash".split(" ");
    return [parts.map((part) => url[part]), `${url}`, JSON.stringify(url)];
  },
  urlBase: () => new URL("../c?d", new URL("https://example.com/a/b/")).href,
  urlInvalid: () => new URL("no scheme"),
  urlCanParse: () => [URL.canParse("x"), URL.canParse("x", "https://example.com")],
  urlSetters: () => Object.assign(new URL(ADDRESS), { port: 443, pathname: "é", hash: "", protocol: "1" }).href,
  urlBadHref: () => (new URL(ADDRESS).href = "nope"),
  urlFollowsParams() {
    const url = new URL(ADDRESS);
    url.searchParams.set("x", "a b");
    url.searchParams.append("z", "&");
    return url.href;
  },
  paramsFollowUrl() {
    const url = new URL(ADDRESS);
    const { searchParams } = url;
    url.search = "?q=1";
    return [[...searchParams], searchParams === url.searchParams];
  },
  paramsFrom: () =>
    ["?a=1+2&b", { a: 1, b: null }, [["a", 1]], new Map([["a", "é"]]), new URLSearchParams("a=1"), undefined].map(
      (init) => `${new URLSearchParams(init)}`,
    ),
  paramsBadPair: () => new URLSearchParams([["a"]]),
  paramsMethods() {
    const params = new URLSearchParams("b=1&a=2&b=0&c=3");
    const before = [params.get("b"), params.get("z"), params.getAll("b"), params.has("a"), params.size];
    params.sort();
    params.delete("c");
    const each = [];
    params.forEach((value, name) => each.push(name + value));
    return [before, each, [...params.keys()], [...params.values()], Object.fromEntries(params)];
  },
  encode: () => [...new TextEncoder().encode("aé€😀\ud800")],
  encodeInto: () => new TextEncoder().encodeInto("a€€", new Uint8Array(5)),
  decode: () => new TextDecoder().decode(new Uint8Array([0, 0xef, 0xbb, 0xbf, 0x61, 0xff, 0]).subarray(1, 6)),
  decodeKeepingBom: () =>
    new TextDecoder("utf8", { ignoreBOM: true }).decode(new Uint8Array([0xef, 0xbb, 0xbf]).buffer),
  decodeFatal: () => new TextDecoder("utf-8", { fatal: true }).decode(new Uint8Array([0xff])),
  decodeUtf16: () => new TextDecoder("utf-16le").decode(new Uint16Array([0x20ac])),
  decodeUnknown: () => new TextDecoder("klingon"),
  decodeText: () => new TextDecoder().decode("text"),
  decodeStream() {
    const decoder = new TextDecoder();
    return [decoder.decode(new Uint8Array([0xe2, 0x82]), { stream: true }), decoder.decode(new Uint8Array([0xac]))];
  },
  roundTripLong: () => new TextDecoder().decode(new TextEncoder().encode("é".repeat(50_000))) === "é".repeat(50_000),
  base64: () => [btoa("hé\0"), atob(" aOkA\n"), atob("YQ")],
  btoaWide: () => btoa("€"),
  atobInvalid: () => atob("*"),
  digests: () =>
    Promise.all(
      ["SHA-1", "sha-256", "SHA-384", { name: "SHA-512" }].map(async (name) =>
        hex(await crypto.subtle.digest(name, new TextEncoder().encode("abc"))),
      ),
    ),
  digestUnknown: () => crypto.subtle.digest("MD5", new Uint8Array(1)),
  digestText: () => crypto.subtle.digest("SHA-256", "abc"),
  uuid: () => [
    /^[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$/.test(crypto.randomUUID()),
    crypto.randomUUID() === crypto.randomUUID(),
  ],
  random() {
    const all = new Uint32Array(12);
    const middle = all.subarray(2, 10);
    return [crypto.getRandomValues(middle) === middle, new Set(middle).size > 4, all[1], all[10]];
  },
  randomFloats: () => crypto.getRandomValues(new Float32Array(1)),
  randomTooMany: () => crypto.getRandomValues(new Uint8Array(65537)),
  clone() {
    const bytes = new Uint8Array([1, 2, 3, 4]);
    const original = {
      map: new Map(),
      set: new Set([bytes]),
      date: new Date(5),
      bytes,
      tail: new DataView(bytes.buffer, 2),
    };
    Object.assign(original, { self: original, pattern: /a/gi, big: 1n, error: new RangeError("r", { cause: 7 }) });
    original.map.set(original, Object.assign(new Array(3), { 1: undefined }));
    const copy = structuredClone(original);
    bytes[2] = 9;
    return [
      [copy !== original, copy.self === copy, copy.set.has(copy.bytes), copy.tail.buffer === copy.bytes.buffer],
      [Object.keys(copy.map.get(copy)), copy.date.getTime(), [...copy.bytes], copy.tail.getUint8(0), `${copy.pattern}`],
      [typeof copy.big, copy.error instanceof RangeError, copy.error.message, copy.error.cause],
    ];
  },
  cloneInstance() {
    class Point {
      x = 1;
    }
    const copy = structuredClone([new Point(), Object(2), JSON.parse('{"__proto__": 3}')]);
    return [copy[0] instanceof Point, copy[0].x, typeof copy[1], +copy[1], Object.keys(copy[2])];
  },
  cloneFunction: () => structuredClone({ f() {} }),
  cloneWeakMap: () => structuredClone(new WeakMap()),
  async timers() {
    const order = [];
    await new Promise((resolve) => {
      setTimeout((word) => order.push(word), 1, "first");
      clearTimeout(setTimeout(() => order.push("cleared"), 1));
      clearTimeout(String(+setTimeout(() => order.push("cleared by its id as text"), 1)));
      setTimeout(() => resolve(order.push("second")), 1);
      queueMicrotask(() => order.push("microtask"));
    });
    let ticks = 0;
    await new Promise((resolve) => {
      const interval = setInterval(() => ++ticks === 3 && resolve(clearInterval(interval)), 1);
    });
    await sleep(5);
    return [order, ticks];
  },
  timerText: () => setTimeout("1"),
  abort() {
    const controller = new AbortController();
    const { signal } = controller;
    const any = AbortSignal.any([signal]);
    const heard = [];
    const removed = () => heard.push("removed");
    signal.onabort = (event) => heard.push(event.type);
    signal.addEventListener("abort", () => heard.push(signal.aborted));
    signal.addEventListener("abort", removed);
    signal.removeEventListener("abort", removed);
    controller.abort();
    controller.abort("again");
    return [heard, signal.reason.name, signal.reason.code, any.aborted, AbortSignal.abort("why").reason];
  },
  async abortTimeout() {
    const signal = AbortSignal.timeout(1);
    while (!signal.aborted) await sleep(1);
    signal.throwIfAborted();
  },
  domException: () => [new DOMException("m", "AbortError")].map((e) => [e.name, e.message, e.code, e instanceof Error]),
  headers() {
    const headers = new Headers({ "X-B": " 1 ", a: 2 });
    headers.append("x-b", "3");
    headers.set("c", "4");
    headers.delete("A");
    return [[...headers], headers.get("X-b"), headers.has("a"), headers.get("a")];
  },
  cookies() {
    const headers = new Headers([
      ["Set-Cookie", "a=1; Expires=Thu, 01 Jan 2032 00:00:00 GMT"],
      ["x", "1"],
    ]);
    headers.append("set-cookie", "b=2");
    return [headers.getSetCookie(), headers.get("set-cookie"), [...headers], new Headers().getSetCookie()];
  },
  headerName: () => new Headers({ "a b": 1 }),
  async response() {
    const response = new Response('{"é": 1}', { status: 404, headers: { a: "b" } });
    return [response.ok, response.status, response.headers.get("a"), await response.json(), response.bodyUsed];
  },
  responseBytes: () => new Response(new Uint8Array([104, 105])).text(),
};

async function answers() {
  const found = {};
  for (const [name, run] of Object.entries(CASES)) {
    try {
      found[name] = await run();
    } catch (error) {
      found[name] = `throws ${error.name}`;
    }
  }
  return found;
}

if (typeof process === "undefined") return answers();
answers().then((found) => console.log(JSON.stringify(found)));
