"""Runs script.py in an agent loop of Pydantic AI, and prints the model's answer: the last reply that it saw."""

import json

from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.profiles.openai import openai_model_profile
from script import HEADERS, TASK, URL, next_call


def respond(messages, info):
    parts = [part for message in messages for part in message.parts]
    replies = [json.loads(part.model_response_str()) for part in parts if isinstance(part, ToolReturnPart)]
    step = next_call(replies, {tool.name: tool.parameters_json_schema for tool in info.function_tools})
    return ModelResponse([ToolCallPart(*step) if step else TextPart(json.dumps(replies[-1]))])


model = FunctionModel(respond, profile=openai_model_profile("gpt-5"))  # the profile rewrites the schemas for OpenAI
agent = Agent(model, toolsets=[MCPToolset(URL, headers=HEADERS, init_timeout=60)])
print(agent.run_sync(TASK).output)
