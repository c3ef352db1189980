"""check_stage accepts right stages, and names what is wrong with the others."""

import itertools
import random
import threading
import time
from dataclasses import dataclass

import numpy as np
import pytest

from feedline.core import from_arrays
from feedline.core.extend import Transform
from feedline.mocking import StageCheckError, check_stage, fake
from feedline.schema import Ragged, Sparse, Tensor

ROWS = {"x": np.arange(20) / 4, "n": np.arange(20) % 3, "s": [f"row {i}" for i in range(20)]}


@dataclass(frozen=True)
class Scale(Transform):
    factor: float

    def apply(self, block):
        return block | {"y": block["x"] * self.factor}


class DoubleInPlace(Transform):
    input_columns = ("x",)

    def apply(self, block):
        block["x"] *= 2
        return block


class Noise(Transform):
    input_columns = ("x",)
    seed = 3

    def apply(self, block, keys):
        return {"noisy": block["x"] + keys / 2**64}


@dataclass(frozen=True)
class SaltedHash(Transform):
    seed: int = 5  # It takes no keys, so this is a field like any other.

    def apply(self, block):
        return {"h": block["n"] ^ self.seed}


class Shout(Transform):
    def apply(self, block):
        lengths = np.strings.str_len(block["s"])
        values = np.zeros(lengths.sum(), np.int32)
        return {"s": np.strings.upper(block["s"]), "ids": Ragged.from_lengths(values, lengths)}


class HoldsALock(Transform):
    def __init__(self):
        self.lock, self.table, self.function = threading.Lock(), np.arange(3), lambda x: x + 1

    def apply(self, block):
        with self.lock:
            return {"y": self.function(self.table[block["n"]])}


@pytest.mark.parametrize(
    "make", [lambda: Scale(2.0), DoubleInPlace, Noise, SaltedHash, Shout, HoldsALock]
)
def test_right_stages_pass(make):
    assert check_stage(make, ROWS) is None
    assert check_stage(make(), from_arrays(ROWS), max_rows=2) is None


def test_the_data_is_left_alone_and_can_be_left_out():
    data = {"x": np.ones(5)}
    check_stage(DoubleInPlace, data)
    assert data["x"].tolist() == [1] * 5
    assert check_stage(Scale(2.0)) is None and check_stage(Noise) is None


def test_every_kind_of_column_passes_by():
    schema = {"x": float, "t": Tensor((None,), int), "p": Sparse(9), "d": {"a": str, "b": bytes}}
    for stage in (Scale(2.0), Noise()):
        assert check_stage(stage, fake(schema, 30)) is None


def stage_of(function):
    """A stage that gives `function(x)` as its column `y`."""

    class Wrong(Transform):
        def apply(self, block):
            return block | {"y": function(block["x"])}

    return Wrong


def counts_calls(x, calls=itertools.count()):  # noqa: B008
    return x + next(calls)


def reuses_a_buffer(x, buffer=np.empty(100)):  # noqa: B008
    return np.negative(x, out=buffer[: len(x)])


def shares_scratch_space(x, scratch={}):  # noqa: B006
    scratch["x"] = x
    time.sleep(0.001)  # As NumPy would, it lets other threads run.
    return -scratch["x"]


def seeds_numpy(x):
    np.random.seed(0)  # noqa: NPY002
    return -x


def draws_from_numpy(x):
    np.random.random()  # noqa: NPY002
    return -x


class Filters(Transform):
    def apply(self, block):
        return {"x": block["x"][block["x"] > 1]}


class DropsRepeats(Transform):
    def apply(self, block):
        return {"x": np.array(list(dict.fromkeys(block["x"])))}


class NamesVary(Transform):
    def apply(self, block):
        return {f"is_{n}": block["n"] == n for n in np.unique(block["n"])}


class LearnsFromItsFirstBlock(Transform):
    def apply(self, block):
        return {"y": block["x"] - vars(self).setdefault("mean", block["x"].mean())}


class Counts(Transform):
    def __init__(self):
        self.seen = {"rows": 0}

    def apply(self, block):
        self.seen["rows"] += len(block["x"])
        return block


class ReadsMoreThanItSays(DoubleInPlace):
    def apply(self, block):
        return {"y": block["n"]}


class HasAnId(Transform):
    ids = itertools.count()

    def __init__(self):
        self.id = next(self.ids)

    def apply(self, block):
        return block


class GivesRows(Transform):
    def apply(self, block):
        return list(block["x"])


WRONG = {
    "gives rows": (GivesRows, "applied to all rows: .* in place of a dict of columns"),
    "other columns": (ReadsMoreThanItSays, "applied to all rows: it raised KeyError"),
    "filters": (Filters, "applied to all rows: it gave 15 rows for a block of 20"),
    "drops repeats": (DropsRepeats, "row counts: it gave 20 rows for a block of 40"),
    "centres": (stage_of(lambda x: x - x.mean()), "in smaller blocks: row 0 of column 'y' is 0.0"),
    "accumulates": (stage_of(np.cumsum), "in another order: row 19 of column 'y' is 4.75"),
    "counts calls": (stage_of(counts_calls), "called again"),
    "learns": (LearnsFromItsFirstBlock, "made again"),
    "random": (stage_of(lambda x: x + 0 * random.random()), "state: it uses that of random"),
    "numpy.random": (stage_of(draws_from_numpy), "state: it uses that of numpy.random"),
    "seeds": (stage_of(seeds_numpy), "state: it uses that of numpy.random"),
    "names": (NamesVary, "dtypes: it gave the columns 'is_0' for rows 0 to 0"),
    "dtypes": (
        stage_of(lambda x: np.array([v if v > 1 else 0 for v in x])),
        "dtypes: column 'y' is an array of int64 for rows 0 to 0, but an array of float64",
    ),
    "kinds": (
        stage_of(lambda x: [[v] * int(v + 1) for v in x]),
        "dtypes: column 'y' is an array .*, but a Ragged",
    ),
    "changes itself": (Counts, "its fields afterwards: apply changed 'seen'"),
    "reuses arrays": (stage_of(reuses_a_buffer), "keeping its results: .* memory for 'y'"),
    "one at a time": (stage_of(shares_scratch_space), "on several threads at once"),
    "select": (stage_of(counts_calls), "with select"),
    "shuffle": (stage_of(np.cumsum), "with shuffle"),
    "shard": (stage_of(np.cumsum), "with shard"),
    "batch": (stage_of(lambda x: x - x.mean()), "with batch"),
    "unequal fields": (HasAnId, "resumed: it raised StateError"),
}


@pytest.mark.parametrize(("make", "message"), WRONG.values(), ids=WRONG)
def test_wrong_stages_are_caught(make, message):
    with pytest.raises(StageCheckError, match=message) as caught:
        check_stage(make, ROWS)
    assert isinstance(caught.value, AssertionError)


def test_a_fault_has_one_line():
    with pytest.raises(StageCheckError) as caught:
        check_stage(HasAnId, ROWS)
    assert [line.split(":")[0] for line in caught.value.problems] == ["resumed"]


def test_rounding_is_allowed_only_within_the_tolerance():
    make = stage_of(lambda x: x + 1e-12 * len(x))
    assert check_stage(make, ROWS, tolerance=1e-9) is None
    for tolerance in (0.0, 1e-14):
        with pytest.raises(StageCheckError, match="in smaller blocks"):
            check_stage(make, ROWS, tolerance=tolerance)


@pytest.mark.parametrize(
    ("stage", "data", "message"),
    [
        (lambda: len, ROWS, "must be a Transform"),
        (Noise, {"y": [1, 2]}, "no column 'x'"),
        (Noise, {"x": [1]}, "at least two rows"),
        (Noise, from_arrays(ROWS).batch(2), "before shuffle, shard and batch"),
    ],
)
def test_wrong_arguments_raise(stage, data, message):
    with pytest.raises((TypeError, ValueError, KeyError), match=message):
        check_stage(stage, data)
