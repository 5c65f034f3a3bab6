"""Runs one snippet in one confined Node child. Knows nothing of Fastly."""
