"""MCP over HTTP and stdio: request guards, identity, budgets, metrics."""
