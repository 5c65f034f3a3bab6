"""Wires the parts together for each way of running."""
