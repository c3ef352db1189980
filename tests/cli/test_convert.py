"""feedline convert and feedline fake."""

import csv
import gzip
import json
import os
import random
from pathlib import Path

import numpy as np
import pytest

from feedline.core import read
from feedline.csv import read_csv
from feedline.encoders import recordio_protobuf_to_array
from feedline.mocking import fake
from feedline.schema import ClassLabel, Schema, Tensor, Timestamp


def rows_in(path, **options):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file, **options))


def listed(dataset):
    return repr({name: column.tolist() for name, column in dataset.to_arrays().items()})


@pytest.fixture
def numbers(feedline):
    Path("n.csv").write_text("a,y,b\n1,0,0.5\n2,1,0.1\n")
    return "n.csv"


@pytest.mark.parametrize(
    "out", ["o.csv", "o.TSV", "o.csv.gz", "o.csv.zst", "o.npz", "kept", "o.parquet", "o.arrow"]
)
def test_there_and_back(feedline, people, out):
    if out.endswith(("parquet", "arrow")):
        pytest.importorskip("pyarrow")
    assert feedline("convert", people, out) == (0, f"wrote 3 rows to {out}\n", "")
    assert read(out).schema == read(people).schema and listed(read(out)) == listed(read(people))
    assert feedline("convert", out, "back.csv").code == 0
    assert listed(read("back.csv")) == listed(read(people))
    assert sorted(os.listdir()) == sorted([people, out, "back.csv"])


@pytest.mark.parametrize("out", ["o.csv", "o.npz", "o.npy", "kept", "o.parquet", "o.arrow"])
def test_no_rows(feedline, out):
    if out.endswith(("parquet", "arrow")):
        pytest.importorskip("pyarrow")
    np.savez("empty.npz", a=np.arange(0), b=np.arange(0))
    assert feedline("convert", "empty.npz", out).code == 0
    assert feedline("inspect", out, "--json").json["rows"] == 0


def test_parquet_is_what_others_expect(feedline, people):
    parquet = pytest.importorskip("pyarrow.parquet")
    feedline("convert", people, "o.parquet")
    table = parquet.read_table("o.parquet")
    assert table["age"].to_pylist() == [31, None, 58] and table["joined"].null_count == 1


def test_npy_is_one_matrix(feedline, numbers, people):
    feedline("convert", numbers, "o.npy")
    assert np.load("o.npy").tolist() == [[1, 0, 0.5], [2, 1, 0.1]]
    feedline("convert", numbers, "o.npy", "--columns", "b,a", "--dtype", "float32")
    np.testing.assert_array_equal(np.load("o.npy"), np.float32([[0.5, 1], [0.1, 2]]), strict=True)
    feedline("convert", "o.npy", "o.csv")
    assert rows_in("o.csv") == [["data_0", "data_1"], ["0.5", "1.0"], ["0.1", "2.0"]]
    assert "column 'name'" in feedline("convert", people, "p.npy").error


def test_recordio_with_a_label(feedline, numbers):
    assert feedline("convert", numbers, "o.rec", "--label", "y", "-c", "a,b").code == 0
    features, labels = recordio_protobuf_to_array(Path("o.rec").read_bytes())
    assert (features.tolist(), labels.tolist()) == ([[1, 0.5], [2, 0.1]], [0, 1])
    assert feedline("inspect", "o.rec", "--json").json["rows"] == 2
    assert "no column 'z'" in feedline("convert", numbers, "p.rec", "--label", "z").error
    assert "--label does not apply" in feedline("convert", numbers, "p.csv", "--label", "y").error


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("out", ["o.csv", "o.tsv"])
def test_any_text_and_rows_of_gaps_survive_csv(feedline, width, out):
    rng = random.Random(width)
    texts = [
        "".join(rng.choices('a",;\t|\r\n é\ufeff\x1a#', k=rng.randrange(4))) for _ in range(300)
    ]
    columns = {f"c;{i}": ["", *rng.sample(texts, len(texts)), ""] for i in range(width)}
    np.savez("in.npz", **columns)
    assert feedline("convert", "in.npz", out).code == 0
    header, *rows = rows_in(out, delimiter="," if out == "o.csv" else "\t")
    assert dict(zip(header, map(list, zip(*rows, strict=True)), strict=True)) == columns
    assert listed(read(out)) == repr(columns)


def test_any_number_survives_csv(feedline):
    bits = np.random.default_rng(0).integers(0, 2**64, 500, np.uint64)
    doubles = np.append(bits.view(np.float64)[4:], [np.nan, np.inf, -np.inf, -0.0])
    columns = {
        "u": bits,
        "d": doubles,
        "f": bits.view(np.float32)[:500],
        "h": bits.view(np.float16)[:500],
    }
    np.savez("in.npz", **columns)
    feedline("convert", "in.npz", "o.csv")
    back = read_csv("o.csv", types={name: c.dtype for name, c in columns.items()}).to_arrays()
    for name, column in columns.items():
        np.testing.assert_array_equal(back[name], column, strict=True)
    np.savez("in.npz", a=[np.nan, 1, np.nan], b=[np.nan] * 3)
    feedline("convert", "in.npz", "o.csv")
    assert len(read("o.csv")) == 3


@pytest.mark.parametrize("formula", ["=1+1", " =A1", "@SUM(A1)", "-2+cmd|' /C calc'!A0"])
def test_text_never_becomes_a_formula_unasked(feedline, formula):
    harmless = ["-1.5", "@name hello!", "+1 555 0100", "-", "a=b"]
    np.savez("in.npz", text=[*harmless, formula])
    assert "column 'text', row 6" in feedline("convert", "in.npz", "o.csv").error
    assert not Path("o.csv").exists()
    feedline("convert", "in.npz", "o.csv", "--formulas", "keep")
    assert rows_in("o.csv")[1:] == [[text] for text in (*harmless, formula)]
    feedline("convert", "in.npz", "o.csv", "--formulas", "escape")
    assert rows_in("o.csv")[1::5] == [["-1.5"], [f"'{formula}"]]
    np.savez("in.npz", **{formula: [1]})
    assert "the header" in feedline("convert", "in.npz", "o.csv").error


def test_the_input_is_never_replaced(feedline, numbers):
    content = Path(numbers).read_bytes()
    os.mkdir("folder")
    os.link(numbers, "hard.csv")
    os.symlink(numbers, "soft.csv")
    os.symlink(f"../{numbers}", "folder/link.csv")
    Path("folder/own.csv").write_bytes(content)
    feedline("convert", numbers, "kept")
    for source, out in [
        (numbers, numbers),
        (numbers, f"folder/../{numbers}"),
        (numbers, "hard.csv"),
        (numbers, "soft.csv"),
        ("soft.csv", numbers),
        ("*.csv", numbers),
        (f"file://{os.path.abspath(numbers)}", numbers),
        ("folder", "folder/own.csv"),
        ("folder", numbers),
        ("folder/own.csv", "folder"),
        ("kept", "kept/"),
    ]:
        assert "is the input" in feedline("convert", source, out).error
    assert Path(numbers).read_bytes() == Path("folder/own.csv").read_bytes() == content


@pytest.mark.parametrize("out", ["o.csv", "o.csv.gz", "o.npy", "o.npz", "o.rec", "kept"])
def test_a_failure_part_way_leaves_what_was_there(feedline, numbers, out):
    Path("bad.csv").write_text("a,y\n" + "1,2\n" * 100_000 + "3,x\n")
    failing = "convert", "bad.csv", out, "-o", "types=int"
    assert "line 100002" in feedline(*failing).error
    assert sorted(os.listdir()) == ["bad.csv", numbers]
    feedline("convert", numbers, out)
    before = {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}
    assert "line 100002" in feedline(*failing).error
    assert {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")} == before


def test_an_older_output_is_replaced_and_keeps_its_mode(feedline, numbers, people):
    for out in ("o.csv", "kept"):
        feedline("convert", people, out)
        os.chmod(out, 0o700)
        assert feedline("convert", numbers, out).code == 0
        assert len(read(out)) == 2 and os.stat(out).st_mode & 0o777 == 0o700


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ("o.xlsx", "no installed plugin writes '.xlsx'. Choose from"),
        ("o.csv.zip", "only files are compressed"),
        ("absent/o.csv", "absent: No such folder"),
        ("work", "is not a cache"),
        ("work.csv", "not a plain file"),
        ("memory://o.csv", "local path"),
    ],
)
def test_outputs_that_are_refused(feedline, numbers, out, message):
    for folder in ("work", "work.csv"):
        os.mkdir(folder)
        Path(folder, "notes.txt").touch()
    assert message in feedline("convert", numbers, out).error
    assert os.listdir("work") == os.listdir("work.csv") == ["notes.txt"]


def test_to_names_the_format(feedline, numbers):
    assert feedline("convert", numbers, "o.txt.gz", "--to", "tsv").code == 0
    assert gzip.decompress(Path("o.txt.gz").read_bytes()).startswith(b"a\ty\tb\n1\t0\t0.5\n")


def test_fake_rows_can_be_read_with_their_schema(feedline):
    schema = Schema(
        {
            "n": np.int8,
            "x": np.float32,
            "s": str,
            "pet": ClassLabel(["cat", "dog"]),
            "t": Timestamp(),
        }
    )
    Path("schema.json").write_text(schema.to_json())
    arguments = "--rows", 50, "--seed", 3, "--missing", 0.2
    assert feedline("fake", "schema.json", "o.csv", *arguments).out == "wrote 50 rows to o.csv\n"
    assert listed(read_csv("o.csv", types=schema)) == listed(fake(schema, 50, seed=3, missing=0.2))
    assert "is the input" in feedline("fake", "schema.json", "schema.json", "--to", "csv").error


def test_fake_takes_types_by_name_a_report_or_data(feedline, people):
    types = {"age": "int32", "image": "Tensor((2, 2), uint8)", "user": {"name": "str"}}
    Path("types.json").write_text(json.dumps(types))
    feedline("fake", "types.json", "kept", "-n", 5)
    assert read("kept").schema == Schema(
        {"age": np.int32, "image": Tensor((2, 2), np.uint8), "user": {"name": str}}
    )
    Path("report.json").write_text(feedline("inspect", people, "--json").out)
    for schema in ("report.json", people):
        feedline("fake", schema, "o.npz")
        assert read("o.npz").schema == read(people).schema and len(read("o.npz")) == 1000
    for wrong in ("[1]", "{", "{\"a\": \"open('x', 'w')\"}", '{"a": 1}'):
        Path("types.json").write_text(wrong)
        assert "is not a schema" in feedline("fake", "types.json", "o.csv").error
