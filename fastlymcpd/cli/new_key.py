"""`fastlymcpd new-key NAME`: makes a named key. It stores nothing, and reads no config."""

import json
from argparse import ArgumentParser, Namespace

from fastlymcpd.auth.keys import key_hash, new_key
from fastlymcpd.config.base import UsageError
from fastlymcpd.config.identity import key_name


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="who the key is for, such as ci or alice")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: Namespace) -> int:
    try:
        name = key_name(args.name)
    except ValueError as error:
        raise UsageError(f"NAME {error}") from None
    key = new_key()
    line = f'"{name}" = "{key_hash(key)}"'
    if args.json:
        print(json.dumps({"name": name, "key": key, "hash": key_hash(key), "line": line}, indent=2))
    else:
        print(f"The key, which is shown only this once. Send it as Authorization: Bearer KEY.\n\n    {key}\n")
        print(f"Add this line under [identity.keys], name the key in a grant, and reload:\n\n    {line}")
    return 0
