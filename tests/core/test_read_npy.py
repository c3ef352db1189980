"""NPY and NPZ files, against NumPy's own reader and writer."""

import gzip
import io
import zipfile

import numpy as np
import pytest

from feedline.core import FileChangedError, from_arrays, read
from feedline.core._internal.readers.npy_writers import write_npy, write_npz
from feedline.schema import DataError, Ragged

ARRAYS = {
    "matrix": np.arange(30, dtype=np.float32).reshape(10, 3),
    "fortran": np.asfortranarray(np.arange(60).reshape(10, 2, 3)),
    "big-endian": np.arange(10, dtype=">i2"),
    "bool": np.arange(10) % 2 == 0,
    "complex": np.arange(10) * 1j,
    "times": np.arange(10).astype("M8[ms]"),
    "text": np.array([f"é{i}" * i for i in range(10)]),
    "swapped text": np.array(list("abcdefghij"), ">U2"),
    "bytes": np.array([b"a" * i for i in range(10)]),
    "no width": np.empty((10, 0)),
}


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
@pytest.mark.parametrize("array", ARRAYS.values(), ids=ARRAYS)
def test_rows_in_any_order(tmp_path, save, array):
    path = tmp_path / ("a.npy" if save is np.save else "a.npz")
    save(path, array) if save is np.save else save(path, data=array)
    got = read(path).sample([9, 0, 4, 4]).to_arrays()["data"]
    assert got.tolist() == array[[9, 0, 4, 4]].tolist()
    assert got.flags.writeable and got.dtype.isnative


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
def test_the_fields_of_a_structured_array_are_columns(tmp_path):
    rows = np.array(
        [(1, [0.5, 1], "a"), (2, [2, 3], "bc")], [("n", "i1"), ("x", "f4", 2), ("名", "U2")]
    )
    np.save(tmp_path / "a.npy", rows)
    got = read(tmp_path / "a.npy").to_arrays()
    assert {n: c.tolist() for n, c in got.items()} == {
        n: rows[n].tolist() for n in rows.dtype.names
    }
    assert list(read(tmp_path / "a.npy", columns=["名", "n"]).schema) == ["名", "n"]


def test_several_compressed_and_open_files(tmp_path):
    for number, rows in enumerate([np.arange(3), np.arange(0), np.arange(3, 7)]):
        np.save(tmp_path / f"{number}.npy", rows)
    last = tmp_path / "2.npy"
    (tmp_path / "2.NPY.gz").write_bytes(gzip.compress(last.read_bytes()))
    last.unlink()
    ds = read(tmp_path, name="n")
    assert (len(ds), ds.to_arrays()["n"].tolist()) == (7, list(range(7)))
    np.save(tmp_path / "3.npy", np.ones((2, 2)))
    with pytest.raises(DataError, match=r"3\.npy holds.*zip\(\)"):
        read(tmp_path)
    np.savez(buffer := io.BytesIO(), x=[1, 2])
    with zipfile.ZipFile(tmp_path / "a.npz.zip", "w") as wrapping:
        wrapping.writestr("a.npz", buffer.getvalue())
    assert read(io.BytesIO(buffer.getvalue()), format="npz")[1] == {"x": 2}
    assert read(tmp_path / "a.npz.zip")[1] == {"x": 2}


def test_arrays_that_do_not_belong_together_are_chosen(tmp_path):
    np.savez(path := tmp_path / "a.npz", x_train=[1, 2], y_train=[3, 4], x_test=[5])
    with pytest.raises(DataError, match=r"a\.npz.*'x_test' has 1.*columns="):
        read(path)
    assert read(path, columns=["y_train", "x_train"])[1] == {"y_train": 4, "x_train": 2}
    with pytest.raises(KeyError, match="Did you mean 'x_test'"):
        read(path, columns=["xtest"])


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_nothing_is_unpickled(tmp_path):
    objects = np.array([Touches(tmp_path / "ran")])
    np.save(tmp_path / "a.npy", objects)
    np.savez(tmp_path / "a.npz", objects)
    for name in ("a.npy", "a.npz"):
        with pytest.raises(DataError, match="pickled"):
            read(tmp_path / name)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("suffix", ["npy", "npz"])
@pytest.mark.parametrize("kept", [0, 7, 40, 200, -1])
def test_a_cut_off_file_is_named(tmp_path, suffix, kept):
    (np.save if suffix == "npy" else np.savez)(path := tmp_path / f"a.{suffix}", np.arange(100))
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(DataError, match=rf"a\.{suffix}.*(cut off|damaged)"):
        read(path)


def test_no_rows_are_passed_over(tmp_path):
    with (path := tmp_path / "a.npy").open("wb") as file:
        np.save(file, [1])
        np.save(file, [2])
    with pytest.raises(DataError, match="more than one array"):
        read(path)
    np.save(path, 3)
    with pytest.raises(DataError, match="one value"):
        read(path)


def test_a_changed_file_raises(tmp_path):
    np.save(path := tmp_path / "a.npy", np.arange(10_000))
    ds = read(path)
    np.save(path, np.arange(3))
    with pytest.raises(FileChangedError):
        ds.to_arrays()


@pytest.mark.parametrize("array", ARRAYS.values(), ids=ARRAYS)
def test_numpy_reads_what_is_written(tmp_path, array):
    array = array.astype(array.dtype.newbyteorder("="))
    pieces = from_arrays({"a": array[:3]}).concat(from_arrays({"a": array[3:]}))
    write_npy(pieces, tmp_path / "a.npy")
    write_npz(pieces, tmp_path / "a.npz")
    with np.load(tmp_path / "a.npz") as archive:
        assert np.load(tmp_path / "a.npy").tolist() == archive["a"].tolist() == array.tolist()


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"n": [1], "s": ["a"]}, "column 's'.*NPZ"),
        ({"r": Ragged.from_rows([[1], []])}, "column 'r'.*rectangular"),
        ({"s": ["a\0"]}, "zero byte"),
        ({"n": [2**53 + 1], "x": [0.5]}, "9007199254740993"),
    ],
)
def test_what_npy_cannot_hold_is_refused(tmp_path, columns, message):
    with pytest.raises(DataError, match=message):
        write_npy(from_arrays(columns), tmp_path / "a.npy")
