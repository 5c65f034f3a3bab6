"""Lets AI agents work a Fastly account over MCP."""

__version__ = "0.1.0"
