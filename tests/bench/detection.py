"""How many random tokens are mistaken for words, and so shown. Run it with `python -m tests.bench.detection`."""

import random
import sys

from fastlymcpd.shield.scanner import holds_secret
from tests.support.token_shapes import ALNUM, URL_SAFE, looks_random

TOKENS = 100_000
TARGET = 0.999
BARE_SHAPES = {
    "Fastly token": (URL_SAFE, 32),
    "32 letters and digits": (ALNUM, 32),
    "32 with no capitals": ("".join(each for each in URL_SAFE if not each.isupper()), 32),
    "AWS secret key": (ALNUM + "+/", 40),
    "40 letters and digits": (ALNUM, 40),
}


def caught(shape, count):
    """Of `count` seeded tokens: how many fastly/mcp's rule catches, and how many of those the scanner catches."""
    alphabet, length = BARE_SHAPES[shape]
    chance = random.Random(shape)
    tokens = list(filter(looks_random, ("".join(chance.choices(alphabet, k=length)) for _ in range(count))))
    return len(tokens), sum(map(holds_secret, tokens))


def main():
    shares = []
    for shape in BARE_SHAPES:
        by_entropy, by_scanner = caught(shape, TOKENS)
        shares.append(by_scanner / by_entropy)
        print(f"{shape}: {by_scanner:,} of {by_entropy:,} ({shares[-1]:.3%})", flush=True)
    return 0 if min(shares) >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
