"""The ruleset that is asked for, against a stand-in for each kernel. tests/sandbox/test_jail.py uses the real one."""

import errno
import os
import struct

import pytest

from fastlymcpd.linux import landlock, libc

# From include/uapi/linux/landlock.h: the last bit of file access, network access and scopes that each version added.
FS_MAKE_SYM, FS_REFER, FS_TRUNCATE, FS_IOCTL_DEV, FS_RESOLVE_UNIX = (1 << bit for bit in range(12, 17))
NET_CONNECT_TCP, NET_CONNECT_SEND_UDP, SCOPE_SIGNAL = 1 << 1, 1 << 3, 1 << 1
LAST_BITS = {
    1: (FS_MAKE_SYM, 0, 0),
    2: (FS_REFER, 0, 0),
    3: (FS_TRUNCATE, 0, 0),
    4: (FS_TRUNCATE, NET_CONNECT_TCP, 0),
    5: (FS_IOCTL_DEV, NET_CONNECT_TCP, 0),
    **dict.fromkeys((6, 7, 8), (FS_IOCTL_DEV, NET_CONNECT_TCP, SCOPE_SIGNAL)),
    9: (FS_RESOLVE_UNIX, NET_CONNECT_TCP, SCOPE_SIGNAL),
    10: (FS_RESOLVE_UNIX, NET_CONNECT_SEND_UDP, SCOPE_SIGNAL),
}


@pytest.mark.parametrize(("claimed", "real"), [*((version, version) for version in LAST_BITS), (99, 10), (10, 5)])
def test_it_denies_all_that_each_version_knows_even_where_a_newer_one_is_claimed(monkeypatch, claimed, real):
    masks = tuple(max(2 * bit - 1, 0) for bit in LAST_BITS[real])
    accepted = []

    def create_ruleset(_function, _number, attr, *_):
        asked = struct.unpack("=3Q", attr)
        if any(bits & ~mask for bits, mask in zip(asked, masks, strict=True)):
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        accepted.append(asked)

    monkeypatch.setattr(landlock, "abi_version", lambda: claimed)
    monkeypatch.setattr(libc, "call", create_ruleset)
    landlock.create_ruleset([], [])
    assert accepted == [masks]
