"""Damage to what is stored is found before a value is handed out."""

import hashlib
import json
import shutil

import numpy as np
import pytest
import scipy.sparse

from feedline.core import from_arrays, read
from feedline.schema import DataError, Ragged

ROWS = 200_000  # Smaller caches are checked whole when they are opened.


def flip(path, place):
    with open(path, "r+b") as file:
        file.seek(place)
        (byte,) = file.read(1)
        file.seek(place)
        file.write(bytes([byte ^ 1]))


def column_of(kind, count):
    v = np.arange(count)
    if kind == "sparse":
        return scipy.sparse.csr_array((v + 1.0, v % 4, np.arange(count + 1)), (count, 4))
    if kind == "ragged":
        return Ragged.from_lengths(np.arange((v % 3).sum()), v % 3)
    return {"number": v, "text": v.astype(str), "nested": {"inner": v}}[kind]


def plain(column):
    if isinstance(column, dict):
        return plain(column["inner"])
    if isinstance(column, Ragged):
        return column.values.tolist(), column.lengths.tolist()
    if hasattr(column, "indptr"):
        return column.data.tolist(), column.indices.tolist(), column.indptr.tolist()
    return column.tolist()


@pytest.mark.parametrize("kind", ["number", "text", "ragged", "nested", "sparse"])
def test_a_flipped_bit_in_any_file_raises_and_the_next_run_rebuilds(kind, tmp_path):
    column, rng = column_of(kind, ROWS), np.random.default_rng(0)
    ds = from_arrays({"x": column})
    list(ds.cache(tmp_path).take(1))
    for name in sorted(path.name for path in tmp_path.glob("data-*/*")):
        (path,) = tmp_path.glob(f"data-*/{name}")
        flip(path, int(rng.integers(path.stat().st_size // 2, path.stat().st_size)))
        with pytest.raises(DataError, match="damaged"):
            ds.cache(tmp_path).shuffle().to_arrays()
        assert plain(ds.cache(tmp_path).to_arrays()["x"]) == plain(column)


def test_a_small_cache_is_rebuilt_at_once_wherever_it_is_damaged(tmp_path):
    ds, rng = from_arrays({"v": [5, 6], "t": ["a", "bc"]}), np.random.default_rng(0)
    for _ in range(30):
        found = ds.cache(tmp_path).to_arrays()
        assert (found["v"].tolist(), found["t"].tolist()) == ([5, 6], ["a", "bc"])
        path = rng.choice(sorted(tmp_path.glob("data-*/*"), key=lambda each: each.name))
        flip(path, int(rng.integers(path.stat().st_size)))


def test_no_row_of_a_damaged_block_comes_but_the_others_do(tmp_path):
    list(from_arrays({"v": np.arange(ROWS)}).cache(tmp_path).take(1))
    (path,) = tmp_path.glob("data-*/*.npy")
    flip(path, path.stat().st_size - 8)
    ds = read(tmp_path)
    assert ds.sample([5, ROWS // 2]).to_arrays()["v"].tolist() == [5, ROWS // 2]
    for _ in range(2):
        with pytest.raises(DataError, match=path.name):
            ds[ROWS - 1]


def test_a_changed_type_in_the_manifest_rebuilds_it(tmp_path):
    ds, manifest = from_arrays({"v": [5]}), tmp_path / "manifest.json"
    list(ds.cache(tmp_path))
    manifest.write_text(manifest.read_text().replace("<i8", "<f8"))
    assert list(ds.cache(tmp_path)) == [{"v": 5}]


def test_a_flipped_bit_in_a_large_saved_index_never_gives_another_value(tmp_path):
    pytest.importorskip("feedline.csv")
    path, index = tmp_path / "rows.csv", tmp_path / "index"
    path.write_text("v\n" + "".join(f"{v}\n" for v in range(11_000, 11_000 + 2 * ROWS)))
    expected = read(path).shuffle().to_arrays()["v"]
    read(path, index=index)
    (offsets,) = index.glob("data-*/0.npy")
    stored = np.load(offsets, mmap_mode="r")
    flip(offsets, stored.offset + stored.itemsize * 131)
    try:
        found = read(path, index=index).shuffle().to_arrays()["v"]
    except DataError as error:
        assert "damaged" in str(error)
        found = read(path, index=index).shuffle().to_arrays()["v"]
    assert np.array_equal(found, expected)


def joined(folder, pieces):
    """Write the pieces as one cache in several parts, as the manual describes the format."""
    parts = []
    for number, piece in enumerate(pieces):
        own = folder.with_name(f"piece-{number}")
        list(from_arrays(piece).cache(own).take(1))
        manifest = json.loads((own / "manifest.json").read_text())
        parts += manifest["parts"]
        shutil.copytree(own / parts[-1]["folder"], folder / parts[-1]["folder"])
    del manifest["check"]
    manifest |= {"parts": parts, "rows": sum(part["rows"] for part in parts)}
    check = hashlib.blake2b(json.dumps(manifest).encode(), digest_size=8).hexdigest()
    (folder / "manifest.json").write_text(json.dumps(manifest | {"check": check}))
    return [folder / part["folder"] for part in parts]


def test_a_cache_in_several_parts_is_one_table(tmp_path):
    def piece(start, stop):
        v = np.arange(start, stop)
        lists = Ragged.from_lengths(np.repeat(v, v % 3), v % 3)
        return {"v": v, "text": v.astype(str), "list": lists}

    joined(tmp_path / "all", [piece(0, 50), piece(50, 50), piece(50, 51), piece(51, 300)])
    found = read(tmp_path / "all").shuffle().to_arrays()
    order = from_arrays({"v": range(300)}).shuffle().to_arrays()["v"].tolist()
    assert found["v"].tolist() == order
    assert found["text"].tolist() == [str(v) for v in order]
    assert found["list"].tolist() == [[v] * (v % 3) for v in order]


def test_each_part_has_its_own_checksums(tmp_path):
    _, second = joined(tmp_path / "all", [{"v": np.arange(ROWS)}, {"v": -np.arange(ROWS)}])
    flip(second / "0.npy", 8 * ROWS)
    ds = read(tmp_path / "all")
    assert np.array_equal(ds.take(ROWS).to_arrays()["v"], np.arange(ROWS))
    with pytest.raises(DataError, match=second.name):
        ds.to_arrays()
