"""`Dataset.write`, read back by other libraries."""

import csv
import errno
import itertools
import json
import math
import random
import subprocess
import sys
import zipfile
from datetime import date, timedelta

import numpy as np
import pytest

from feedline.core import GeneratorDataset, PipelineError, from_arrays, from_source, read
from feedline.core.extend import stored_blocks
from feedline.schema import ClassLabel, DataError, Json, JsonColumn, Schema, Sequence

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")
to_arrow = pytest.importorskip("feedline.arrow").to_arrow

TABLES = ["a.csv", "a.tsv.gz", "a.jsonl", "a.jsonl.zst", "a.parquet", "a.arrow", "a.npz", "a"]
ROWS = {"id": list(range(10)), "x": [i / 4 for i in range(10)], "s": [f'é,"{i}' for i in range(10)]}


def as_lists(dataset):
    return {name: column.tolist() for name, column in dataset.to_arrays().items()}


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize(
    "stages",
    [
        lambda ds: ds,
        lambda ds: ds.batch(4),
        lambda ds: ds.batch(4, pad_remainder=True),
        lambda ds: ds.batch(3).batch(2),
        lambda ds: ds.batch(4).map(lambda batch: batch | {"x": batch["id"] / 4}),
        lambda ds: ds.map(lambda row: row | {"x": row["id"] / 4}),
    ],
    ids=["rows", "batches", "padded", "nested", "mapped batches", "mapped rows"],
)
def test_every_format_gives_back_each_row(tmp_path, name, stages):
    assert stages(from_arrays(ROWS)).write(tmp_path / name) == 10
    assert as_lists(read(tmp_path / name)) == ROWS


def test_tensors_are_written(tmp_path):
    torch = pytest.importorskip("torch")
    model = torch.nn.Linear(2, 3).requires_grad_(False)
    x = np.arange(20, dtype=np.float32).reshape(10, 2)
    batches = from_arrays({"id": range(10), "x": x}).batch(4)
    scored = batches.map(lambda b: {"id": b["id"], "score": model(torch.from_numpy(b["x"]))})
    scored.write(tmp_path / "scores.parquet")
    scores = pq.read_table(tmp_path / "scores.parquet")["score"].to_pylist()
    np.testing.assert_allclose(scores, model(torch.from_numpy(x)).detach().numpy(), rtol=1e-5)


def test_a_function_with_a_memory_runs_once_for_each_row(tmp_path):
    numbers = itertools.count()
    from_arrays(ROWS).map(lambda row: {"n": next(numbers)}).write(tmp_path / "a.csv")
    assert as_lists(read(tmp_path / "a.csv")) == {"n": list(range(10))}


def test_an_iterator_that_can_be_read_once_is_written_whole(tmp_path):
    rows = GeneratorDataset(({"n": n} for n in range(300)), shuffle=False)
    assert rows.write(tmp_path / "a.parquet") == 300
    assert pq.read_table(tmp_path / "a.parquet")["n"].to_pylist() == list(range(300))


def test_each_rank_writes_a_file_of_its_own(tmp_path):
    for rank in range(3):
        batches = from_arrays(ROWS).shard(3, rank).batch(2)
        with pytest.raises(PipelineError, match=r"Put \{rank\} in the path"):
            batches.write(tmp_path / "all.csv")
        batches.write(tmp_path / "part-{rank}.csv")
        assert as_lists(read(tmp_path / f"part-{rank}.csv"))["id"] == ROWS["id"][rank::3]
    from_arrays(ROWS).shard(3, 1).write(tmp_path / "rows-{rank}")
    assert as_lists(read(tmp_path / "rows-1"))["id"] == [1, 4, 7]


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.npy", "a"])
def test_a_failure_leaves_the_earlier_output(tmp_path, name):
    from_arrays({"n": [1, 2]}).write(tmp_path / name)
    failing = from_arrays({"n": range(100_000)}).map(lambda n: 1 // (int(n) - 90_000), "n")
    with pytest.raises(Exception, match="division"):
        failing.write(tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert list(as_lists(read(tmp_path / name)).values()) == [[1, 2]]


@pytest.mark.parametrize("name", ["a.csv", "a.npy", "a.parquet"])
def test_batches_that_change_their_width_are_refused(tmp_path, name):
    batches = from_arrays({"n": range(6)}).batch(3)
    widening = batches.map(lambda b: {"x": np.zeros((3, 2 + int(b["n"][0])))})
    try:
        widening.write(tmp_path / name)
    except DataError:
        assert not (tmp_path / name).exists()
    else:
        assert list(map(len, pq.read_table(tmp_path / name)["x"].to_pylist())) == [2] * 3 + [5] * 3


def test_the_input_is_never_replaced_and_the_output_is_as_private(tmp_path):
    source = tmp_path / "a.csv"
    source.write_text("n\n1\n")
    source.chmod(0o600)
    with pytest.raises(ValueError, match="is the input"):
        read(source).select("n").write(source)
    read(source).shuffle().write(tmp_path / "b.parquet")
    assert (tmp_path / "b.parquet").stat().st_mode & 0o077 == 0


def test_a_bare_file_keeps_its_nulls_and_stages_keep_class_names(tmp_path):
    (tmp_path / "a.csv").write_text("n,kind\n1,cat\n,dog\n")
    read(tmp_path / "a.csv").write(tmp_path / "a.parquet")
    assert pq.read_table(tmp_path / "a.parquet")["n"].to_pylist() == [1, None]
    kinds = ClassLabel(names=["dog", "cat"])
    read(tmp_path / "a.csv", types={"kind": kinds}).batch(2).write(tmp_path / "b.parquet")
    assert read(tmp_path / "b.parquet").schema["kind"] == kinds


@pytest.mark.parametrize("name", ["b.jsonl", "b.parquet", "b.arrow", "b.csv", "b"])
@pytest.mark.parametrize("is_bare", [True, False])
def test_json_values_survive(tmp_path, name, is_bare):
    values = [[{"role": "é", "n": 2**70}, {"call": {"a": None}}], [], [{"x": "a\nb"}]]
    lines = (json.dumps({"id": n, "chat": value}) + "\n" for n, value in enumerate(values))
    (tmp_path / "a.jsonl").write_text("".join(lines))
    rows = read(tmp_path / "a.jsonl")
    (rows if is_bare else rows.batch(2)).write(tmp_path / name)
    options = {"types": {"chat": Json()}} if name == "b.csv" else {}
    assert [row["chat"] for row in read(tmp_path / name, **options)] == values


@pytest.mark.parametrize("seed", range(5))
def test_csv_is_what_python_reads_back(tmp_path, seed):
    draw = random.Random(seed)
    letters = ['"', ",", ";", "\t", "\n", "\r", " ", "é", "\ufeff", "a", "1"]

    def column(make):
        return [None if draw.random() < 0.3 else make() for _ in range(300)]

    columns = {
        "text": column(lambda: "".join(draw.choices(letters, k=draw.randrange(4)))),
        "whole": column(lambda: draw.randrange(-(2**63), 2**63)),
        "real": column(lambda: draw.choice([draw.random() * 10.0 ** draw.randint(-30, 30), 1.0])),
        "truth": column(lambda: draw.random() < 0.5),
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet", row_group_size=70)
    read(tmp_path / "a.parquet").write(tmp_path / "a.csv")
    with open(tmp_path / "a.csv", newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert header == list(columns)
    wanted = zip(*columns.values(), strict=True)
    assert rows == [["" if value is None else str(value) for value in row] for row in wanted]


@pytest.mark.parametrize("decimals", range(9))
def test_floats_of_few_decimals_are_spelled_as_by_python(tmp_path, decimals):
    rng = np.random.default_rng(decimals)
    rounded = (rng.standard_normal(3000) * 10.0 ** rng.integers(-6, 11, 3000)).round(decimals)
    short = np.append(rounded, [0.0, -0.0, 1e-4, 9.9e-5, 0.999999, 99999999.999999, 1e8])
    values = np.concatenate([short, np.nextafter(short, np.inf), np.nextafter(short, -np.inf)])
    from_arrays({"x": values}).write(tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text().split() == ["x", *map(repr, values.tolist())]


def test_every_kind_of_space_before_a_formula_is_seen(tmp_path):
    spaces = [chr(code) for code in range(0x4000) if chr(code).isspace()]
    cells = [f"{space}=1+1" for space in spaces]
    rows = from_arrays({"s": ["fine", "", *cells]})
    with pytest.raises(DataError, match=r"row 3: a spreadsheet would run .* formulas='keep'"):
        rows.write(tmp_path / "a.csv")
    rows.write(tmp_path / "a.csv", formulas="escape")
    with open(tmp_path / "a.csv", newline="", encoding="utf-8") as file:
        assert [row[0] for row in csv.reader(file)] == ["s", "fine", "", *(f"'{c}" for c in cells)]


@pytest.mark.parametrize("unit", ["D", "h", "s", "ms", "us", "ns"])
def test_times_are_spelled_as_by_numpy(tmp_path, unit):
    span = np.array(["1700", "2250"] if unit == "ns" else ["0001", "9999-12-31"], f"M8[{unit}]")
    ticks = np.random.default_rng(0).integers(*span.view(np.int64), 5000)
    leaps = np.array(["1900-02-28", "1900-03-01", "2000-02-29", "1969-12-31"], span.dtype)
    near = np.concatenate([ticks.view(span.dtype), span, leaps, leaps - np.timedelta64(1, unit)])
    for times in [near] if unit == "ns" else [near, near[:9] + (span[1] - span[0])]:
        dataset = from_arrays(
            {"id": range(len(times) + 1), "at": np.append(times, None).astype(span.dtype)}
        )
        dataset.write(tmp_path / "a.csv")
        lines = (tmp_path / "a.csv").read_text().split()[1:]
        assert [line.split(",")[1] for line in lines] == [*np.datetime_as_string(times), ""]


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow"])
def test_images_are_written_as_their_files(tmp_path, name):
    pillow = pytest.importorskip("PIL.Image")
    pytest.importorskip("feedline.image")
    paths = [tmp_path / "photos" / label / f"{n}.jpg" for label in "ab" for n in range(3)]
    for size, path in enumerate(paths, 5):
        path.parent.mkdir(parents=True, exist_ok=True)
        pixels = np.random.default_rng(size).integers(256, size=(size, 9, 3), dtype=np.uint8)
        exif = pillow.Exif()
        exif[0x0112] = 6  # It is to be turned.
        pillow.fromarray(pixels).save(path, exif=exif)
    photos = read(tmp_path / "photos").shuffle(seed=1).rename({"image": "photo"})
    out = tmp_path / name
    assert photos.write(out) == 6
    table = pq.read_table(out) if name == "a.parquet" else pa.ipc.open_file(out).read_all()
    assert sorted(table["photo"].to_pylist()) == sorted(path.read_bytes() for path in paths)
    read(out).write(tmp_path / "again.parquet")
    read(out).skip(0).write(tmp_path / "staged.parquet")
    photos.map(lambda row: row).write(tmp_path / "pixels.parquet")
    wanted = [row["photo"].tolist() for row in read(out)]
    assert sorted(wanted) == sorted(row["photo"].tolist() for row in photos)
    for other in ("again", "staged", "pixels"):
        back = read(tmp_path / f"{other}.parquet")
        assert sorted(row["photo"].tolist() for row in back) == sorted(wanted)
        assert other == "pixels" or back.schema == photos.schema
    assert photos.take(0).write(out) == 0


def test_json_lines_hold_what_python_reads_back(tmp_path):
    rng = random.Random(0)

    def text():
        pieces = ["a" * rng.randrange(70), "é😀", '"', "\\", chr(rng.randrange(128))]
        return "".join(rng.choices(pieces, k=rng.randrange(5)))

    def some(make):
        return [None if rng.random() < 0.2 else make() for _ in range(rng.randrange(4))]

    makers = {
        'a "long" name ' * 3: text,
        "real": lambda: rng.choice([7.0, -0.0, 1e-7, 1e22, math.inf, math.nan, rng.random()]),
        "lists": lambda: some(lambda: some(lambda: rng.randrange(-(2**63), 2**63))),
        "objects": lambda: some(lambda: {"on": rng.random() < 0.5, "tags": some(text)}),
    }
    rows = [
        {name: None if rng.random() < 0.2 else make() for name, make in makers.items()}
        for _ in range(9000)
    ]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    read(tmp_path / "a.parquet").write(tmp_path / "a.jsonl")
    lines = [json.dumps(row, separators=(",", ":"), ensure_ascii=False) + "\n" for row in rows]
    assert (tmp_path / "a.jsonl").read_bytes() == "".join(lines).encode()


def test_text_that_is_stored_as_codes(tmp_path):
    entries = pa.array(["plain", "a,b", "", "=unused()"])
    codes = pa.array([1, None, 2, 0] * 300, pa.int8())
    table = pa.table({"n": range(1200), "text": pa.DictionaryArray.from_arrays(codes, entries)})
    expected = 'n,text\n0,"a,b"\n1,\n2,""\n3,plain\n4,"a,b"\n'
    with pa.ipc.new_file(tmp_path / "a.arrow", table.schema) as writer:
        writer.write(table)
    pq.write_table(table, tmp_path / "a.parquet", store_schema=False)
    for name in ("a.arrow", "a.parquet"):
        read(tmp_path / name).write(tmp_path / "a.csv")
        assert (tmp_path / "a.csv").read_text().startswith(expected)
    pq.write_table(pa.table({"text": ["a"] * 1200 + ["=b()"]}), tmp_path / "b.parquet")
    with pytest.raises(DataError, match="'text', row 1201: a spreadsheet would run"):
        read(tmp_path / "b.parquet").write(tmp_path / "b.csv")


def test_arrays_that_wait_on_disk(tmp_path, monkeypatch):
    monkeypatch.setattr("feedline.core._internal.readers.npy_writers._MOST_HELD_BYTES", 3 << 20)
    columns = {"x": np.arange(2e6).reshape(-1, 100), "text": np.arange(20_000).astype(str)}
    from_arrays(columns).write(tmp_path / "a.npz")
    with np.load(tmp_path / "a.npz") as found:
        assert all(np.array_equal(found[name], columns[name]) for name in columns)


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.csv.gz"])
def test_a_disk_that_fails_leaves_the_earlier_output(tmp_path, monkeypatch, name):
    def fail(descriptor):
        raise OSError(errno.EIO, "Input/output error")

    (tmp_path / name).write_text("earlier")
    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(OSError, match="Input/output"):
        from_arrays({"x": np.zeros((1000, 1000))}).write(tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize("name", ["a.npy", "a.npz"])
@pytest.mark.parametrize("value", [{"a": 1}, "é"], ids=["object", "text"])
def test_json_values_are_no_array(tmp_path, name, value):
    with pytest.raises(DataError, match=r"'x' is Json\(\), which is not one rectangular array"):
        from_arrays({"x": JsonColumn.from_array([value])}).write(tmp_path / name)


def test_a_column_with_an_empty_name_is_written(tmp_path):
    dataset = from_arrays({"": [1, 2], "x": [3, 4]})
    dataset.write(tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text().replace('"', "").split() == [",x", "1,3", "2,4"]
    dataset.write(tmp_path / "a.parquet")
    assert pq.read_table(tmp_path / "a.parquet").to_pydict() == {"": [1, 2], "x": [3, 4]}


def test_names_that_an_archive_would_cut_short_are_refused(tmp_path):
    with pytest.raises(DataError, match="zero byte would end its name"):
        from_arrays({"a\0b": [1], "a\0c": [2]}).write(tmp_path / "a.npz")


@pytest.mark.parametrize("has_isal", [True, False])
def test_an_npz_file_is_a_sound_archive(tmp_path, monkeypatch, has_isal):
    if not has_isal:
        monkeypatch.setitem(sys.modules, "isal.isal_zlib", None)
    columns = {"x": np.arange(2e6).reshape(-1, 100), "größe": np.arange(20_000).astype(str)}
    from_arrays(columns).write(tmp_path / "a.npz")
    with zipfile.ZipFile(tmp_path / "a.npz") as archive:
        assert archive.namelist() == ["x.npy", "größe.npy"] and archive.testzip() is None


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet", "a.arrow", "a.npz"])
def test_arrays_are_written_from_their_own_memory_in_any_layout(tmp_path, name):
    grid = np.arange(600_000).reshape(-1, 3)
    columns = {"strided": grid[:, 1], "reversed": grid[::-1, 0] / 2, "at": grid[:, 2].view("M8[s]")}
    from_arrays(columns).write(tmp_path / name)
    found = read(tmp_path / name).to_arrays()
    assert all(np.array_equal(found[key], columns[key]) for key in columns)
    assert all(column.flags.writeable for column in columns.values())


def test_a_writer_cannot_change_the_arrays_that_it_writes(tmp_path, monkeypatch):
    def careless(rows, path):
        for block in stored_blocks(rows):
            block["x"] += 1

    monkeypatch.setattr("feedline.core._internal.readers.npy_writers.write_npy", careless)
    with pytest.raises(ValueError, match="read-only"):
        from_arrays({"x": np.zeros(3)}).write(tmp_path / "a.npy")


def test_writing_parquet_loads_no_pandas(tmp_path):
    program = """
import sys, numpy as np
from feedline.core import from_arrays
days = np.array(["2024-02-29", "NaT"], "M8[D]")
columns = {"day": days, "flag": [True, False], "ids": [[1], [2, 3]], "wait": np.ones(2, "m8[s]")}
from_arrays(columns).write("a.parquet")
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert pq.read_table(tmp_path / "a.parquet").to_pydict() == {
        "day": [date(2024, 2, 29), None],
        "flag": [True, False],
        "ids": [[1], [2, 3]],
        "wait": [timedelta(seconds=1)] * 2,
    }


@pytest.mark.parametrize("unknown", [2, 2**32 + 1])
def test_a_stored_class_id_without_a_name_is_refused(tmp_path, unknown):
    schema = to_arrow({"y": [0]}, {"y": ClassLabel(["a", "b"])}).schema
    pq.write_table(pa.table({"y": [1, unknown]}, schema), tmp_path / "a.parquet")
    with pytest.raises(DataError, match=f"'y' has the class id {unknown}"):
        read(tmp_path / "a.parquet").write(tmp_path / "a.csv")


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet", "a.arrow"])
def test_the_short_blocks_of_a_wide_table_are_merged(tmp_path, name):
    class Wide:
        schema = Schema({"text": str, "ids": Sequence(int)} | {f"c{i}": int for i in range(120)})

        def blocks(self, columns):
            for start in range(0, 100, 2):
                rows = [start, start + 1]
                lists = {"text": list(map(str, rows)), "ids": [[0] * (row // 7) for row in rows]}
                yield {column: lists.get(column, rows) for column in columns}

    assert from_source(Wide()).write(tmp_path / name) == 100
    found = read(tmp_path / name).to_arrays()
    assert found["c119"].tolist() == list(map(int, found["text"])) == list(range(100))
    assert [len(ids) for ids in found["ids"]] == [row // 7 for row in range(100)]


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet", "a.arrow"])
@pytest.mark.parametrize("step", ["10s", "2D", "250ms"])
def test_times_whose_step_is_several_units(tmp_path, name, step):
    times = np.array([1, 7, "NaT"], f"M8[{step}]")
    from_arrays({"time": times}).write(tmp_path / name)
    assert np.array_equal(read(tmp_path / name).to_arrays()["time"], times, equal_nan=True)
