"use strict";
// Tracks one snippet's pending calls and timers, decides when it is over, and writes its last frame. Files that
// `return 1` does not need are required where they are used, since all that is loaded here slows every child's start.

const { wellFormed, writeFrame } = require("./frames.js");
const { Outbox } = require("./outbox.js");
const { Realm } = require("./realm.js");

const CONSOLE_CHARACTERS = 8192;

class SnippetDriver {
  source = "";
  /** Whether the snippet has returned or failed. */
  ended = false;
  /** @type {Map<number, string>} The names of unanswered calls. */
  calls = new Map();
  /** @type {Map<number, {timeout: NodeJS.Timeout, isUserTimer: boolean}>} */
  timers = new Map();
  /** @type {Map<unknown, unknown>} Rejections that have no handler yet. Never read their properties: that can run the snippet's code. */
  rejections = new Map();
  /** Facts about the run that hints.js uses. */
  seen = { calls: 0, unansweredAtEnd: 0, data: false };
  /** @type {import("./program.js").Insertion | undefined} */
  insertion;
  /** @type {InstanceType<typeof import("./backslashes.js").LostBackslashes> | undefined} */
  #lostBackslashes;
  /** When the listener will end the snippet at the earliest, in the seconds of process.uptime(). */
  #deadline = process.uptime();

  /**
   * @param {string[]} classes
   * @param {Limits} limits
   * @param {() => void} afterStep Called after a frame or a timer has resumed the snippet.
   */
  constructor(classes, limits, afterStep) {
    this.classes = classes;
    this.limits = limits;
    this.afterStep = afterStep;
    this.outbox = new Outbox(limits);
    this.realm = new Realm(classes, {
      call: (id, apiClass, method, options) => this.#call(id, apiClass, method, options),
      abandon: (id) => void this.calls.delete(id),
      secondsLeft: () => this.#deadline - process.uptime(),
      print: (level, text) =>
        writeFrame({ kind: "console", level, text: require("./text.js").excerpt(text, CONSOLE_CHARACTERS) }),
      shorten: (text, characters) => require("./text.js").excerpt(text, characters),
      end: () => this.#end(),
      setTimer: (id, milliseconds, isUserTimer) => this.#setTimer(id, milliseconds, isUserTimer),
      clearTimer: (id) => this.#clearTimer(id),
      base64: (bytes) => Buffer.from(bytes, "latin1").toString("base64"),
      web: (name, args) => require("./web.js").perform(name, args),
    });
    // Without these Node would inspect the snippet's values to print them.
    process.on("unhandledRejection", (reason, promise) => this.rejections.set(promise, reason));
    process.on("rejectionHandled", (promise) => this.rejections.delete(promise));
    process.on("uncaughtException", (error) => require("./failure.js").crash(error));
  }

  /**
   * V8 compiles a function when it is first called. Running a trivial snippet does that before a caller is waiting.
   * @param {() => void} done
   */
  warmUp(done) {
    this.#run("const warm = 1; return [{ warm }]");
    setImmediate(() => {
      this.#resultFrame();
      this.ended = false;
      done();
    });
  }

  /** @param {import("./frames.js").Frame} frame */
  receive({ head, body }) {
    Object.assign(this.limits, head.limits);
    if (head.inputs) this.realm.inside.setInputs(head.inputs);
    if (head.seconds) this.#deadline = process.uptime() + head.seconds;
    if (head.kind === "run") this.#run(body.toString());
    else if (head.kind === "proceed") this.outbox.proceed();
    else this.#answer(head, body);
    this.afterStep();
  }

  /** Calls are always waited for; timers only while the snippet is still running. */
  isOver() {
    return this.calls.size === 0 && (this.ended || this.timers.size === 0);
  }

  /** Writes the last frame. */
  finish() {
    const { inside } = this.realm;
    const state = inside.close();
    if (state === "returned" && this.rejections.size === 0) return writeFrame(...this.#resultFrame());
    const { failureFrame } = require("./failure.js");
    if (state === "threw") return writeFrame(failureFrame(this, "thrown", inside.describeFailure()));
    if (this.rejections.size === 0) return writeFrame(require("./failure.js").stalledFrame());
    const [reason] = this.rejections.values();
    writeFrame(failureFrame(this, "unhandled_rejection", inside.describe(reason)));
  }

  /** @returns {[head: Record<string, unknown>, body: string]} */
  #resultFrame() {
    const json = wellFormed(this.realm.inside.serializeResult());
    const notes = this.realm.inside.resultNotes();
    const bytes = Buffer.byteLength(json);
    const { resultBytes, previewOverBytes, previewBytes, maxPreviewBytes } = this.limits;
    const preview = () => require("./preview.js").preview(JSON.parse(json), previewBytes, maxPreviewBytes);
    const head = {
      kind: "result",
      bytes,
      hints: notes || this.timers.size ? require("./hints.js").resultHints(this, notes.split(" ")) : [],
      truncated: notes.includes("depth"),
      preview: bytes > previewOverBytes ? preview() : undefined,
    };
    return [head, bytes > resultBytes ? "" : json];
  }

  /** @param {string} code */
  #run(code) {
    this.source = code.includes("```") ? require("./fence.js").unfence(code) : code;
    const program = this.#compileBody() ?? require("./program.js").compileProgram(this.realm, this.source);
    if (!("compiled" in program)) {
      writeFrame(require("./failure.js").syntaxFrame(this.source, program));
      process.exit(0);
    }
    this.insertion = program.insertion;
    this.realm.inside.run(program.compiled);
  }

  /** @returns {import("./program.js").Program | undefined} Nothing, unless the code is JavaScript that needs no change. */
  #compileBody() {
    try {
      return this.realm.alwaysReturns(this.source) ? { compiled: this.realm.compile(this.source) } : undefined;
    } catch {
      return undefined;
    }
  }

  #end() {
    this.ended = true;
    this.seen.unansweredAtEnd = this.calls.size;
  }

  /** @type {Services["call"]} */
  #call(id, apiClass, method, options) {
    if (this.source.includes("\\")) {
      this.#lostBackslashes ??= new (require("./backslashes.js").LostBackslashes)(this.source);
      options = this.#lostBackslashes.mark(options);
    }
    options = wellFormed(options);
    const bytes = Buffer.byteLength(options);
    const { callBytes } = this.limits;
    if (bytes > callBytes) return `take ${bytes} bytes as JSON, over the limit of ${callBytes} (api.max_request_bytes)`;
    this.outbox.send({ id, apiClass, method, options, bytes });
    this.calls.set(id, method);
    this.seen.calls += 1;
    return "";
  }

  /**
   * @param {Record<string, any>} head
   * @param {Buffer} body
   */
  #answer({ kind, id, type, response }, body) {
    const { inside } = this.realm;
    this.calls.delete(id);
    this.outbox.answered(id);
    if (kind === "failure") return inside.reject(id, require("./failure.js").callFailure(body.toString()));
    const data = body.toString(type === "bytes" ? "latin1" : "utf8");
    if (inside.resolve(id, type, data, response ? JSON.stringify(response) : "")) this.seen.data = true;
  }

  /** @type {Services["setTimer"]} */
  #setTimer(id, milliseconds, isUserTimer) {
    const fire = () => {
      this.timers.delete(id);
      this.realm.inside.fire(id);
      this.afterStep();
    };
    this.timers.set(id, { timeout: setTimeout(fire, milliseconds), isUserTimer });
  }

  /** @param {number} id */
  #clearTimer(id) {
    clearTimeout(this.timers.get(id)?.timeout);
    this.timers.delete(id);
  }
}

module.exports = { SnippetDriver };
