"""`python -m tests.fuzz.engine NAME FLAGS...` gives one target to libFuzzer, which never returns."""

import random
import sys

import atheris

from tests.fuzz import targets


def main():
    def mutate(data, max_bytes, seed):
        chance = random.Random(seed)
        if chance.random() < 0.5:
            return atheris.Mutate(data, max_bytes)
        return targets.splice(data, target.WORDS, chance)[:max_bytes]

    # tomllib too, so that the fuzzer can find its way to valid files.
    with atheris.instrument_imports(include=["fastlymcpd", "tomllib"]):
        target = targets.load(sys.argv.pop(1))
    atheris.Setup(sys.argv, target.check, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
