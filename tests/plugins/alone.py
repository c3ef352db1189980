"""A real use of each package, for .ci/alone.py: alone.py NAME

It runs where only that package and its dependencies are installed, not even pytest. The uses reach
the libraries that are imported late, since importing the modules would not miss those.
"""

import gzip
import importlib
import json
import pkgutil
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import numpy as np

TABLE = b"x,y\n1.5,a\n2.5,b\n"


def schema():
    from feedline.schema import Hashed, Schema, Sequence

    features = Schema({"site": Hashed(10), "words": Sequence(str)})
    block = features.collate([features.encode_example({"site": "a", "words": ["b", "c"]})])
    assert block["words"].tolist() == [["b", "c"]]
    assert Schema.from_json(features.to_json()) == features


def samplers():
    from feedline.samplers import Permutation

    assert sorted(Permutation(100, seed=1)[:].tolist()) == list(range(100))


def parse():
    from feedline.parse import Dialect, find_rows

    assert find_rows(TABLE, Dialect(), 0, len(TABLE))[0].tolist() == [0, 4, 10]


def core():
    from feedline.core import FormatError, read

    np.save("a.npy", np.arange(50))
    Path("a.npy.gz").write_bytes(gzip.compress(Path("a.npy").read_bytes()))
    doubled = read("a.npy.gz").map(lambda x: 2 * x, "data", num_parallel_workers=2).cache("kept")
    assert sorted(doubled.shuffle().to_arrays()["data"]) == list(range(0, 100, 2))
    try:
        read("a.csv")
    except FormatError as error:
        assert "Install feedline-csv" in str(error)
    else:
        raise AssertionError("feedline-csv is installed")


def csv():
    from feedline.core import read
    from feedline.csv import make_csv_dataset

    Path("a.csv.gz").write_bytes(gzip.compress(TABLE))
    Path("a.csv").write_bytes(TABLE)
    assert read("a.csv.gz").to_arrays()["y"].tolist() == ["a", "b"]
    assert next(iter(make_csv_dataset("a.csv", 2, shuffle=False)))["x"].tolist() == [1.5, 2.5]


def encoders():
    from feedline import encoders

    array = np.float32([[1.5, 2], [3, 4]])
    for kind in ("application/json", "application/x-npy", "text/csv"):
        assert encoders.decode(encoders.encode(array, kind), kind).tolist() == array.tolist()
    records = encoders.array_to_recordio_protobuf(array)
    assert encoders.recordio_protobuf_to_array(records)[0].tolist() == array.tolist()


def preprocess():
    from feedline.preprocess import Preprocessor, Standardize

    block = {"a": np.array([1.0, 3.0])}
    fitted = Preprocessor.fit(block, {"x": Standardize(["a"])})
    assert Preprocessor.from_json(fitted.to_json())(block)["x"].tolist() == [[-1], [1]]


def png_file():
    from PIL import Image

    Image.new("RGB", (3, 2), (9, 9, 9)).save("1.png")
    return Path("1.png")


def image():
    from feedline.schema import Image

    assert Image().decode_example(png_file().read_bytes()).shape == (2, 3, 3)


def records():
    import tarfile

    from feedline.core import read
    from feedline.image import Compose, Resize

    with tarfile.open("a.tgz", "w:gz") as shard:
        shard.add(png_file())
        Path("1.json").write_text('{"a": [1]}')
        shard.add("1.json")
    (row,) = read("a.tgz").apply(Compose([Resize(4)], "png"))
    assert row["png"].shape == (4, 6, 3) and row["json"] == {"a": [1]}
    Path("a.libsvm").write_text("1 2:0.5\n")
    read("a.libsvm", index="index").write("a.rec")
    assert read("a.rec").to_arrays()["features"].data.tolist() == [0.5]


def catalog():
    from feedline.catalog import list_datasets
    from feedline.core import read

    Path("pets/cat").mkdir(parents=True)
    png_file().rename("pets/cat/1.png")
    assert read("pets")[0]["image"].tolist() == np.full((2, 3, 3), 9).tolist()
    assert "mnist" in list_datasets()


def mocking():
    from feedline.catalog import load
    from feedline.mocking import check_source, fake, mock_data

    check_source(fake({"x": np.float32, "s": str}, 20))
    with mock_data(3):
        assert len(load("mnist", split="train")) == 3


def arrow():
    from feedline.core import read

    Path("a.jsonl").write_text('{"x": [1], "t": "2024-01-02"}\n{"x": [], "t": null, "y": NaN}\n')
    read("a.jsonl").write("a.parquet")
    assert read("a.parquet").to_arrays()["x"].tolist() == [[1], []]


def torch():
    from feedline.core import GeneratorDataset
    from feedline.torch import loader

    rows = GeneratorDataset([([1], 0.5), ([2, 3], 1.5)], ["ids", "x"], shuffle=False)
    ((ids, x),) = loader(rows.batch(2), device="cpu")
    assert ids.is_nested and x.square().tolist() == [0.25, 2.25]


def cli():
    def run(*arguments):
        command = [Path(sys.executable).with_name("feedline"), *arguments]
        return subprocess.run(command, capture_output=True, text=True)

    np.savez("a.npz", x=np.arange(5))
    assert run("convert", "a.npz", "b.npy.zst").returncode == 0
    assert json.loads(run("inspect", "b.npy.zst", "--json").stdout)["rows"] == 5
    assert "feedline-mocking" in run("fake", "a.npz", "c.npz").stderr
    assert "feedline-arrow is not installed" in run("convert", "a.npz", "c.parquet").stderr


def sqlite():
    import sqlite3

    from feedline.core import read

    with sqlite3.connect("a.sqlite") as connection:
        connection.execute("CREATE TABLE t (n INT)")
        connection.executemany("INSERT INTO t VALUES (?)", zip(range(100)))
    shards = [read("a.sqlite").shuffle().shard(2, rank).batch(10) for rank in range(2)]
    assert sorted(n for shard in shards for batch in shard for n in batch["n"]) == list(range(100))


# Adapters are imported only for users who have the library that they adapt to. Likewise Compose
# needs core, and decoding does not; the use of records tries both.
ADAPTED_TO = {
    "core": ["keras"],
    "image": ["feedline.core"],
    "mocking": ["pytest"],
    "torch": ["accelerate", "transformers"],
}


def load_everything(name):
    package = importlib.import_module(f"feedline.{name}")
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if module.name.endswith("__main__"):
            continue
        try:
            importlib.import_module(module.name)
        except ModuleNotFoundError as error:
            if error.name not in ADAPTED_TO.get(name, ()):
                raise
    for entry in distribution(f"feedline-{name}").entry_points:
        if entry.group != "pytest11":
            entry.load()


if __name__ == "__main__":
    (name,) = sys.argv[1:]
    if name != "sqlite":
        load_everything(name)
    globals()[name]()
