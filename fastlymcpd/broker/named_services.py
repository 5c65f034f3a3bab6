"""The services that a call names, wherever in the request it does so."""

import re
from collections.abc import Iterator

from fastlymcpd.broker.request.call import Call
from fastlymcpd.broker.request.fields import all_fields

# service_id, services, service_ids[], filter[service_id], filter[service.id], ...
_SERVICE_FIELD = re.compile(r"(?:^|\[)\s*services?(?:[._]?ids?)?(?:$|[\[\]])", re.IGNORECASE)
_SERVICE_IN_PATH = re.compile(r"/services?/\{(\w+)\}")


def named_services(call: Call) -> set[str]:
    in_path = ["service_id", *_SERVICE_IN_PATH.findall(call.operation.path if call.operation else "")]
    named = {value for name, value in call.path_values.items() if name in in_path}
    for name, value in all_fields(call.request):
        if _SERVICE_FIELD.search(name):
            named.update(_ids(value))
    return named


def _ids(value: object) -> Iterator[str]:
    """Takes a list with commas, an array, or a JSON:API relationship."""
    pending = [value]
    while pending:
        match item := pending.pop():
            case None:
                pass
            case list():
                pending += item
            case dict():
                pending += [inner for name, inner in item.items() if name != "type"]
            case _:
                yield from filter(None, (part.strip() for part in str(item).split(",")))
