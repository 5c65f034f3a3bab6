// Applies changes with one of the npm MCP clients, answers each one's form as told, and prints what came back.
// Usage: node npm_approve.mjs sdk|legacy|modern STEPS (URL | COMMAND ARGUMENT...)
// STEPS is a JSON list of {code, action, typed}.

import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { connect } from "../support/npm_connect.mjs";

const [flavour, steps, target, ...args] = process.argv.slice(2);
const messages = [];
let step;

function answer({ params }) {
  messages.push(params.message);
  const [field] = params.requestedSchema.required;
  return step.action === "accept" ? { action: "accept", content: { [field]: step.typed } } : { action: step.action };
}

const { client, callTool, errors } = await connect(flavour, target, args, {
  capabilities: { elicitation: {} },
  prepare: (client) => client.setRequestHandler(flavour === "sdk" ? ElicitRequestSchema : "elicitation/create", answer),
});
const call = async (name, given) => JSON.parse((await callTool({ name, arguments: given })).content[0].text);

const results = [];
for (step of JSON.parse(steps)) {
  const { change, summary } = await call("plan", { code: step.code });
  const { status } = await call("apply", { change, summary });
  results.push({ status, shown: messages.splice(0).map((message) => message.includes(summary)) });
}
console.log(JSON.stringify({ results, errors }));
await client.close();
