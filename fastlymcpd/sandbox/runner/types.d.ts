// What crosses between the runner and the context. Only tsc reads this file.

interface Limits {
  resultBytes: number;
  previewOverBytes: number;
  previewBytes: number;
  maxPreviewBytes: number;
  callBytes: number;
  windowBytes: number;
  callOverheadBytes: number;
}

/**
 * What to do with the value that ends a snippet which has no `return`: give it, call it, or call it only if it takes no
 * argument and the snippet has made no API call.
 */
type Use = "value" | "call" | "guess";

/** Compiled code calls this with that value. */
type Finish = (use: Use, value: any) => void;

/** All that the context can ask of the runner. */
interface Services {
  /** Sends a call, or says what is wrong with its options. */
  call(id: number, apiClass: string, method: string, optionsJson: string): string;
  /** The execution may end without that call's answer. */
  abandon(id: number): void;
  secondsLeft(): number;
  print(level: string, text: string): void;
  shorten(text: string, characters: number): string;
  /** The snippet has returned or failed. */
  end(): void;
  setTimer(id: number, milliseconds: number, isUserTimer: boolean): void;
  clearTimer(id: number): void;
  /** Apart from `web`, whose JSON would take up to six times the size of the bytes. */
  base64(bytes: string): string;
  web(operation: string, argumentsJson: string): string;
}

/** All that the runner can ask of the context. None of these throws. */
interface Inside {
  defineApi(classes: string): void;
  setInputs(json: string): void;
  isSealed(): boolean;
  run(compiled: Function): void;
  /** Settles a call, and tells whether its value has a `data` field. */
  resolve(id: number, type: string, data: string, responseJson: string): boolean;
  reject(id: number, failureJson: string): void;
  fire(timer: number): void;
  /** Refuses further calls. */
  close(): "running" | "returned" | "threw";
  serializeResult(): string;
  /** Space-separated names of what serializeResult found that needs a hint. */
  resultNotes(): string;
  /** A Thrown, as JSON. */
  describe(thrown: unknown): string;
  describeFailure(): string;
}

/** How the compression advisor reaches the API. */
interface Calls {
  call(apiClass: string, method: string, args: unknown[]): Promise<any>;
  /** The id of the latest call. */
  lastId(): number;
  abandon(id: number, error: Error): void;
}

interface Thrown {
  message: string;
  name?: string;
  stack?: string;
  status?: number;
  statusText?: string;
  body?: string;
  rateLimitJson: string;
  hint?: string;
}

/** How files in context/ reach the runner. */
declare function host<Name extends keyof Services>(
  name: Name,
  ...args: Parameters<Services[Name]>
): ReturnType<Services[Name]>;
