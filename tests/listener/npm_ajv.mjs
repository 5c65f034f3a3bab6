// Reads {NAME: SCHEMA} on stdin, and prints {NAME: [PROBLEM...]} from Ajv's classes, by default and in strict mode.

import { readFileSync } from "node:fs";
import Ajv from "ajv";
import Ajv2019 from "ajv/dist/2019.js";
import Ajv2020 from "ajv/dist/2020.js";

const SAMPLES = { string: "text", number: 1.5, object: { nested: [1] } };

function* problems(schema) {
  const properties = Object.entries(schema.properties ?? {});
  const good = Object.fromEntries(properties.map(([name, { type }]) => [name, SAMPLES[type]]));
  for (const Validator of [Ajv, Ajv2019, Ajv2020]) {
    for (const options of [{}, { strict: true }]) {
      try {
        const validate = new Validator(options).compile(schema);
        if (!validate(good)) yield "it refuses good arguments";
        for (const [name] of properties) if (validate({ ...good, [name]: true })) yield `${name} takes any type`;
      } catch (error) {
        yield error.message;
      }
    }
  }
}

const schemas = Object.entries(JSON.parse(readFileSync(0, "utf8")));
console.log(JSON.stringify(Object.fromEntries(schemas.map(([name, schema]) => [name, [...problems(schema)]]))));
