"""Fuzzes one parser: python -m tests.fuzz.run TARGET [libFuzzer's -option=value…]

A target is a module in `targets` with `check(data)`, which fails on a finding, its `SEEDS`, and
the `WORDS` of its format. For example, `summary -max_total_time=300`. An input that fails is
saved in the temporary folder, and printed.
"""

import importlib
import random
import sys
import tempfile
from pathlib import Path

import atheris

from tests.fuzz.mutation import with_another_json_value


def main(name, *options):
    with atheris.instrument_imports(include=["pact_proxy"]):
        target = importlib.import_module(f"tests.fuzz.targets.{name}")

    def mutate(data, max_size, seed):
        chance = random.Random(seed)
        if chance.random() < 0.3:
            at = chance.randint(0, len(data))
            return (data[:at] + chance.choice(target.WORDS).encode() + data[at:])[:max_size]
        changed = chance.random() < 0.7 and with_another_json_value(data, target.WORDS, chance)
        return changed[:max_size] if changed else atheris.Mutate(data, max_size)

    corpus = Path(tempfile.mkdtemp(prefix=f"fuzz-{name}-"))
    for number, seed in enumerate(target.SEEDS):
        (corpus / f"seed-{number}").write_text(seed, "utf-8")
    longest = 200 + max(map(len, target.SEEDS))  # long inputs are slow, and find no more
    defaults = [f"-max_len={longest}", f"-artifact_prefix={corpus}-"]
    atheris.Setup([name, str(corpus), *defaults, *options], target.check, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
