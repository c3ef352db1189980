"""A `Collector` gives what `concatenate` gives, however wrong its estimate is."""

import tracemalloc
import weakref

import numpy as np
import pytest

from feedline.core import from_source
from feedline.schema import Ragged, SparseRows, TextColumn, collecting
from feedline.schema.collecting import Collector
from feedline.schema.columns import concatenate, materialize, rows_of


def ragged(lengths):
    return Ragged.from_lengths(np.arange(2 * lengths.sum()).reshape(-1, 2), lengths)


def sparse(lengths, dtype=np.int32):
    values = np.arange(lengths.sum())
    return SparseRows(values / 2, (values % 9).astype(dtype), np.cumsum([0, *lengths]), 9)


KINDS = [
    lambda lengths: lengths,
    lambda lengths: lengths / 2,
    lambda lengths: np.asfortranarray(lengths[:, None] + [1, 2]),
    lambda lengths: lengths.astype("M8[s]"),
    lambda lengths: lengths.astype("T"),
    lambda lengths: TextColumn.from_array(np.array(["é" * n for n in lengths], "T")),
    lambda lengths: {"a": lengths},
    lambda lengths: lengths.tolist(),
    ragged,
    lambda lengths: ragged(np.append(2, lengths))[1:],
    sparse,
    lambda lengths: sparse(lengths, np.int64),
]


@pytest.mark.parametrize("few_parts", [3, 32])
@pytest.mark.parametrize("count", [1, 1.1, 4, 1e6, 1e19])
def test_against_concatenate(count, few_parts, monkeypatch):
    monkeypatch.setattr(collecting, "_FEW_PARTS", few_parts)
    rng = np.random.default_rng(0)
    for usual in KINDS:
        for other in KINDS:
            kinds = [usual, usual, other, usual]
            parts = [kind(rng.integers(0, 4, rng.integers(1, 5))) for kind in kinds]
            collector = Collector(parts[0], count)
            for part in parts[1:]:
                collector.add(part)
            got, wanted = materialize(collector.finish()), materialize(concatenate(parts))
            assert type(got) is type(wanted) and repr(rows_of(got)) == repr(rows_of(wanted))


def test_parts_of_an_unknown_number_are_let_go():
    collector, held = Collector(np.arange(3), 1), []
    for start in range(3, 3000, 3):
        collector.add(part := np.arange(start, start + 3))
        held.append(weakref.ref(part))
    assert not any(reference() is not None for reference in held[:-1])
    assert np.array_equal(collector.finish(), np.arange(3000))


def test_to_arrays_lets_go_of_each_block():
    class Numbers:
        schema = {"n": np.int64}  # noqa: RUF012

        def __len__(self):
            return 4_000_000

        def gather(self, indices, columns):
            return {"n": indices + 1}

    tracemalloc.start()
    try:
        numbers = from_source(Numbers()).to_arrays()["n"]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert np.array_equal(numbers, np.arange(1, 4_000_001)) and peak < numbers.nbytes
    assert numbers.flags.writeable
