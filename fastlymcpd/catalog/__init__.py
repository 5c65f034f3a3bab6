"""The Fastly API's operations, our corrections to them, and search."""
