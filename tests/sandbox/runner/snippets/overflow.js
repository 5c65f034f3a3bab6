// Does each thing at every depth near the end of the stack, so that the overflow lands in each function on its way, and
// returns what was caught that leads to another realm.

const ACTIONS = {
  stack: () => new Error().stack,
  console: () => console.assert(false),
  url: () => new URL("https://example.com/"),
  timer: () => clearTimeout(1),
  load: () => crypto,
};
const DEPTHS = 400;

function caughtNearTheEnd(action) {
  const caught = [];
  let left = DEPTHS;
  function descend() {
    try {
      descend();
    } catch {
      // The end of the stack: the rest runs on the way back.
    }
    if (left-- <= 0) return;
    try {
      action();
    } catch (error) {
      caught[caught.length] = error;
    }
  }
  descend();
  return caught;
}

function leadsOut(value, seen) {
  if (Object(value) !== value || seen.has(value) || value instanceof Object) return false;
  seen.add(value);
  if (Object.hasOwn(value, "constructor")) return true;
  const next = [Object.getPrototypeOf(value)];
  const keep = (action) => {
    try {
      next.push(action());
    } catch (error) {
      next.push(error);
    }
  };
  keep(() => Reflect.defineProperty(value, "name", { value: Symbol() }) && value.stack);
  for (const key of Reflect.ownKeys(value)) keep(() => Reflect.getOwnPropertyDescriptor(value, key));
  for (const descriptor of next.slice(2)) next.push(descriptor?.value, descriptor?.get, descriptor?.set);
  if (typeof value === "function") {
    for (const self of [undefined, 1, {}, new Error()]) keep(() => Reflect.apply(value, self, []));
    keep(() => Reflect.construct(value, []));
  }
  return next.some((other) => leadsOut(other, seen));
}

const report = { leaks: [], caught: 0 };
for (const [name, action] of Object.entries(ACTIONS)) {
  // Compiling needs far more stack than running does, and would fail first.
  if (name !== "load") action();
  const caught = caughtNearTheEnd(action);
  report.caught += caught.length;
  if (caught.some((error) => leadsOut(error, new Set()))) report.leaks.push(name);
}
return report;
