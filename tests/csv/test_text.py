"""Plain text, against Python's own reading of lines; and files that are each one chunk."""

import gzip
import io
import random

import pytest

from feedline.core import read
from feedline.core.extend import source_of
from feedline.csv import CsvError, read_csv, read_text
from feedline.schema import Json


def texts(ds):
    return ds.to_arrays()["text"].tolist()


@pytest.mark.parametrize("size", [1, 7, 1 << 20])
@pytest.mark.parametrize("suffix", [".txt", ".txt.gz"])
def test_each_line_is_a_row(tmp_path, chunks_of, size, suffix):
    chunks_of(size)
    rng, expected = random.Random(size), []
    for number in range(40):
        parts = ["\n", "\r\n", "\r", " ", "\t", '"', ",", "é", "NA", "\x1a", "\u2028"]
        text = "".join(rng.choices(parts, k=rng.randrange(12)))
        expected += [line.removesuffix("\n") for line in io.StringIO(text, newline=None)]
        data = text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))
        path = tmp_path / f"{number:02}{suffix}"
        path.write_bytes(gzip.compress(data) if suffix.endswith("gz") else data)
    ds = read(tmp_path)
    assert texts(ds) == texts(read(tmp_path, index=False)) == expected
    assert sorted(texts(ds.shuffle())) == sorted(expected)


def test_a_line_that_is_not_utf8_is_named_decoded_or_skipped(tmp_path):
    (path := tmp_path / "a.txt").write_bytes(b"one\n\ncaf\xe9\n")
    with pytest.raises(CsvError, match=r"a\.txt, line 3.*encoding="):
        texts(read_text(path))
    assert texts(read_text(path, encoding="cp1252")) == ["one", "", "café"]
    with pytest.warns(UserWarning, match="skipped 1"):
        assert texts(read_text(path, on_error="skip")) == ["one", ""]
    path.write_bytes("one\n".encode("utf-16-le"))
    with pytest.raises(CsvError, match="utf-16-le"):
        read_text(path)


def test_folders_give_columns_and_other_data_comes_first(tmp_path):
    for label in ("neg", "pos"):
        (tmp_path / f"label={label}").mkdir()
        (tmp_path / f"label={label}" / "a.txt").write_text("x,y\n1,2\n")
    assert read(tmp_path)[2] == {"text": "x,y", "label": "pos"}
    assert read(tmp_path / "label=neg" / "a.txt", format="csv")[0] == {"x": 1, "y": 2}
    (tmp_path / "label=neg" / "b.csv").write_text("z\n3\n")
    assert list(read(tmp_path)) == [{"z": 3, "label": "neg"}]


def test_compressed_files_are_counted_once_and_only_when_needed(tmp_path, monkeypatch):
    paths = [tmp_path / f"{number}.csv.gz" for number in range(4)]
    for path, body in zip(paths, ['n,t\n0,"a\nb"\n1,c\n', "", "n,t\n", "n,t\n2,d"], strict=True):
        path.write_bytes(gzip.compress(body.encode()))
    counted = read_csv(paths, index=tmp_path / "index")
    assert source_of(counted).chunk_lengths == [2, 0, 1]
    monkeypatch.delattr(type(source_of(counted)), "measure")
    assert read_csv(paths).to_arrays()["n"].tolist() == [0, 1, 2]
    shuffled = read_csv(paths, index=tmp_path / "index").shuffle(chunks=2)
    assert sorted(row["n"] for row in shuffled) == [0, 1, 2]


def test_a_cell_can_hold_json(tmp_path):
    (path := tmp_path / "a.csv").write_text('n,v\n0,"[{""a"": null}]"\n1,\n2,7\n3,{x\n')
    ds = read_csv(path, types={"v": Json()})
    assert ds.take(3).to_arrays()["v"].tolist() == [[{"a": None}], None, 7]
    with pytest.raises(CsvError, match="line 5, column 'v'"):
        ds.to_arrays()
