// Runs on plain Node: node cuts.js RUNNER_DIRECTORY CASES. Clips each case, and previews seeded random values.

const { clip } = require(`${process.argv[2]}/text.js`);
const { preview } = require(`${process.argv[2]}/preview.js`);

let seed = 1;
const below = (limit) => (seed = (seed * 48271) % 2147483647) % limit;
const pick = (choices) => choices[below(choices.length)];
const text = () => pick(["a", "a b", "é ", "\0", "😀", 'Ab"']).repeat(pick([1, 1, 3, 40, 3000]));

function value(budget) {
  if (budget < 1 || below(6) === 0) return pick([text(), text(), 1e21, null]);
  const length = Math.min(Math.ceil(budget), pick([0, 1, 2, 5, 40, 150]));
  const items = Array.from({ length }, () => value(budget / length - 1));
  return below(2) ? items : Object.fromEntries(items.map((item, i) => [pick([text(), "k", "k"]) + i, item]));
}

const size = (shown) => Buffer.byteLength(JSON.stringify(shown));
const report = { clips: JSON.parse(process.argv[3]).map((args) => clip(...args)), previews: 0, oversized: [] };
for (let round = 0; round < 400; round++) {
  const room = pick([3200, 16000]);
  const whole = value(150);
  if (size(whole) <= room) continue;
  report.previews += 1;
  if (size(preview(whole, room)) > room) report.oversized.push(round);
}
console.log(JSON.stringify(report));
