from collections import Counter

import numpy as np
import pytest

from feedline.schema.columns import sorted_order
from feedline.schema.key_table import KeyTable


def spans_of(keys):
    return np.frombuffer(b"".join(keys), np.uint8), np.cumsum([0, *map(len, keys)])


def similar_keys(count):
    """Keys of every size around the limits, which differ in few bytes and may end in zeros."""
    rng = np.random.default_rng(count)
    rows = rng.choice(np.array([0, 1, 200], np.uint8), (count, 40), p=[0.9, 0.05, 0.05])
    return [bytes(row[:size]) for row, size in zip(rows, rng.integers(0, 41, count), strict=True)]


@pytest.mark.parametrize("numbers_empty", [False, True])
@pytest.mark.parametrize("count", [0, 1, 63, 64, 65, 30_000])
def test_keys_are_numbered_and_counted_as_by_a_dict(count, numbers_empty):
    keys, table = similar_keys(count), KeyTable(numbers_empty)
    counts = Counter(key for key in keys if key or numbers_empty)
    numbers = {key: number for number, key in enumerate(counts, 1)}
    assert table.add(spans_of(keys)).tolist() == [numbers.get(key, 0) for key in keys]
    others = [b"", *similar_keys(count + 500)]
    assert table.find(spans_of(others)).tolist() == [numbers.get(key, 0) for key in others]
    expected = (*spans_of(list(counts)), list(counts.values()))
    assert all(map(np.array_equal, table.entries(), expected))


def test_an_integer_is_the_key_of_its_bytes():
    words, table = np.array([0, -1, 0, 2**40]), KeyTable()
    assert table.add(words, np.array([1, 2, 3, 4])).tolist() == [1, 2, 1, 3]
    assert table.find(spans_of([word.tobytes() for word in words])).tolist() == [1, 2, 1, 3]
    assert table.find(words[::-2]).tolist() == [3, 2]
    assert table.entries()[2].tolist() == [4, 2, 4]


@pytest.mark.parametrize("offsets", [[0, 5], [-1, 2], [0, 3, 2]])
def test_offsets_outside_the_bytes_are_refused(offsets):
    with pytest.raises(ValueError, match="out of order"):
        KeyTable().add((np.zeros(4, np.uint8), np.array(offsets)))


@pytest.mark.parametrize("count", [0, 1, 5000])
def test_byte_strings_sort_as_in_python(count):
    keys = similar_keys(count)
    assert [keys[row] for row in sorted_order(*spans_of(keys))] == sorted(keys)


@pytest.mark.parametrize("stranger", [0, 1024, -1, 2**63 - 1, b"", b"\1", b"\1" + bytes(8)])
@pytest.mark.parametrize("numbers_empty", [False, True])
def test_small_integers_keep_their_numbers_as_other_keys_come(stranger, numbers_empty):
    """The table is dense at first, then not, and may be again when it has grown."""
    table, numbers, rng = KeyTable(numbers_empty), {}, np.random.default_rng(0)
    odd = stranger if isinstance(stranger, bytes) else np.int64(stranger).tobytes()
    for stop in (3, 90, 1024, 5000, 20_000):
        words = rng.integers(0, stop, stop // 3)
        keys = [word.tobytes() for word in words]
        known = [numbers.get(key, 0) for key in [*keys, odd]]
        assert table.find(spans_of([*keys, odd])).tolist() == known
        assert table.find(words).tolist() == known[:-1]
        assert not table.find(words + 2**32).any()
        assert table.add(words).tolist() == [numbers.setdefault(k, len(numbers) + 1) for k in keys]
        if stop == 90:
            number = numbers.setdefault(odd, len(numbers) + 1) if odd or numbers_empty else 0
            assert table.add(spans_of([odd])).tolist() == [number]
