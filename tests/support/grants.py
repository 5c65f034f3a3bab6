"""Config for a server that holds Fastly tokens."""

import json

from fastlymcpd.auth.keys import key_hash


def write_secret(path, text):
    path.touch(0o600)
    path.write_text(f"{text}\n")
    return path


def grant(**settings):
    lines = (f"{name} = {json.dumps(value, default=str)}\n" for name, value in settings.items())
    return "[[identity.grants]]\n" + "".join(lines)


def named_keys(**keys):
    return "[identity.keys]\n" + "".join(f'{name} = "{key_hash(key)}"\n' for name, key in keys.items())
