// Breaks every built-in method and global that it can. Tests put their own statements around it.

const { defineProperty, getOwnPropertyDescriptor, ownKeys } = Reflect;
const global = globalThis;
const types = [Object, Array, String, Function, Promise, Map, Set, WeakMap, Date, RegExp, Error, Number];
const owners = [JSON, Reflect, Math, ...types, ...types.map((type) => type.prototype)];
const doomed = owners.flatMap((owner) => ownKeys(owner).map((key) => ({ owner, key })));
for (const key of [...types.map((type) => type.name), "JSON", "Reflect", "Symbol", "Proxy", "TypeError"]) {
  doomed.push({ owner: global, key });
}

function broken() {
  throw "a replaced built-in was called";
}

for (let i = 0; i < doomed.length; i++) {
  const { owner, key } = doomed[i];
  // Without its constructor, `await` itself would go through the replaced `then`.
  if (key !== "constructor" && (owner === global || typeof getOwnPropertyDescriptor(owner, key).value === "function")) {
    defineProperty(owner, key, { value: broken });
  }
}
