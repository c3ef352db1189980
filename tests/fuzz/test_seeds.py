"""Each harness on its seeds and on a few damaged copies of them, with no fuzzer."""

import importlib
import random
from pathlib import Path

import pytest

HARNESSES = sorted(file.stem for file in Path(__file__).parent.glob("fuzz_*.py"))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", HARNESSES)
def test_harness(name):
    harness, rng = importlib.import_module(name), random.Random(0)
    for seed in harness.SEEDS:
        harness.check(seed)
        for _ in range(100 // len(harness.SEEDS)):
            at = rng.randrange(len(seed))
            harness.check(seed[:at] + rng.randbytes(1) + seed[at + rng.randrange(2) :])
