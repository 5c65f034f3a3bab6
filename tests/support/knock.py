"""Tests a block rule against a stand-in address, with this process on both ends. Needs root, and only the stdlib.

`knock.py UID ADDRESS PORT` listens on a loopback address as root, calls it as UID, and prints what got through.
"""

import ipaddress
import json
import os
import socket
import sys


def knock(uid, address, port):
    assert ipaddress.ip_address(address).is_loopback, "only a loopback stand-in may be knocked on"
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with (
        socket.create_server((address, port), family=family),
        socket.socket(family, socket.SOCK_DGRAM) as datagrams,
    ):
        datagrams.bind((address, port))
        os.seteuid(uid)
        try:
            callers = {"tcp": socket.socket(family), "udp": socket.socket(family, socket.SOCK_DGRAM)}
        finally:
            os.seteuid(0)
        return [name for name, caller in callers.items() if _gets_through(caller, (address, port))]


def _gets_through(caller, where):
    with caller:
        caller.settimeout(30)
        try:
            caller.connect(where)
            caller.send(b"knock")
        except (ConnectionRefusedError, PermissionError):
            return False
    return True


if __name__ == "__main__":
    print(json.dumps(knock(int(sys.argv[1]), sys.argv[2], int(sys.argv[3]))))
