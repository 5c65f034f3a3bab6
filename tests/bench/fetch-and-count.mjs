// Fetches a JSON list from the stand-in several times over one connection, and prints its length and each time taken.
const [url, rounds] = process.argv.slice(2);

const seconds = [];
let count;
for (let round = 0; round < Number(rounds); round++) {
  const start = performance.now();
  const response = await fetch(url);
  count = JSON.parse(await response.text()).length;
  seconds.push((performance.now() - start) / 1000);
}
console.log(JSON.stringify({ count, seconds }));
