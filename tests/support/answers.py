"""Answers for a bare sandbox's calls, chosen by the method's name."""

from fastlymcpd.sandbox.protocol import Failure, Reply
from tests.support.sandbox import echo

NOT_FOUND = {
    "message": "HTTP 404 Not Found",
    "status": 404,
    "body": '{"msg":"Record not found"}',
    "rateLimit": {"remaining": 9},
    "hint": "Check the id.",
}


async def by_name(api_class, method, options):
    if method == "fail":
        return Failure(NOT_FOUND)
    if method == "bytes":
        return Reply("bytes", bytes(range(256)))
    if method == "page":
        return Reply("json", b'{"items": [{}], "next": null}')
    if method == "envelope":
        return Reply("json", b'{"data": [{"id": "a"}], "meta": {}}')
    if method == "list":
        return Reply("json", b'[{"id": "a"}]')
    if method.endswith("WithHttpInfo"):
        return Reply("json", b"[1]", {"status": 200, "headers": {"age": "0"}})
    return await echo(api_class, method, options)


def always(answer):
    async def answerer(*_):
        return answer

    return answerer
