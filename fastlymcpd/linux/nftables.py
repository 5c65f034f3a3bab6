"""libnftables, through ctypes. Commands are nft's own syntax: before 1.1 its JSON silently drops table flags."""

import ctypes
import socket

NETLINK_NETFILTER = 12
NFT_CTX_DEFAULT = 0
LIBRARY = "libnftables.so.1"


class NftablesError(Exception):
    """nftables refused a command."""


class NftablesMissing(NftablesError):
    """The library, or the kernel's side of it, is not there."""


class Nftables:
    """One netlink socket. A table with `flags owner` belongs to it, and lasts until `close` or the process's end."""

    def __init__(self) -> None:
        try:
            self._library = library = ctypes.CDLL(LIBRARY)
            # nft_ctx_new calls exit() when it can't open this socket.
            socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_NETFILTER).close()
        except OSError as error:
            raise NftablesMissing(str(error)) from error
        library.nft_ctx_new.restype = ctypes.c_void_p
        library.nft_ctx_get_output_buffer.restype = ctypes.c_char_p
        library.nft_ctx_get_error_buffer.restype = ctypes.c_char_p
        self._context = ctypes.c_void_p(library.nft_ctx_new(NFT_CTX_DEFAULT))
        library.nft_ctx_buffer_output(self._context)
        library.nft_ctx_buffer_error(self._context)

    def run(self, commands: str) -> str:
        """Runs the commands as one transaction, and returns what they print."""
        failed = self._library.nft_run_cmd_from_buffer(self._context, commands.encode())
        output: bytes = self._library.nft_ctx_get_output_buffer(self._context)
        errors: bytes = self._library.nft_ctx_get_error_buffer(self._context)
        if failed:
            first_line = errors.decode(errors="replace").partition("\n")[0]
            raise NftablesError(first_line.removeprefix("Error: ") or "refused without a reason")
        return output.decode(errors="replace")

    def close(self) -> None:
        self._library.nft_ctx_free(self._context)
