"""Refuses a write whose text lost a backslash in a JavaScript literal. The runner finds these and marks the options."""

from fastlymcpd.broker.errors import CallError, shown

LOST_BACKSLASH = "$lostBackslash"
_HINT = (
    r'Write VCL and regular expressions with String.raw, as in String.raw`req.url ~ "^/v\d+/"`, or double each '
    r"backslash. If you did not mean a backslash, remove it; write a control character as \u0001."
)


def lost_backslash_error(call_name: str, mark: object) -> CallError:
    match mark:
        case {"line": int(line), "escape": str(escape)}:
            where = f"{shown(escape)} on line {line}"
        case _:
            where = "an escape"
    return CallError(
        f"{call_name} was not sent: JavaScript dropped the backslash of {where} from its text.", hint=_HINT
    )
