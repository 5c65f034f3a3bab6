"""Audit events and their sinks."""
