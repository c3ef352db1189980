"""Inputs that once gave a crash, a wrong value or an undocumented error."""

import importlib
import io
import json
import struct
from pathlib import Path

import numpy as np
import pytest

from feedline.core import GeneratorDataset, from_arrays, read
from feedline.csv import read_csv
from feedline.preprocess import Preprocessor
from feedline.schema import DataError, Schema, Sparse


@pytest.fixture
def examples():
    return importlib.import_module("fuzz_tfrecord")


def test_scalars_are_collected_though_they_have_no_shape():
    """Only UBSan sees the fault, a null pointer given to memcmp."""
    assert GeneratorDataset(lambda: iter([(1,), (2,)]), ["v"]).to_arrays()["v"].tolist() == [1, 2]


@pytest.mark.parametrize("copies", [1, 2])
@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("last", ["2\x1a", "2\x1a\x1a\n", '"2"\x1a'])
def test_an_end_of_file_mark_is_no_part_of_the_last_cell(tmp_path, last, index, copies):
    for number in range(copies):
        (tmp_path / f"{number}.csv").write_text("a,v\nx,1\ny," + last)
    assert read_csv(tmp_path, index=index).to_arrays()["v"].tolist() == [1, 2] * copies


def npy(descr, shape, body=b""):
    header = f"{{'descr': {descr!r}, 'fortran_order': False, 'shape': {shape}}}".encode()
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + body


@pytest.mark.parametrize(
    ("descr", "shape", "body", "cause"),
    [
        ("S0", (-1,), b"", "negative size"),
        ([("a", [])], (-1,), b"", "negative size"),
        ("<U0", (1, 2**40), b"", "take no bytes"),
        ("<U0", (2**62, 2, 2**31), b"", "take no bytes"),
        ("<U1", (1,), b"\0\0\x34\0", "not valid Unicode"),
        ("<U1", (1,), b"\0\xd8\0\0", "not valid Unicode"),
        pytest.param("<f8", "-" * 20_000 + "1", b"", "is damaged", id="deep"),
    ],
)
def test_impossible_npy_files(tmp_path, descr, shape, body, cause):
    (tmp_path / "a.npy").write_bytes(npy(descr, shape, body))
    with pytest.raises(DataError, match=cause):
        read(tmp_path / "a.npy").to_arrays()


def test_an_npz_member_that_lies_before_the_file(tmp_path):
    np.savez(buffer := io.BytesIO(), v=np.arange(3))
    (tmp_path / "a.npz").write_bytes(buffer.getvalue()[:-6] + struct.pack("<IH", 9999, 0))
    with pytest.raises(DataError, match="is damaged"):
        read(tmp_path / "a.npz")


@pytest.mark.parametrize(
    ("old", "new"), [("<f8", "<i8"), ('"rows"', '"rowz"'), ('["v", {"kind', '["w", {"kind')]
)
def test_a_damaged_manifest_is_never_believed(tmp_path, old, new):
    def cached():
        return from_arrays({"v": [0.5, 1.5]}).cache(tmp_path).to_arrays()["v"].tolist()

    cached()
    manifest = tmp_path / "manifest.json"
    manifest.write_text(manifest.read_text().replace(old, new))
    with pytest.raises(DataError, match="damaged"):
        read(tmp_path)
    assert cached() == [0.5, 1.5]


def test_the_schema_of_sparse_text_survives_json():
    schema = Schema({"v": Sparse(5, str)})
    assert Schema.from_json(schema.to_json()) == schema


@pytest.mark.parametrize(
    ("old", "new"), [('"x"', "Infinity"), ('"width": 1', '"width": 2147483648')]
)
def test_impossible_preprocessors(old, new):
    text = (Path(__file__).parent.parent / "preprocess/preprocessor-v1.json").read_text()
    with pytest.raises(DataError):
        Preprocessor.from_json(text.replace(old, new))


def test_a_cross_with_lists_of_two_lengths():
    text = (Path(__file__).parent.parent / "preprocess/preprocessor-v2.json").read_text()
    with pytest.raises(DataError, match="differ in length"):
        Preprocessor.from_json(text.replace('"exact": [false, false]', '"exact": [false]'))


def test_a_preprocessor_whose_groups_have_no_column():
    saved = json.loads(
        (Path(__file__).parent.parent / "preprocess/preprocessor-v2.json").read_text()
    )
    saved["outputs"][0][1][0]["groups"]["keys"] = []
    with pytest.raises(DataError, match="no column"):
        Preprocessor.from_json(json.dumps(saved))


@pytest.mark.parametrize(
    ("old", "new"), [('"s"', "5"), ('"d"', f'"{"x" * 300}"'), ("[-1, 2]", f"[{2**62}, 2]")]
)
def test_impossible_tfds_metadata(examples, old, new):
    files = json.loads(json.dumps(examples.TFDS_FILES).replace(old, new))
    with pytest.raises(DataError):
        examples.read_folder(examples.EXAMPLE, files)


def test_an_entry_with_two_values_loses_neither_silently(examples):
    field = examples.field
    values = [field(2, field(3, field(1, number))) for number in (b"\1", b"\2")]
    with pytest.raises(DataError, match=r"not a tf\.train\.Example"):
        examples.parsed(examples.frame(field(1, field(1, field(1, b"i"), *values))))
