"""Seals credentials in replies, and unseals them in requests."""
