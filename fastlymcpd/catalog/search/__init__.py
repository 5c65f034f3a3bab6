"""Finds operations by name, by path, or by a task in plain words."""
