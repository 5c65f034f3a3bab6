"""MCP over HTTP: connections, request guards and the bridge to the SDK."""
