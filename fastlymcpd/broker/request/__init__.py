"""Builds the HTTP request for a call: options, paths and encodings."""
