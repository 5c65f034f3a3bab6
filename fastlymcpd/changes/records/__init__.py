"""Fastly's records as plain values: what a request asks of them, how they are read, and how they are restored."""
