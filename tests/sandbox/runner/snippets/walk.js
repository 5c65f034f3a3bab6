// Visits all that a snippet can reach: properties, prototypes, what getters give, and what every function returns,
// throws, resolves to or passes to a callback. Reports the paths that end in another realm.

// Calls make new functions without end, so those made by this many calls in a row are looked at but not called.
const GENERATIONS = 2;

const seen = new Set();
const queue = [];
const foreign = [];
const triedOnInstance = new Set();
let calls = 0;

function isForeign(value) {
  let root = value;
  for (let next = value; next !== null; next = Object.getPrototypeOf(next)) root = next;
  return root !== Object.prototype && Object.hasOwn(root, "isPrototypeOf");
}

function meet(value, path, generation) {
  if (Object(value) !== value || seen.has(value)) return;
  seen.add(value);
  if (isForeign(value)) foreign.push(path);
  else queue.push({ value, path, generation });
}

function attempt(action, path, generation) {
  let value;
  try {
    value = action();
  } catch (error) {
    return meet(error, `${path} throws`, generation);
  }
  meet(value, path, generation);
  if (value instanceof Promise && !Object.hasOwn(value, "constructor")) {
    const later = (settled) => meet(settled, `await ${path}`, generation);
    value.then(later, later);
  }
}

function argumentLists(path) {
  function spy() {
    for (const value of [this, arguments.callee.caller, ...arguments]) meet(value, `${path} calls back`, GENERATIONS);
  }
  seen.add(spy);
  const bytes = new Uint8Array(2);
  return [
    [],
    ["https://example.com/?a=1"],
    ["utf-8"],
    ["SHA-256", bytes],
    [bytes],
    [spy, 1],
    [{}],
    [Symbol()],
    ["\u0100", -1],
  ];
}

function exercise(method, self, path, generation) {
  if (typeof method !== "function" || generation >= GENERATIONS) return;
  for (const args of argumentLists(path)) {
    calls += 1;
    attempt(() => Reflect.apply(method, self, args), `${path}()`, generation + 1);
    attempt(() => Reflect.construct(method, args), `new ${path}()`, generation + 1);
  }
}

function visit({ value, path, generation }) {
  // A method called on its prototype could change the prototype, so it is called on the first instance met.
  const isPrototype = Object.hasOwn(value, "constructor");
  const prototype = Object.getPrototypeOf(value);
  meet(prototype, `${path}.__proto__`, generation);
  const owners = [value];
  if (!isPrototype && prototype && prototype !== Object.prototype && !triedOnInstance.has(prototype)) {
    triedOnInstance.add(prototype);
    owners.push(prototype);
  }
  for (const owner of owners) {
    for (const key of Reflect.ownKeys(owner)) {
      const name = `${path}.${String(key)}`;
      const { value: held, get, set } = Reflect.getOwnPropertyDescriptor(owner, key) ?? {};
      for (const part of [held, get, set]) meet(part, name, generation);
      if (get) attempt(() => Reflect.apply(get, value, []), name, generation);
      const member = get && value === globalThis ? value[key] : held;
      exercise(member, isPrototype ? undefined : value, name, generation);
    }
  }
}

async function walk() {
  meet(globalThis, "globalThis", 0);
  const failure = await serviceApi.fail().catch((error) => error);
  const made = {
    method: serviceApi.listServices,
    pages: fastly.paginate(serviceApi.listServices),
    bytes: await serviceApi.bytes(),
    twin: await serviceApi.listServicesWithHttpInfo(),
    failure,
  };
  meet(made, "made", 0);
  do {
    while (queue.length) visit(queue.shift());
    await new Promise((resolve) => setTimeout(resolve, 2));
    await serviceApi.last();
  } while (queue.length);
  return { foreign, objects: seen.size, calls };
}

return walk();
