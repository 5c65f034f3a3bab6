"""Finds and encrypts secrets."""
