"""Row groups and record batches as chunks: their order, sizes, matrices, index and damage."""

import gc
import shutil
from pathlib import Path

import numpy as np
import pytest

from feedline.core import StateError, from_arrays, read
from feedline.core.extend import source_of
from feedline.schema import ClassLabel, DataError, Hashed

pa = pytest.importorskip("pyarrow")

import pyarrow.parquet as pq  # noqa: E402

from feedline.arrow import _runs  # noqa: E402
from feedline.arrow._chunked_file import Layout  # noqa: E402
from feedline.arrow._ipc_headers import read_headers  # noqa: E402

FORMS = ["parquet", "lz4 file", "plain file", "zstd stream"]


def write(table, stem, form, rows):
    if form == "parquet":
        pq.write_table(table, path := stem.with_suffix(".parquet"), rows)
        return path
    codec, kind = form.split()
    options = pa.ipc.IpcWriteOptions(compression=None if codec == "plain" else codec)
    new = pa.ipc.new_file if kind == "file" else pa.ipc.new_stream
    with new(path := stem.with_suffix(".arrow"), table.schema, options=options) as writer:
        writer.write_table(table, rows)
    return path


def numbers(start, stop):
    ids = np.arange(start, stop)
    return pa.table({"id": ids, "text": pa.array([f"row {i}" for i in ids], pa.string())})


def ids(batches):
    return [i for batch in batches for i in batch["id"].tolist()]


@pytest.fixture(params=FORMS)
def form(request):
    return request.param


@pytest.fixture
def folder(tmp_path, form):
    (root := tmp_path / tmp_path.name).mkdir()
    for number, (start, stop) in enumerate([(0, 70), (70, 70), (70, 100), (100, 203)]):
        write(numbers(start, stop), root / f"part-{number}", form, 32)
    return root


def test_chunks_and_their_shuffle_are_the_same_here_and_far_away(folder, form):
    pytest.importorskip("fsspec").filesystem("memory").put(str(folder), f"/{folder.name}", True)
    orders = []
    for ds in (read(folder), read(f"memory://{folder.name}")):
        lengths = [length for length in source_of(ds).chunk_lengths if length]
        assert lengths == [32, 32, 6, 30, 32, 32, 32, 7]
        assert ids(ds.batch(50)) == list(range(len(ds))) and ds[101]["text"] == "row 101"
        ranks = [ds.shuffle(seed=2, chunks=4).shard(2, rank).batch(8) for rank in (0, 1)]
        orders.append([ids(rank) for rank in ranks])
    assert orders[0] == orders[1] and sorted(orders[0][0] + orders[0][1]) == list(range(203))


@pytest.mark.parametrize("is_shared", [True, False])
def test_a_stream_is_cut_unless_its_dictionary_changes(tmp_path, is_shared):
    words = [f"w{i // 3}" for i in range(900)]
    table = pa.table({"id": range(900), "word": pa.array(words).dictionary_encode()})
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_stream(path := tmp_path / "a.arrow", table.schema, options=options) as writer:
        for start in range(0, 900, 6):
            part, own = table.slice(start, 6), pa.array(words[start : start + 6])
            writer.write(part if is_shared else part.set_column(1, "word", own.dictionary_encode()))
    assert list(source_of(read(path)).chunk_lengths) == ([6] * 150 if is_shared else [900])
    assert read(path).to_arrays()["word"].tolist() == words
    mixed = read(path).shuffle(chunks=4).to_arrays()
    assert sorted(zip(mixed["id"], mixed["word"], strict=True)) == list(enumerate(words))


def test_a_state_moves_between_a_disk_and_a_store_but_not_to_other_data(folder, form):
    def batches(path):
        return read(path).shuffle(chunks=2).batch(8)

    pytest.importorskip("fsspec").filesystem("memory").put(str(folder), f"/{folder.name}", True)
    next(iterator := iter(batches(folder)))
    state = iterator.state_dict()
    assert ids(batches(f"memory://{folder.name}").iterator(state=state)) == ids(iterator)
    write(numbers(270, 300), folder / "part-2", form, 32)
    with pytest.raises(StateError):
        batches(folder).iterator(state=state)


def test_a_plain_shuffle_has_the_order_of_any_table(folder):
    expected = from_arrays({"id": np.arange(203)}).shuffle(seed=5).batch(16)
    assert ids(read(folder).shuffle(seed=5).batch(16)) == ids(expected)


@pytest.mark.parametrize("way", ["joined", "whole", "by column", "in pieces"])
@pytest.mark.parametrize("cpus", [1, 9])
def test_every_way_of_decoding_gives_the_stored_values(tmp_path, monkeypatch, way, cpus):
    limits = {
        "whole": ["_runs._JOINED_BYTES"],
        "by column": ["_runs._JOINED_BYTES", "_parquet_file._FEW_BYTES"],
        "in pieces": ["_runs._JOINED_BYTES", "_runs._MOST_SMALL_ROWS", "_runs._PIECE_BYTES"],
    }
    limits["in pieces"].append("_parquet_file._FEW_BYTES")
    for name in limits.get(way, ()):
        monkeypatch.setattr(f"feedline.arrow.{name}", 0)
    monkeypatch.setattr("feedline.arrow._parquet_file.available_cpus", lambda: cpus)
    columns = {
        "a": [{"b": n, "c": ["x"] * (n % 3)} for n in range(20)],
        "a.b": [-n for n in range(20)],
        "kinds": [[f"k{n}"] for n in range(20)],
    }
    kinds = pa.array(columns["kinds"], pa.list_(pa.dictionary(pa.int8(), pa.string())))
    path = write(pa.table(columns | {"kinds": kinds}), tmp_path / "a", "parquet", 6)
    got = read(path).select("a", "a.b").to_arrays()
    assert (got["a"]["b"].tolist(), got["a.b"].tolist()) == (list(range(20)), columns["a.b"])
    assert got["a"]["c"].tolist() == [row["c"] for row in columns["a"]]
    assert read(path).to_arrays()["kinds"].tolist() == columns["kinds"]


def test_a_large_chunk_is_read_in_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(_runs, "_MOST_SMALL_BYTES", 100_000)
    monkeypatch.setattr(_runs, "_PIECE_BYTES", 40_000)
    values = np.random.default_rng(0).integers(0, 2**62, 2_000_000)
    pq.write_table(pa.table({"id": values[:9]}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"id": values}), tmp_path / "b.parquet", len(values))
    before, most, total = pa.total_allocated_bytes(), 0, 0
    for counts, block in source_of(read(tmp_path)).blocks_from(1, ["id"]):
        assert counts == {1: 5000} and np.array_equal(block["id"], values[total : total + 5000])
        most, total = max(most, pa.total_allocated_bytes() - before), total + len(block["id"])
    assert total == len(values) and most < values.nbytes / 3


@pytest.mark.parametrize("form", ["parquet", "lz4 file"])
def test_chunk_bytes_are_near_the_truth(tmp_path, form):
    rng = np.random.default_rng(0)
    columns = {
        "n": rng.random(4000),
        "text": [rng.bytes(50).hex() for _ in range(4000)],
        "tokens": [np.arange(n, dtype=np.int32) for n in rng.integers(1, 99, 4000)],
    }
    if form == "parquet":
        columns["repeated"] = ["x" * 500, "y" * 300] * 2000
    source = source_of(read(write(pa.table(columns), tmp_path / "a", form, 2000)))
    for name, column in columns.items():
        assert 0.5 < source.chunk_bytes([name])[0] / pa.array(column[:2000]).nbytes < 4


def test_footers_are_not_all_kept(tmp_path, monkeypatch):
    monkeypatch.setattr("feedline.arrow._parquet_file._FEW_FOOTER_BYTES", 1000)
    for number in range(60):
        write(numbers(number, number + 1), tmp_path / f"{number:02}", "parquet", 1)
    gc.collect()
    gc.disable()
    try:
        before = sum(type(each) is pq.FileMetaData for each in gc.get_objects())
        assert ids((ds := read(tmp_path)).batch(9)) == list(range(len(ds)))
        assert sum(type(each) is pq.FileMetaData for each in gc.get_objects()) - before <= 20
    finally:
        gc.enable()


def test_a_damaged_chunk_raises_with_its_file_and_spares_the_others(tmp_path):
    path = write(numbers(0, 90), tmp_path / "a", "parquet", 30)
    start = pq.read_metadata(path).row_group(1).column(1).dictionary_page_offset
    data = path.read_bytes()
    path.write_bytes(data[:start] + b"\xff" * 60 + data[start + 60 :])
    ds = read(path)
    assert (len(ds), ds[89]["text"]) == (90, "row 89")
    for broken in (ds, ds.shuffle(), ds.shuffle(chunks=2)):
        with pytest.raises(DataError, match=r"a\.parquet.*damaged"):
            broken.to_arrays()


def test_an_index_spares_opening_the_files(folder, tmp_path, monkeypatch):
    def opened(index):
        return read(folder, filters=[("id", ">", 9)], index=index).shuffle(chunks=2).batch(7)

    expected, state = ids(opened(None)), iter(opened(tmp_path / "index")).state_dict()
    with monkeypatch.context() as patch:
        patch.setattr("feedline.arrow._chunked_file.ChunkedFile.opened", None)
        patch.setattr("feedline.core.files._inputs.LocalInput.fingerprint", None)
        again = opened(tmp_path / "index")
        assert len(again) == 28 and again.loader().state_dict()
    assert ids(again.iterator(state=state)) == expected

    first = min(folder.iterdir())
    shutil.copy(max(folder.iterdir()), first)
    assert len(read(folder, index=tmp_path / "index")) == 103 + 30 + 103


def test_an_index_keeps_what_only_the_values_tell(tmp_path, form):
    table = pa.table({"whole": [[1], [], [2]], "gaps": [[1], [None], []], "none": pa.nulls(3)})
    path = write(table, tmp_path / "a", form, 2)
    for _ in range(2):
        schema = read(path, index=tmp_path / "index").schema
        assert [feature.dtype.kind for feature in schema.values()] == ["i", "f", "f"]


def test_a_layout_in_an_index_of_the_first_version_is_still_read():
    layout = Layout.from_bytes((Path(__file__).parent / "layout-v1.bin").read_bytes())
    assert layout.schema == pa.schema({"id": pa.int64(), "text": pa.string()})
    assert (layout.lengths, layout.gaps, layout.int96) == ([4, 4, 2], "nn", [])


@pytest.mark.parametrize("form", ["lz4 file", "plain stream"])
def test_headers_agree_with_pyarrow_and_survive_damage(tmp_path, form):
    table = pa.table({"n": [1, None, 3], "s": [{"a": ["x"]}, None, {"a": [None]}]})
    data = write(table, tmp_path / "a", form, 2).read_bytes()
    headers = read_headers(pa.BufferReader(data))
    assert [(header.rows, header.nodes[0]) for header in headers] == [(2, (2, 1)), (1, (1, 0))]
    refused = 0
    for place in range(len(data)):
        for damaged in (data[:place], data[:place] + b"\xf3" + data[place + 1 :]):
            try:
                read_headers(pa.BufferReader(damaged))
            except OSError:
                refused += 1
    assert refused > len(data) // 2


def test_arrow_files_that_polars_compresses(tmp_path):
    polars = pytest.importorskip("polars")
    frame = polars.from_arrow(numbers(0, 50)).with_columns(kind=polars.lit("a", polars.Categorical))
    frame.write_ipc(tmp_path / "a.arrow", compression="zstd")
    frame.write_ipc_stream(tmp_path / "b.arrows", compression="lz4")
    got = read(tmp_path).shuffle(chunks=2).to_arrays()
    assert sorted(got["id"].tolist()) == sorted([*range(50)] * 2) and set(got["kind"]) == {"a"}
    assert got["text"].tolist() == [f"row {i}" for i in got["id"]]


KINDS = ["int8", "int32", "int64", "uint64", "float16", "float32", "float64", "bool"]
EDGES = [0, 1, -7, 2**24 + 1, 2**31 - 1, 2**53 + 1, 0.1, 1e300, np.inf, np.nan]


def outcome(ds):
    try:
        matrix = ds.to_arrays()["x"]
    except DataError:
        return "refused"
    return matrix.dtype, repr(matrix.tolist())


@pytest.mark.filterwarnings("ignore:.*encountered in cast")
def test_the_matrix_is_what_stacking_afterwards_gives(tmp_path):
    rng, outcomes = np.random.default_rng(0), []

    def pick(options):
        return options[rng.integers(len(options))]

    for _ in range(120):
        columns, types, defaults = {}, {}, {}
        for name in "ab":
            values = np.array([1, 0, 1, pick(EDGES), *[1] * 8]).astype(pick(KINDS))
            columns[name] = pa.array(values, mask=rng.random(12) < pick([0, 0.2]))
            types |= pick([{}, {}, {name: np.dtype(pick(KINDS))}])
            defaults |= pick([{}, {name: 1}])
        pq.write_table(pa.table(columns), tmp_path / "a.parquet", 9)
        ds, dtype = read(tmp_path, types=types, defaults=defaults), pick([None, None, *KINDS[2:]])
        outcomes.append(outcome(ds.stack("x", ["b", "a", "b"], dtype)))
        afterwards = ds.map_batches(dict, output_types=ds.schema).stack("x", ["b", "a", "b"], dtype)
        assert outcomes[-1] == outcome(afterwards), (columns, types, defaults, dtype)
    assert 10 < outcomes.count("refused") < 100


@pytest.mark.parametrize("use_dictionary", [True, False])
def test_hashes_and_classes_from_codes_are_those_of_the_text(tmp_path, use_dictionary):
    words = [None if n % 7 == 0 else f"wörd {n % 11}" for n in range(500)]
    table = pa.table({"a": words, "b": words[::-1], "pet": ["cat", "dog"] * 249 + [None, "cat"]})
    pq.write_table(table, tmp_path / "a.parquet", 200, use_dictionary=use_dictionary)
    types = {"a": Hashed(1000), "b": Hashed(10**12), "pet": ClassLabel(["dog", "cat"])}
    ds = read(tmp_path, types=types, defaults={"b": "?", "pet": "dog"})
    expected = [
        Hashed(1000).encode_column(words),
        Hashed(10**12).encode_column([word or "?" for word in words[::-1]]),
        [1, 0] * 249 + [0, 1],
    ]
    np.testing.assert_array_equal(list(ds.to_arrays().values()), expected)
    for dtype in (None, np.float64):
        matrix = ds.stack("x", list(types), dtype).to_arrays()["x"]
        np.testing.assert_array_equal(matrix.T, expected)
    with pytest.raises(DataError, match="row 2, column 'pet': 'dog' is not one of"):
        read(tmp_path, types={"pet": ClassLabel(["cat"])}).stack("x", ["pet"]).to_arrays()


def test_matrices_of_matrices_and_of_partitions(tmp_path):
    (tmp_path / "k=7").mkdir()
    pq.write_table(pa.table({"a": [1, 2], "b": [3.5, None]}), tmp_path / "k=7" / "p.parquet")
    ds = read(tmp_path).stack("x", ["k", "a"]).stack("y", ["b"]).stack("z", ["x", "y"])
    np.testing.assert_array_equal(ds.to_arrays()["z"], [[7, 1, 3.5], [7, 2, np.nan]])


def test_an_index_in_a_bucket_is_refused_and_makes_no_folder(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="local or shared disk, got 'memory://bucket/index'"):
        read(folder, index="memory://bucket/index")
    assert not (tmp_path / "memory:").exists()
