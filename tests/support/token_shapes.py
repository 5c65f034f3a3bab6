"""Made-up tokens of every shape, built at run time, and a slow, plain scanner to hold the real one to."""

import math
import random
import re
import string
from collections import Counter

from hypothesis import strategies as st

from fastlymcpd.shield.patterns import PREFIXED_NAME
from fastlymcpd.shield.words import is_made_of_words

ALNUM = string.ascii_letters + string.digits
URL_SAFE = ALNUM + "-_"
HEX = "0123456789abcdef"
MORE = math.inf

# Prefix: alphabet, least and greatest length of the body.
PLAIN = {
    "sk-ant-api03-": (URL_SAFE, 80, MORE),
    "sk-proj-": (URL_SAFE, 48, MORE),
    "sk-": (ALNUM, 48, 48),
    **{f"{kind}_{mode}_": (ALNUM, 24, MORE) for kind in ("sk", "pk") for mode in ("live", "test")},
    "vercel_": (URL_SAFE, 20, MORE),
    "glpat-": (URL_SAFE, 20, 20),
    "ddapi_": (string.ascii_lowercase + string.digits, 40, 40),
    "pypi-": (URL_SAFE, 50, MORE),
    **{f"gh{kind}_": (ALNUM, 36, 36) for kind in "pousr"},
    "AKIA": (string.ascii_uppercase + string.digits, 16, 16),
    "AIza": (URL_SAFE, 35, 35),
    "npm_": (ALNUM, 36, 36),
    "sbp_": (HEX, 40, 40),
    "glc_": (URL_SAFE, 30, MORE),
    "hf_": (ALNUM, 34, 34),
    "SK": (HEX, 32, 32),
}
GROUPED = {
    "xoxb-": r"[0-9]+-[0-9]+-[0-9A-Za-z]+",
    "xoxp-": r"[0-9]+-[0-9]+-(?:[0-9]+-)?[0-9A-Za-z]+",
    "SG.": r"[0-9A-Za-z_-]{22}\.[0-9A-Za-z_-]{43}",
}
SHAPES = [*PLAIN, *GROUPED, "fastly", "aws-secret"]


def make_token(shape="ghp_", seed=0):
    """The shortest token of a shape. Each seed gives another."""
    chance = random.Random(f"{shape}{seed}")

    def run(alphabet, length):
        return "".join(chance.choices(alphabet, k=length))

    if shape in PLAIN:
        return shape + run(*PLAIN[shape][:2])
    if shape == "SG.":
        return f"{shape}{run(URL_SAFE, 22)}.{run(URL_SAFE, 43)}"
    if shape in GROUPED:
        return shape + "".join(run(string.digits, 4) + "-" for _ in range(2 + (shape == "xoxp-"))) + run(ALNUM, 12)
    return "".join(chance.sample(ALNUM, 29)) + "a1Z" if shape == "fastly" else "".join(chance.sample(ALNUM, 38)) + "+/"


_tokens = st.builds(make_token, st.sampled_from(SHAPES), st.integers(0, 1000))
# Tokens that touch, overlap, run on and break off.
awkward_texts = st.lists(
    st.one_of(
        _tokens,
        _tokens,
        st.builds(lambda token, length: token[:length], _tokens, st.integers(1, 50)),
        st.sampled_from([*PLAIN, *GROUPED, "xoxp-1-2-" + "3" * 20, "xoxb-1-"]),
        st.sampled_from(["-", "_", "-_", ".", "/", "+", " ", "\n", "\\", '"', "é", "\\n", "\U0001f511"]),
        st.text(ALNUM, max_size=24),
    ),
    max_size=7,
).map("".join)


def reference_scan(text):
    """The (start, end) of each token, by the rules as they are stated and with no regard for speed."""
    candidates, stops = [], set()
    for start in reversed(range(len(text))):
        for prefix in [*PLAIN, *GROUPED]:
            if text.startswith(prefix, start) and (end := _end(text, prefix, start + len(prefix), stops)):
                if not PREFIXED_NAME.fullmatch(text[start:end].encode()):
                    candidates.append((start, -len(prefix), -end))
                stops.update(range(len(text[:start].rstrip("-_")), start + 1))
    for characters, length, allowed in ((URL_SAFE, 32, URL_SAFE), (URL_SAFE + "+/", 40, ALNUM + "+/")):
        for word in re.finditer(f"[{re.escape(characters)}]+", text):
            if len(word[0]) == length and set(word[0]) <= set(allowed) and _is_bare_token(word[0]):
                candidates.append((word.start(), 0, -word.end()))
    kept = []
    for start, _, negated_end in sorted(candidates):
        if not kept or start >= kept[-1][1]:
            kept.append((start, -negated_end))
    return kept


def _end(text, prefix, start, stops):
    if prefix in PLAIN:
        alphabet, least, greatest = PLAIN[prefix]
        reach = len(text) - len(text[start:].lstrip(alphabet))
        valid = [end for end in range(start, reach + 1) if least <= end - start <= greatest]
    else:
        shape = re.compile(GROUPED[prefix])
        reach = match.end() if (match := shape.match(text, start)) else start
        ends = [end for end in range(start, reach + 1) if shape.fullmatch(text, start, end)]
        valid = [end for end in ends if len(text[start:end].replace("-", "")) >= 20]
    if stops.intersection(valid):
        return max(stops.intersection(valid))
    if prefix == "SG." and text[reach : reach + 1] in set(URL_SAFE):
        return None
    return reach if reach in valid else None


def _is_bare_token(word):
    return looks_random(word) and not is_made_of_words(word.encode())


def looks_random(word):
    """fastly/mcp's whole test of a word with no prefix."""
    classes = {(symbol.isupper(), symbol.islower(), symbol.isdigit()) for symbol in word}
    entropy = -sum(count / len(word) * math.log2(count / len(word)) for count in Counter(word).values())
    return len(classes) >= 3 and entropy >= 4
