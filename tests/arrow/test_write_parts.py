"""Parquet files whose row groups were encoded apart."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from feedline.arrow._write_json import _pieces
from feedline.core import from_arrays, read

GROUPS, ROWS = 17, 1100


@pytest.fixture
def table():
    rng, count = np.random.default_rng(0), GROUPS * ROWS
    gaps = rng.random(count) < 0.2
    columns = {
        "id": np.arange(count),
        "few": pa.array(rng.integers(0, 5, count), mask=gaps),
        "zeros": rng.choice([0.0, -0.0, 1.5], count),
        "time": pa.array(np.arange(count) // 4, pa.timestamp("ms", "UTC")),
        "text": pa.array(rng.integers(0, 99, count).astype(str), mask=gaps),
        "nested": [{"items": list(range(row % 3)), "flag": row % 2 == 0} for row in range(count)],
        "nothing": pa.nulls(count, pa.int32()),
    }
    more = {f"c{number}": rng.random(count) for number in range(15)}  # Thrift's long lists
    return pa.table(columns | more, metadata={"note": "kept"})


@pytest.fixture
def written(table, tmp_path, monkeypatch):
    monkeypatch.setattr("feedline.arrow._write._GROUP_BYTES", 1)
    with pa.ipc.new_file(tmp_path / "a.arrow", table.schema) as writer:
        writer.write_table(table, ROWS)
    monkeypatch.setattr("feedline.arrow._runs._JOINED_BYTES", 1)
    read(tmp_path / "a.arrow").write(tmp_path / "b.parquet")
    return tmp_path / "b.parquet"


def test_pyarrow_reads_each_group_from_its_place(table, written):
    file = pq.ParquetFile(written, page_checksum_verification=True)
    assert file.num_row_groups == GROUPS and file.read().equals(table)
    assert file.schema_arrow.metadata == {b"note": b"kept"}
    assert np.array_equal(np.signbit(file.read()["zeros"]), np.signbit(table["zeros"]))
    end = len(b"PAR1")
    for number in range(GROUPS):
        group = file.metadata.row_group(number)
        assert group.column(0).statistics.min == number * ROWS
        for column in map(group.column, range(group.num_columns)):
            assert (column.dictionary_page_offset or column.data_page_offset) == end
            end += column.total_compressed_size


def test_polars_reads_it_too(table, written):
    polars = pytest.importorskip("polars")
    assert polars.read_parquet(written).equals(polars.from_arrow(table))
    chosen = polars.scan_parquet(written).filter(polars.col("id") == 9 * ROWS).collect()
    assert chosen.to_dicts() == polars.from_arrow(table.slice(9 * ROWS, 1)).to_dicts()


def test_only_values_that_repeat_get_a_dictionary(written):
    group = pq.read_metadata(written).row_group(1)
    assert [group.column(i).has_dictionary_page for i in range(5)] == [False, *[True] * 4]


def test_no_rows_are_a_file_with_the_schema(tmp_path):
    assert from_arrays({"a": [1]}).take(0).write(tmp_path / "a.parquet") == 0
    assert pq.read_table(tmp_path / "a.parquet").schema == pa.schema({"a": pa.int64()})


def test_long_documents_are_several_groups(tmp_path):
    texts = [f"{row:>16000}" for row in range(3000)]
    from_arrays(pa.table({"text": texts})).write(tmp_path / "a.parquet")
    file = pq.ParquetFile(tmp_path / "a.parquet")
    assert file.num_row_groups > 1 and file.read()["text"].to_pylist() == texts


@pytest.mark.parametrize(("length", "distinct"), [(2000, 1000), (20_000, 100)])
def test_a_document_that_repeats_is_stored_once(tmp_path, length, distinct):
    rng = np.random.default_rng(0)
    documents = [rng.bytes(length // 2).hex() for _ in range(distinct)]
    texts = [documents[number] for number in rng.integers(0, distinct, 10 * distinct)]
    from_arrays(pa.table({"text": texts})).write(tmp_path / "a.parquet")
    assert (tmp_path / "a.parquet").stat().st_size < 0.6 * length * distinct
    assert read(tmp_path / "a.parquet").to_arrays()["text"].tolist() == texts


@pytest.mark.parametrize(
    ("row", "codec"),
    [("a" * 20, "SNAPPY"), ([0.5] * 200, "SNAPPY"), ("a" * 500, "ZSTD"), (["a" * 50] * 9, "ZSTD")],
    ids=["words", "numbers", "documents", "messages"],
)
def test_only_long_text_is_compressed_harder(tmp_path, row, codec):
    from_arrays(pa.table({"x": [row] * 10})).write(tmp_path / "a.parquet")
    assert pq.read_metadata(tmp_path / "a.parquet").row_group(0).column(0).compression == codec


def test_slices_of_one_large_batch_are_not_taken_for_the_whole(tmp_path):
    table = pa.table({"n": np.arange(2_500_000)})
    with pa.ipc.new_file(tmp_path / "a.arrow", table.schema) as writer:
        writer.write_table(table)
    read(tmp_path / "a.arrow").write(tmp_path / "a.parquet")
    file = pq.ParquetFile(tmp_path / "a.parquet")
    assert file.num_row_groups <= 3 and file.read().equals(table)


def test_json_lines_beside_a_large_dictionary_are_written_in_few_pieces():
    codes = pa.DictionaryArray.from_arrays(np.zeros(1000, np.int8), pa.array(["a", "b" * 2**26]))
    pieces = list(_pieces(pa.table({"text": codes})))
    assert len(pieces) <= 16 and sum(map(len, pieces)) == 1000
