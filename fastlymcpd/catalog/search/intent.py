"""How well an operation serves what the asker wants done."""

from collections.abc import Mapping
from enum import IntEnum

from fastlymcpd.catalog.model import Operation
from fastlymcpd.catalog.search.vocabulary import Intent
from fastlymcpd.catalog.words import words


class Kind(IntEnum):
    LIST = 0
    GET = 1
    CREATE = 2
    UPDATE = 3
    DELETE = 4
    ENABLE = 5
    DISABLE = 6
    ACTION = 7  # purge, clone, lock, ...


# What a match is multiplied by. None is 0, because the intent may have been misread.
# fmt: off
FIT: Mapping[Intent, tuple[float, ...]] = {
    #                 list  get   create update delete enable disable action
    Intent.UNSTATED: (1.00, 0.95, 0.93, 0.89, 0.75, 0.93, 0.75, 1.00),
    Intent.LIST:     (1.00, 0.80, 0.45, 0.45, 0.40, 0.45, 0.40, 0.50),
    Intent.READ:     (1.00, 0.98, 0.50, 0.50, 0.45, 0.50, 0.45, 0.60),
    Intent.CREATE:   (0.55, 0.50, 1.00, 0.75, 0.40, 0.85, 0.40, 0.85),
    Intent.UPDATE:   (0.55, 0.55, 0.70, 1.00, 0.45, 0.70, 0.55, 0.85),
    Intent.WRITE:    (0.60, 0.55, 1.00, 0.98, 0.50, 0.90, 0.50, 0.90),
    Intent.DELETE:   (0.50, 0.45, 0.50, 0.60, 1.00, 0.40, 0.90, 0.85),
    Intent.ENABLE:   (0.50, 0.55, 0.90, 0.85, 0.40, 1.00, 0.45, 0.80),
    Intent.DISABLE:  (0.50, 0.50, 0.50, 0.80, 0.90, 0.45, 1.00, 0.70),
}
# fmt: on

_NAMED_KINDS = {
    **dict.fromkeys(("enable", "activate", "reactivate"), Kind.ENABLE),
    **dict.fromkeys(("disable", "deactivate"), Kind.DISABLE),
    **dict.fromkeys(("create", "add", "upload"), Kind.CREATE),
    **dict.fromkeys(("update", "patch", "set", "put", "rotate", "recreate", "upsert"), Kind.UPDATE),
}


def kind_of(operation: Operation) -> Kind:
    named = words(operation.method)
    if not operation.writes:
        # A prefix list is a noun, and `computeAclListAclsSAclId` gets one ACL.
        return Kind.LIST if operation.paging or ("list" in named and not operation.path.endswith("}")) else Kind.GET
    otherwise = Kind.DELETE if operation.verb == "DELETE" else Kind.ACTION
    return next((_NAMED_KINDS[word] for word in named if word in _NAMED_KINDS), otherwise)
