"""Runs script.py in an agent loop of Pydantic AI, and prints the model's answer: the last reply that it saw."""

import json

from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.function import FunctionModel
from script import HEADERS, TASK, URL, next_call


def respond(messages, _):
    parts = [part for message in messages for part in message.parts]
    replies = [json.loads(part.model_response_str()) for part in parts if isinstance(part, ToolReturnPart)]
    step = next_call(replies)
    return ModelResponse([ToolCallPart(*step) if step else TextPart(json.dumps(replies[-1]))])


agent = Agent(FunctionModel(respond), toolsets=[MCPToolset(URL, headers=HEADERS, init_timeout=60)])
print(agent.run_sync(TASK).output)
