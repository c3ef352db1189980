import gzip
import io
import json
import multiprocessing
import os
import shutil
import time
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from feedline.catalog import (
    DatasetBuilder,
    DatasetNotFoundError,
    DownloadError,
    Manual,
    SkipDecoding,
    list_datasets,
    load,
    register,
)
from feedline.mocking import mock_data
from feedline.schema import ClassLabel, DataError, Feature, Image, Sequence, Sparse, Tensor, Text


def builder(generate=None, **attributes):
    def lines(self, split, files):
        return ({"word": word} for word in files["words"].read_text().split())

    members = {"schema": {"word": str}, "generate": generate or lines} | attributes
    return type("ToyWords", (DatasetBuilder,), members)


def words(dataset):
    return dataset.to_arrays()["word"].tolist()


def leftovers(root):
    return [p for p in root.rglob("*") if p.is_file() and not p.name.endswith(".lock")]


def zipped(files):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        for name, data in files.items():
            file.writestr(name, data)
    return archive.getvalue()


class Scenes(DatasetBuilder):
    configs = ("small", "large")
    splits = ("train", "test")
    supervised_keys = ("image", "label")
    schema = {  # noqa: RUF012
        "image": Image((None, None, 1)),
        "label": ClassLabel(["day", "night"]),
        "things": Sequence({"name": Text(), "crop": Image((1, 1, 1)), "at": Tensor((None,), int)}),
        "tags": Sparse(9),
        "reused": Tensor((1,), np.int64),
    }

    def generate(self, split, files):
        reused = np.zeros(1, np.int64)
        for i in range(5 if self.config == "small" else 40):
            reused[0] = i
            things = [{"name": split, "crop": [[[n]]], "at": [n] * n} for n in range(i % 3)]
            label = ["day", 1, -1][i % 3]
            image = np.full((1 + i, 2, 1), i)
            yield {
                "image": image,
                "label": label,
                "things": things,
                "tags": {i % 9: 1.0},
                "reused": reused,
            }


def check_scenes(dataset, count, split="train"):
    rows = list(dataset)
    assert [row["reused"][0] for row in rows] == list(range(count))
    for i, row in enumerate(rows):
        assert (row["image"].dtype, row["image"].tolist()) == (np.uint8, [[[i]] * 2] * (1 + i))
        assert (row["label"], row["tags"].indices.tolist()) == ([0, 1, -1][i % 3], [i % 9])
        assert row["things"]["name"].tolist() == [split] * (i % 3)
        assert row["things"]["crop"].ravel().tolist() == list(range(i % 3))
        assert row["things"]["at"].tolist() == [[n] * n for n in range(i % 3)]


def test_rows_come_back_as_they_were_generated():
    register(Scenes)
    assert list_datasets() == ["imagenet2012", "lm1b", "mnist", "scenes"]
    splits, info = load("scenes/large:1.*.*", with_info=True)
    check_scenes(splits["test"], 40, "test")
    assert (info.full_name, info.splits["train"].num_examples) == ("scenes/large:1.0.0", 40)
    assert (info.splits.total_num_examples, info.features) == (80, Scenes().info.features)
    assert list(map(len, load("scenes", ["train[:60%]", "train[60%:]+test"]))) == [3, 7]
    mixed = load("scenes", "train+test").shuffle().to_arrays()
    assert sorted(mixed["reused"].ravel()) == sorted([*range(5)] * 2)
    assert [image[0, 0, 0] for image in mixed["image"]] == mixed["reused"].ravel().tolist()


def test_a_folder_of_the_first_format_version_loads_without_its_builder():
    check_scenes(load("scenes", "train", Path(__file__).parent / "prepared-v1"), 5)


def test_a_later_format_version_asks_for_an_upgrade(tmp_path):
    Scenes().prepare()
    file = tmp_path / "data/scenes/small/1.0.0/feedline_dataset.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"version": 2}))
    with pytest.raises(DataError, match="upgrade feedline"):
        load("scenes")


def test_supervised_pairs_go_through_maps():
    ds = load(Scenes, "train[:2]", as_supervised=True)
    ds = ds.map(lambda image, label: (image + 1, label)).map(
        lambda image, label: (image.max(), label)
    )
    ((images, labels),) = ds.batch(2)
    assert (images.tolist(), labels.tolist()) == ([1, 2], [0, 1])
    with pytest.raises(ValueError, match="with_label"):
        load(builder(lambda *_: [{"word": "a"}]), "train", as_supervised=True)


def test_decoders_get_the_stored_values():
    def width(data):
        return Image().decode_example(data).shape[1]

    decoders = {"image": width, "things": {"crop": width, "name": SkipDecoding()}}
    (batch,) = load(Scenes, "train[:3]", decoders=decoders).batch(3)
    assert batch["image"].tolist() == [2, 2, 2]
    assert batch["things"]["crop"].tolist() == [[], [1], [1, 1]]
    assert batch["things"]["name"].tolist() == [[], [b"train"], [b"train"] * 2]
    assert batch["things"]["at"].tolist() == [[], [[]], [[], [1]]]
    assert load(Scenes, "train", decoders={"image": width}, as_supervised=True)[1] == (2, 1)
    with pytest.raises(ValueError, match="Did you mean 'image'"):
        load(Scenes, "train", decoders={"imag": SkipDecoding()})


def test_a_download_happens_once_and_survives_a_broken_reply(server):
    toy = builder(sources={"words": server.offer("w.txt", b"a b")})
    with pytest.raises(DatasetNotFoundError, match="download=True"):
        load(toy, download=False)
    with mock_data():
        toy().prepare()
    assert not server.requests
    server.broken = 1
    assert words(load(toy, "train")) == words(load(toy, "train", download=False)) == ["a", "b"]
    assert words(load(type("ToyWords", (toy,), {"version": "2.0.0"}), "train")) == ["a", "b"]
    assert server.requests == ["/w.txt"] * 2


def test_prepared_rows_are_no_more_readable_than_their_source(tmp_path):
    (source := tmp_path / "w.txt").write_text("a b")
    source.chmod(0o600)
    toy = builder(sources={"words": Manual("w.txt")})
    assert words(load(toy, "train", tmp_path / "kept", manual_dir=tmp_path)) == ["a", "b"]
    assert {path.stat().st_mode & 0o077 for path in tmp_path.glob("kept/**/*.npy")} == {0}


def test_a_terminal_gets_progress_bars(server, monkeypatch):
    terminal = type("Terminal", (io.StringIO,), {"isatty": lambda _: True})()
    monkeypatch.setattr("sys.stderr", terminal)
    load(builder(sources={"words": server.offer("w.txt", b"a b")}))
    assert "w.txt: " in terminal.getvalue()
    assert "preparing toy_words train" in terminal.getvalue()


@pytest.mark.parametrize(
    ("sha256", "message"), [("0" * 64, "wrong checksum"), (None, "give sha256='c8687a08")]
)
def test_a_file_must_match_its_checksum(server, tmp_path, sha256, message):
    toy = builder(sources={"words": server.offer("w.txt", b"a b", sha256=sha256)})
    with pytest.raises(DownloadError, match=message):
        load(toy)
    assert leftovers(tmp_path) == []
    assert words(load(toy, "train", verify=False)) == ["a", "b"]


def test_a_failed_download_names_the_address_without_its_secrets(server):
    source = server.offer("w.txt", b"a")
    with pytest.raises(DownloadError, match=r"/w.txt could not be downloaded \(HTTP status 404"):
        load(builder(sources={"words": replace(source, url=source.url + "?token=secret")}))


def test_files_fetched_by_hand(server, tmp_path):
    with pytest.raises(DatasetNotFoundError, match=r"put w.txt in .*downloads/manual.* Ask us"):
        load(builder(sources={"words": Manual("w.txt", instructions="Ask us.")}))
    (tmp_path / "w.txt").write_text("a b")
    toy = builder(sources={"words": server.offer("w.txt", b"a b")})
    assert words(load(toy, "train", manual_dir=tmp_path)) == ["a", "b"]
    assert not server.requests


@pytest.mark.parametrize("kind", ["w", "w:gz", "w:xz", "zip", "gzip"])
def test_archives_are_unpacked_and_then_removed(server, tar_of, tmp_path, kind):
    def generate(self, split, files):
        file = files["words"] if kind == "gzip" else files["words"] / "in/w.txt"
        return [{"word": file.read_text()}]

    files = {"./in/w.txt": b"unpacked"}
    data = (
        zipped(files)
        if kind == "zip"
        else gzip.compress(b"unpacked")
        if kind == "gzip"
        else tar_of(files, kind)
    )
    toy = builder(generate, sources={"words": server.offer("w.bin", data, unpack=True)})
    assert words(load(toy, "train")) == ["unpacked"]
    assert leftovers(tmp_path / "data/.preparing") == []


def test_unsafe_and_damaged_archives_are_refused(server, tar_of, tmp_path):
    outside = "../../../../../escaped"
    for data, message in [
        (tar_of({outside: b"x"}), "outside its folder"),
        (zipped({outside: b"x"}), "outside its folder"),
        (tar_of({str(tmp_path / "escaped"): b"x"}), "outside its folder"),
        (tar_of({"link": str(tmp_path), "link/escaped": b"x"}), "is a link"),
        (tar_of({"big": os.urandom(50_000)}, "w:gz")[:30_000], "cut off or damaged"),
        (tar_of({"a": b"x", "b": b"y"})[:1024], "cut off"),
        (b"<html>", "not a tar or zip"),
    ]:
        with pytest.raises(DataError, match=message):
            load(builder(sources={"words": server.offer("w.tar", data, unpack=True)}))
    assert not (tmp_path / "escaped").exists()


def test_a_failure_names_the_row_and_leaves_nothing(tmp_path):
    def generate(self, split, files):
        return [{"word": "fine"}] * 9 + [{"word": 5}] * (split == "test")

    with pytest.raises(DataError, match="toy_words, split 'test', row 9: column 'word': 5"):
        load(builder(generate, splits=("train", "test")), "train")
    with pytest.raises(DataError, match="has 9 rows, but should have 10"):
        load(builder(generate, splits={"train": 10}))
    assert leftovers(tmp_path) == []
    assert not (tmp_path / "data/toy_words").exists()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_of_concurrent_runs_one_prepares_even_after_another_was_killed(tmp_path):
    def generate(self, split, files):
        with (tmp_path / "runs").open("a") as log:
            log.write("x")
        yield from [{"word": "a"}] * 100
        if (tmp_path / "runs").read_text() == "x":
            os._exit(9)
        time.sleep(0.1)

    def run():
        assert len(load(builder(generate), "train")) == 100

    processes = [multiprocessing.get_context("fork").Process(target=run) for _ in range(4)]
    for step in ("start", "join"):
        for process in processes:
            getattr(process, step)()
    assert sorted(process.exitcode for process in processes) == [0, 0, 0, 9]
    assert (tmp_path / "runs").read_text() == "xx"
    assert leftovers(tmp_path / "data/.preparing") == []


def test_a_changed_builder_does_not_get_the_old_rows():
    load(builder(lambda *_: [{"word": "1"}]))
    changed = {"generate": lambda *_: [{"word": 2}], "schema": {"word": np.int64}}
    with pytest.raises(DataError, match="Raise its version"):
        load(builder(**changed))
    register(builder(**changed, version="1.1.0"))
    assert words(load("toy_words", "train")) == [2]
    assert words(load("toy_words:1.0.0", "train")) == ["1"]


@pytest.mark.parametrize("lost", ["data-*", "manifest.json"])
def test_a_damaged_split_is_prepared_again(tmp_path, lost):
    Scenes().prepare()
    (path,) = (tmp_path / "data/scenes/small/1.0.0/train").glob(lost)
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    with pytest.raises(DatasetNotFoundError, match=r"'train' in .* is damaged"):
        load(Scenes, "train", download=False)
    check_scenes(load(Scenes, "train"), 5)


def test_a_users_files_are_never_replaced(tmp_path):
    (tmp_path / "data/scenes/small/1.0.0/train").mkdir(parents=True)
    with pytest.raises(DataError, match="did not prepare"):
        load(Scenes)


def test_a_users_feature_decodes_what_it_stored():
    class Scaled(Feature):
        dtype = np.dtype(np.int64)

        def __init__(self, factor):
            self.factor = factor

        def encode_example(self, value):
            return value // self.factor

        def decode_example(self, stored):
            return stored * self.factor

    toy = builder(lambda *_: [{"word": 25}], schema={"word": Scaled(10)})
    assert words(load(toy, "train")) == [20]
    assert words(load(toy, "train", decoders={"word": SkipDecoding()}, download=False)) == [2]


def test_a_split_may_be_empty():
    toy = builder(lambda _, split, files: [{"word": "a"}] * (split == "b"), splits=("a", "b"))
    assert (list(load(toy)), words(load(toy, "all"))) == (["b"], ["a"])


def test_packages_declare_builders_and_a_broken_one_breaks_only_itself(tmp_path, monkeypatch):
    (tmp_path / "own_datasets.py").write_text(
        "from feedline.catalog import DatasetBuilder\n"
        "class Any(DatasetBuilder):\n"
        "    schema = {'word': str}\n"
        "    def generate(self, split, files): yield {'word': self.name}\n"
    )
    for package, entries in [
        ("one", "fruit = own_datasets:Any\nbad = absent:X\ntwice = own_datasets:Any"),
        ("two", "twice = own_datasets:Any"),
    ]:
        (folder := tmp_path / f"{package}-1.dist-info").mkdir()
        (folder / "METADATA").write_text(f"Name: {package}\nVersion: 1\n")
        (folder / "entry_points.txt").write_text(f"[feedline.datasets]\n{entries}\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert {"bad", "fruit"} < set(list_datasets())
    assert words(load("fruit", "train")) == ["fruit"]
    with mock_data():
        assert words(load("fruit", "train")) == ["f dhgfdgeichbdba"]
    with pytest.raises(ImportError, match="'bad' plugin of one"):
        load("bad")
    with pytest.raises(ValueError, match="one and two"):
        load("twice")


@pytest.mark.parametrize(
    "attributes", [{"version": "1.0"}, {"name": "../x"}, {"configs": ("..",)}, {"splits": ["all"]}]
)
def test_names_must_be_fit_for_folders(attributes):
    with pytest.raises(ValueError, match="cannot be a"):
        builder(**attributes)()
