"""Keeps changes, encrypted, in SQLite or in a PostgreSQL database that replicas share."""

from fastlymcpd.changes.store.errors import LeaseLost, NoSuchChange, StoreError
from fastlymcpd.changes.store.lease import Lease
from fastlymcpd.changes.store.opening import open_store, read_wrapper_key
from fastlymcpd.changes.store.store import Store

__all__ = ["Lease", "LeaseLost", "NoSuchChange", "Store", "StoreError", "open_store", "read_wrapper_key"]
