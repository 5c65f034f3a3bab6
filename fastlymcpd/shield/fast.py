"""FAST, the format-preserving cipher inside a shape wrapper, over 67 symbols. The labels and tables are the format."""

import itertools
import math
import string
import struct
from collections.abc import Iterator

from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes
from cryptography.hazmat.primitives.cmac import CMAC

ALPHABET = string.digits + string.ascii_uppercase + string.ascii_lowercase + "+/-_."
RADIX = len(ALPHABET)
SBOX_COUNT = 256

_TO_NUMBERS = bytes.maketrans(ALPHABET.encode(), bytes(range(RADIX)))
_TO_SYMBOLS = bytes.maketrans(bytes(range(RADIX)), ALPHABET.encode())

# Word length, and the rounds that it needs at radix 16 and at radix 100.
_ROUNDS = ((10, 34, 25), (12, 33, 26), (16, 33, 26), (32, 35, 30), (50, 38, 34), (64, 41, 37), (100, 47, 44))
_RADIX_POSITION = math.log(RADIX / 16) / math.log(100 / 16)


class Fast:
    """Takes words of at least 10 symbols. Building one costs milliseconds."""

    def __init__(self, key: bytes, tweak: bytes) -> None:
        self._key = key
        self._tweak = tweak
        seed = prf(key, pack(b"instance1", RADIX, SBOX_COUNT, b"FPE Pool"), 2)
        draws = _draws(_stream(seed[:16], seed[16:]))
        sboxes = [_shuffled(draws) for _ in range(SBOX_COUNT)]
        # Laid out twice, a box takes any sum or difference of two symbols as an index, with no modulo.
        self._sboxes = [sbox * 2 for sbox in sboxes]
        self._inverses = [bytes.maketrans(sbox, bytes(range(RADIX)))[:RADIX] * 2 for sbox in sboxes]

    def encrypt(self, word: str) -> str:
        n, w, v = _branches(word)
        x = list(word.encode().translate(_TO_NUMBERS))
        first, near_end, near_start = -n, -v, w - n  # The word is the last n items, so nothing has to shift.
        for sbox in map(self._sboxes.__getitem__, self._sequence(n, w, v)):
            x.append(sbox[sbox[x[first] + x[near_end]] - x[near_start]])
        return bytes(x[-n:]).translate(_TO_SYMBOLS).decode()

    def decrypt(self, word: str) -> str:
        n, w, v = _branches(word)
        x = list(word.encode().translate(_TO_NUMBERS)[::-1])
        last, near_start, near_end = -n, -w, v - n  # As above, with the word reversed.
        for inverse in map(self._inverses.__getitem__, self._sequence(n, w, v)[::-1]):
            x.append((inverse[inverse[x[last]] + x[near_start]] - x[near_end]) % RADIX)
        return bytes(x[-n:])[::-1].translate(_TO_SYMBOLS).decode()

    def _sequence(self, n: int, w: int, v: int) -> bytes:
        """Which S-box each layer uses."""
        layers = layer_count(n)
        label = pack(b"instance1", RADIX, SBOX_COUNT, b"instance2", n, layers, w, v, b"FPE SEQ", b"tweak", self._tweak)
        seed = prf(self._key, label, 2)
        return _stream(seed[:16], seed[16:30] + bytes(2)).update(bytes(4 * layers))[::4]


def pack(*items: bytes | int) -> bytes:
    parts = [item.to_bytes(4) if isinstance(item, int) else item for item in items]
    return len(parts).to_bytes(4) + b"".join(len(part).to_bytes(4) + part for part in parts)


def prf(key: bytes, message: bytes, blocks: int) -> bytes:
    output = b""
    for block in range(blocks):
        mac = CMAC(algorithms.AES(key))
        mac.update(block.to_bytes(4) + message)
        output += mac.finalize()
    return output


def layer_count(n: int) -> int:
    for (left, left_16, left_100), (right, right_16, right_100) in itertools.pairwise(_ROUNDS):
        if n <= right:
            along = (n - left) / (right - left)
            at_16, at_100 = left_16 + along * (right_16 - left_16), left_100 + along * (right_100 - left_100)
            break
    else:
        growth = math.sqrt(n / right)
        at_16, at_100 = right_16 * growth, right_100 * growth
    return n * math.ceil(at_16 + _RADIX_POSITION * (at_100 - at_16))


def _branches(word: str) -> tuple[int, int, int]:
    w = math.ceil(math.sqrt(len(word)))
    return len(word), w, w - 1


def _stream(key: bytes, iv: bytes) -> CipherContext:
    counter = (int.from_bytes(iv) + 1) % 2**128
    return Cipher(algorithms.AES(key), modes.CTR(counter.to_bytes(16))).encryptor()


def _draws(stream: CipherContext) -> Iterator[int]:
    while True:
        yield from struct.unpack(">1024I", stream.update(bytes(4096)))


def _shuffled(draws: Iterator[int]) -> bytes:
    sbox = bytearray(range(RADIX))
    for size in range(RADIX, 1, -1):
        product = next(draws) * size
        while product & 0xFFFFFFFF < 0x100000000 % size:  # These few draws would bias the shuffle.
            product = next(draws) * size
        other = product >> 32
        sbox[size - 1], sbox[other] = sbox[other], sbox[size - 1]
    return bytes(sbox)
