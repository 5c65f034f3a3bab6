"""Runs script.py in an agent loop of OpenAI Agents, and prints the model's answer: the last reply that it saw."""

import asyncio
import json

from agents import Agent, Runner, set_tracing_disabled
from agents.mcp import MCPServerStreamableHttp
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from script import HEADERS, TASK, URL, next_call

MAX_TURNS = 10


def respond(call):
    outputs = [item["output"] for item in call.input if item.get("type") == "function_call_output"]
    replies = [json.loads(output[0]["text"]) for output in outputs]
    if step := next_call(replies, {tool.name: tool.params_json_schema for tool in call.tools}):
        return [function_call(*step, call_id=f"call-{len(replies)}")]
    return [assistant_message(json.dumps(replies[-1]))]


async def main():
    set_tracing_disabled(True)
    model = ScriptedModel([ModelStep.respond(respond)] * MAX_TURNS)
    async with MCPServerStreamableHttp({"url": URL, "headers": HEADERS}, client_session_timeout_seconds=300) as fastly:
        result = await Runner.run(Agent("engineer", model=model, mcp_servers=[fastly]), TASK, max_turns=MAX_TURNS)
    print(result.final_output)


asyncio.run(main())
