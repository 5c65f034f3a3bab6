"""The MCP tools: arguments in, shaped result out."""
