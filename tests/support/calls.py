"""Requests and callers, made without a broker."""

from dataclasses import replace

from fastlymcpd.auth.principals import token_caller
from fastlymcpd.broker.request.build import build_method_call
from fastlymcpd.broker.request.raw import build_raw_call
from fastlymcpd.catalog.catalog import load_catalog
from fastlymcpd.resources.share import Resources


def build_request(operation, options):
    return build_method_call(load_catalog(), operation, options).request


def build_raw_request(method, path, params, body):
    return build_raw_call(load_catalog(), method, path, params, body).request


def make_caller(request_id, token, *, read_only=False, **ids):
    """`ids` are `token_id`, `user_id` and `customer_id`. Callers with different token ids are different principals."""
    caller = token_caller(request_id, token)
    principal = replace(caller.principal, id=ids.get("token_id") or caller.principal.id, **ids)
    return replace(caller, principal=principal, read_only=read_only)


def ample_resources():
    """Close it if a message may have been large enough to start a worker."""
    return Resources(2**28, 2**28, workers=2)
