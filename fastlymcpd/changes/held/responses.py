"""The responses that a plan gives in Fastly's place, and the error for when it has none to give."""

import json
import time
from http import HTTPStatus

from pydantic import JsonValue

from fastlymcpd.broker.client import Response
from fastlymcpd.broker.errors import CallError
from fastlymcpd.changes.model import Values

SPLIT_HINT = "Split the work: plan and apply the first part, then plan the rest."


class Unplannable(CallError):
    """The snippet would not do in a plan what it does under `execute`."""

    def __init__(self, name: str, why: str, hint: str = SPLIT_HINT) -> None:
        super().__init__(f"{name} can't be planned: {why}.", hint=hint)


def json_response(document: JsonValue, status: int = 200) -> Response:
    body = json.dumps(document, separators=(",", ":")).encode()
    return Response(status, HTTPStatus(status).phrase, {"content-type": "application/json"}, body)


def empty_response(status: int) -> Response:
    return Response(status, HTTPStatus(status).phrase, {}, b"")


def refusal(status: int, message: str, detail: str) -> Response:
    return json_response({"msg": message, "detail": detail}, status)


NOT_FOUND = refusal(404, "Record not found", "It does not exist at this point in the plan")
DUPLICATE = refusal(409, "Duplicate record", "It exists at this point in the plan")
NOT_ENABLED = json_response({"title": "no product on service", "status": 400}, 400)


def record_of(response: Response | None) -> Values | None:
    """None unless the response is a success that holds a JSON object."""
    try:
        document = json.loads(response.body) if response and response.status == 200 else None
    except (ValueError, RecursionError):
        return None
    return document if isinstance(document, dict) else None


def timestamp() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
