"""A row group that is too large to be decoded at once."""

import threading
from itertools import pairwise

import numpy as np
import pytest

from feedline.core import read
from feedline.schema import DataError, Hashed

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")
runs = pytest.importorskip("feedline.arrow._runs")
side_by_side = pytest.importorskip("feedline.arrow._side_by_side").side_by_side


@pytest.mark.parametrize("long_rows", [1, 1900, 10**6])
def test_its_pieces_are_hashed_as_each_value_alone_is(tmp_path, monkeypatch, long_rows):
    monkeypatch.setattr("feedline.arrow._parquet_file._LONG_ROWS", long_rows)
    monkeypatch.setattr(runs, "_MOST_SMALL_ROWS", 1000)
    monkeypatch.setattr(runs, "_PIECE_ROWS", 700)
    draws = np.random.default_rng(0).integers(0, 3000, 5000).tolist()
    columns = {
        "few": [f"f{n % 9}" if n % 5 else None for n in draws],
        "some": [hex(n % 400) if n % 7 else None for n in draws],
        "many": list(map(hex, draws)),
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    hashed = Hashed(10**6)
    rows = read(tmp_path / "a.parquet", types=dict.fromkeys(columns, hashed))
    wanted = [[hashed.encode_example(text or "") for text in texts] for texts in columns.values()]
    assert rows.stack("ids", list(columns)).to_arrays()["ids"].T.tolist() == wanted
    assert [column.tolist() for column in rows.to_arrays().values()] == wanted


@pytest.mark.parametrize("default", [None, "none"])
@pytest.mark.parametrize("in_pieces", [False, True])
def test_text_is_taken_from_each_row_groups_own_dictionary(
    tmp_path, monkeypatch, default, in_pieces
):
    monkeypatch.setattr(runs, "_JOINED_BYTES", 0)
    if in_pieces:
        monkeypatch.setattr(runs, "_MOST_SMALL_ROWS", 1000)
        monkeypatch.setattr(runs, "_PIECE_ROWS", 700)
    # The two dictionaries are equally long, and differ only in their order.
    texts = ["Oslo", None, "", "Köln", "Lima"] * 1000 + ["Lima", "", "Köln", None, "Oslo"] * 1000
    pq.write_table(pa.table({"city": texts}), tmp_path / "a.parquet", 5000)
    rows = read(tmp_path / "a.parquet", defaults={"city": default} if default else None)
    wanted = [(default or "") if text is None else text for text in texts]
    assert rows.to_arrays()["city"].tolist() == wanted


def test_a_dictionary_that_is_not_utf8_is_refused(tmp_path):
    texts = pa.array([b"good", b"b\xffd"] * 3000).view(pa.string())
    pq.write_table(pa.table({"text": texts}), tmp_path / "a.parquet")
    with pytest.raises(DataError, match=r"a\.parquet, row 2, column 'text'"):
        read(tmp_path / "a.parquet").to_arrays()


def test_columns_that_come_in_unequal_batches_are_aligned():
    def stream(name, ends):
        return (pa.record_batch({name: range(a, b)}) for a, b in pairwise(ends))

    batches = list(side_by_side([stream("a", [0, 4, 4, 9]), stream("b", [0, 2, 7, 9])]))
    assert pa.Table.from_batches(batches).to_pydict() == {name: [*range(9)] for name in "ab"}
    with pytest.raises(OSError, match="not equally long"):
        list(side_by_side([stream("a", [0, 4]), stream("b", [0, 5])]))


@pytest.mark.parametrize("is_remote", [False, True])
def test_its_columns_are_decoded_on_threads_that_end_with_the_pass(
    tmp_path, monkeypatch, is_remote
):
    monkeypatch.setattr(runs, "_MOST_SMALL_ROWS", 1000)
    monkeypatch.setattr("feedline.arrow._parquet_file.available_cpus", lambda: 3)
    columns = dict(zip("abcd", np.random.default_rng(0).random((4, 200_000)), strict=True))
    pq.write_table(pa.table(columns), path := str(tmp_path / "a.parquet"))
    if is_remote:
        pytest.importorskip("fsspec").filesystem("memory").put(path, path)
    rows, before = read(f"memory://{path}" if is_remote else path), set(threading.enumerate())
    np.testing.assert_equal(rows.to_arrays(), columns)
    assert rows.take(1).to_arrays()["d"] == columns["d"][0]
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("buckets", [1000, 2**31, 2**31 + 1, 2**62])
@pytest.mark.parametrize("spills", [False, True])
def test_a_shuffle_gives_the_ids_that_it_has_kept_in_less_room(
    tmp_path, monkeypatch, buckets, spills
):
    if spills:
        monkeypatch.setattr("feedline.core._internal.store.memory.MEMORY_LIMIT", 1000)
    columns = {
        "few": [f"f{n % 9}" if n % 5 else None for n in range(5000)],
        "all": list(map(hex, range(5000))),
        "whole": list(range(5000)),
    }
    pq.write_table(pa.table(columns | {"row": range(5000)}), tmp_path / "a.parquet")
    hashed = Hashed(buckets)
    rows = read(tmp_path / "a.parquet", types=dict.fromkeys(columns, hashed))
    got = rows.stack("ids", list(columns)).shuffle().to_arrays()
    wanted = np.stack(list(map(hashed.encode_column, columns.values())), 1)
    np.testing.assert_array_equal(got["ids"], wanted[got["row"]], strict=True)


def test_large_dictionaries_do_not_make_pieces_large(tmp_path, monkeypatch):
    monkeypatch.setattr("feedline.arrow._parquet_file._MOST_CODES", 3 * 1500)
    monkeypatch.setattr(runs, "_MOST_SMALL_ROWS", 1000)
    monkeypatch.setattr(runs, "_PIECE_ROWS", 700)
    reader, decoded = pytest.importorskip("feedline.arrow._parquet_reader").Reader, []

    def pieces(*args, usual=reader.pieces):
        for batch in usual(*args):
            decoded.append(len(batch))
            yield batch

    monkeypatch.setattr(reader, "pieces", pieces)
    texts = [hex(n % 400) for n in range(5000)]
    pq.write_table(pa.table(dict.fromkeys("abc", texts)), tmp_path / "a.parquet")
    blocks = [
        block for _, block in read(tmp_path / "a.parquet")._node.source.blocks_from(0, list("abc"))
    ]
    assert max(decoded) == 1400
    assert max(len(block["a"]) for block in blocks) == 700
    assert [text for block in blocks for text in block["c"].to_array()] == texts
