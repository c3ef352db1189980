"""Many small files, whose rows are converted together."""

import tracemalloc

import numpy as np
import pytest

from feedline.core import read
from feedline.core.extend import source_of
from feedline.schema import DataError

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")


def write(folder, tables):
    for number, table in enumerate(tables):
        pq.write_table(pa.table(table), folder / f"{number:02}.parquet", 2)


def test_a_block_tells_how_many_rows_it_has_of_each_chunk(tmp_path):
    write(tmp_path, [{"n": np.arange(a, b)} for a, b in [(0, 3), (3, 4), (4, 8)]])
    ((counts, block),) = source_of(read(tmp_path)).blocks_from(1, ["n"])
    assert (counts, block["n"].tolist()) == ({1: 1, 2: 1, 3: 2, 4: 2}, [2, 3, 4, 5, 6, 7])


@pytest.mark.parametrize("filters", [None, [("n", "not in", [4, 5, 6, 7, 8, 13])]])
def test_a_pass_resumes_after_any_row(tmp_path, filters):
    write(tmp_path, [{"n": np.arange(n, n + 3)} for n in range(0, 21, 3)])
    batches = read(tmp_path, filters=filters).batch(1)
    left = [n for n in range(21) if not filters or n not in filters[0][2]]
    for batch in (iterator := batches.iterator()):
        assert batch["n"].item() == left.pop(0)
        if left:
            assert [b["n"].item() for b in batches.iterator(state=iterator.state_dict())] == left


def test_files_with_other_types_or_dictionaries_keep_their_values(tmp_path):
    kinds = [pa.int8(), pa.int64(), pa.int8()]
    names = [pa.array([name]).dictionary_encode() for name in "abc"]
    pairs = enumerate(zip(kinds, names, strict=True))
    write(tmp_path, [{"n": pa.array([n], kind), "name": name} for n, (kind, name) in pairs])
    got = read(tmp_path).to_arrays()
    assert (got["n"].tolist(), got["name"].tolist()) == ([0, 1, 2], ["a", "b", "c"])


def test_a_bad_value_is_named_by_its_own_file_after_the_rows_before_it(tmp_path):
    write(tmp_path, [{"n": [1, 2]}, {"n": [3, 4]}, {"n": [5, 300]}, {"n": [7]}])
    iterator = iter(read(tmp_path, types=np.int8))
    assert [next(iterator)["n"] for _ in range(4)] == [1, 2, 3, 4]
    with pytest.raises(DataError, match=r"02\.parquet, row 2, column 'n'"):
        list(iterator)


@pytest.mark.parametrize("is_coded", [False, True])
def test_files_of_long_repeated_text_are_not_held_together(tmp_path, is_coded):
    text = pa.array(["a" * 5000] * 1000)  # Its footer gives no length, and it is stored once.
    for number in range(12):
        table = {"n": [number] * 1000, "text": text.dictionary_encode() if is_coded else text}
        pq.write_table(pa.table(table), tmp_path / f"{number:02}.parquet")
    blocks = iter(source_of(read(tmp_path)).blocks_from(0, ["n", "text"]))
    tracemalloc.start()  # It sees the text that NumPy takes from a dictionary.
    try:
        numbers = [next(blocks)[1]["n"]]
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()
    numbers += [block["n"] for _, block in blocks]
    assert [each.tolist() for each in numbers] == [[number] * 1000 for number in range(12)]
