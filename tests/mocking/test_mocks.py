import gzip
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from feedline.catalog import SkipDecoding, load
from feedline.core import UserCodeError, from_arrays, read
from feedline.core.extend import installed_plugins, reader
from feedline.mocking import fake, mock_data
from feedline.schema import ClassLabel, Hashed

CLICKS = {"age": np.int64, "Site": str, "label": ClassLabel(["no", "yes"])}


@pytest.fixture(autouse=True)
def no_data(tmp_path, monkeypatch):
    monkeypatch.setenv("FEEDLINE_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def read_csv():
    return pytest.importorskip("feedline.csv").read_csv


def labels(split="train"):
    return load("mnist", split, download=False).to_arrays()["label"].tolist()


def count_or_zero(_=None):
    try:
        return len(labels())
    except FileNotFoundError:
        return 0


def test_the_known_values_of_2020(tmp_path):
    with mock_data(10):
        assert labels() == [1, 9, 2, 5, 3, 2, 1, 4, 6, 1]
        assert load("mnist", "test")[0]["image"].ravel()[:5].tolist() == [172, 47, 117, 192, 67]
        row = load("imagenet2012", "validation")[0]
        assert (row["file_name"], row["image"].shape) == ("f dhgfdgeichbdba", (49, 5, 3))
    assert list(tmp_path.iterdir()) == []


def test_every_split_has_the_same_rows_and_info_stays_true():
    with mock_data(3):
        assert {tuple(labels(s)) for s in ("test", "train[99%:]", "train+test")} == {(1, 9, 2)}
        splits, info = load("mnist", with_info=True)
        assert {name: len(ds) for name, ds in splits.items()} == {"train": 3, "test": 3}
        assert info.splits["train"].num_examples == 60_000
        for split in ("validation", "test[:20000]"):
            with pytest.raises(ValueError, match=r"no split|outside"):
                labels(split)


def test_a_dict_gives_each_split_its_own_rows():
    with mock_data({"train": 10, "test": 6, "train[:1%]": 2}):
        train, test = labels(), labels("test")
        assert (len(train), len(test), len(labels("train[:1%]"))) == (10, 6, 2)
        assert train[:6] != test
        assert labels("train[80%:]+test[:5000]") == train[8:] + test
        with pytest.raises(ValueError, match="no fake rows"):
            labels("train[5000:]")
        with pytest.raises(ValueError, match="num_examples has no 'validation'"):
            load("imagenet2012", "validation")


def test_fake_rows_take_the_real_decode_path():
    with mock_data(3):
        pixels, info = load("imagenet2012", "train", with_info=True, as_supervised=True)
        files = load("imagenet2012", "train", decoders={"image": SkipDecoding()})
        sizes = load("imagenet2012", "train", decoders={"image": len})
    for (image, label), file, size in zip(pixels, files, sizes, strict=True):
        np.testing.assert_array_equal(info.features["image"].decode_example(file["image"]), image)
        assert (label, size["image"]) == (file["label"], len(file["image"]))


def test_own_rows_are_checked_and_decoded_like_real_ones():
    def digits(builder, split, **_):
        shape = builder.info.features["image"].shape
        return ({"image": np.full(shape, i), "label": str(i)} for i in range(len(split)))

    with mock_data(as_dataset_fn=digits):
        assert (labels("train"), labels("test")) == ([0, 1, 2, 3, 4], [0, 1, 2, 3])
        assert isinstance(
            load("mnist", "test", decoders={"image": SkipDecoding()})[0]["image"], bytes
        )
    with (
        mock_data(as_dataset_fn=lambda *_, **__: [{"label": 3}, {"label": 10}]),
        pytest.raises(ValueError, match="as_dataset_fn, row 1: column 'label': class 10"),
    ):
        labels()
    with mock_data(as_dataset_fn=lambda *_, **__: from_arrays({"label": [7], "image": [0]})):
        assert labels() == [7]
        assert list(load("mnist", "test", as_supervised=True)) == [(0, 7)]


def test_metadata_alone_is_enough_and_its_absence_is_explained(tmp_path):
    folder = tmp_path / "metadata/plants/1.0.0"
    folder.mkdir(parents=True)
    with mock_data(2, data_dir="metadata"):
        with pytest.raises(ValueError, match=r"metadata/plants has no X.Y.Z/dataset_info\.json"):
            load("plants")
        about = {"name": "plants", "splits": [{"name": "train", "shardLengths": ["150"]}]}
        (folder / "dataset_info.json").write_text(json.dumps(about))
        with pytest.raises(ValueError, match=r"1.0.0 has no features\.json"):
            load("plants")
        label = {"type": "ClassLabel", "content": {"num_classes": 2}}
        root = {"type": "FeaturesDict", "content": {"kind": label}}
        (folder / "features.json").write_text(json.dumps(root))
        (folder / "kind.labels.txt").write_text("fern\nmoss\n")
        ds, info = load("plants", "train", data_dir="elsewhere", with_info=True)
    assert [info.features["kind"].int2str(row["kind"]) for row in ds] == ["fern", "moss"]


def test_mocks_nest_hold_in_threads_and_end():
    before = dict(os.environ)
    with mock_data(2), ThreadPoolExecutor(1) as pool:
        with pytest.raises(KeyError), mock_data(3):
            assert pool.submit(count_or_zero).result() == 3
            raise KeyError
        with mock.patch.dict(os.environ, clear=True):
            assert count_or_zero() == 2
        assert mock_data(4)(count_or_zero)() == 4
        assert pool.submit(count_or_zero).result() == 2
    assert (count_or_zero(), dict(os.environ)) == (0, before)


def test_the_mock_comes_and_goes_in_workers_that_outlive_it():
    ds = from_arrays({"n": [0]}).map(count_or_zero, "n", num_parallel_workers=2)
    counts = [ds[0]["n"]]
    with mock_data(3):
        counts.append(ds[0]["n"])
        with mock_data(as_dataset_fn=lambda *_, **__: [{"label": count} for count in counts]):
            counts.append(ds[0]["n"])
        lock = threading.Lock()
        with mock_data(as_dataset_fn=lambda *_, **__: [{"label": lock.locked()}]):
            assert labels() == [0]
            with pytest.raises(UserCodeError, match="cannot be sent to another process"):
                ds[0]
    assert [*counts, ds[0]["n"]] == [0, 3, 2, 0]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_other_processes_have_the_mock_until_it_ends(method):
    count = "len(__import__('feedline.catalog').catalog.load('mnist', 'test', download=False))"
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        with mock_data(5):
            assert pool.submit(eval, count, {}).result() == 5
        with pytest.raises(FileNotFoundError):
            pool.submit(eval, count, {}).result()


@pytest.mark.parametrize(
    ("pattern", "path"),
    [
        ("clicks/*.csv", "clicks/*.csv"),
        ("clicks/*.csv", "./clicks/2024.csv"),
        ("clicks/*.csv", "/srv/clicks/"),
        ("clicks/**/*.csv", ["clicks/a.csv", "clicks/old/b.csv"]),
        ("train.parquet", "~/data/train.parquet"),
        ("*.csv", "bucket://name/a.csv"),
        ("/srv/[old]/a.csv", "/srv/[old]/a.csv"),
    ],
)
def test_schemas_stand_in_for_files(pattern, path):
    with mock_data(7, schemas={pattern: CLICKS}):
        assert list(read(path)) == list(fake(CLICKS, 7))


def test_other_files_are_really_read_and_inner_mocks_add_to_outer_ones(read_csv, tmp_path):
    (tmp_path / "real.csv").write_text("a\n1\n")
    with (
        mock_data(2, schemas={"a.csv": CLICKS}),
        mock_data(3, schemas={tmp_path / "b.csv": CLICKS}),
    ):
        assert [len(read_csv(name)) for name in ("real.csv", "a.csv", "b.csv")] == [1, 2, 3]
        with pytest.raises(FileNotFoundError):
            read_csv("data.csv")
        with pytest.raises(ValueError, match=r"but not 'real\.csv'"):
            read_csv(["b.csv", "real.csv"])
    with pytest.raises(FileNotFoundError):
        read_csv("a.csv")


def test_a_readers_options_apply_as_they_would_to_a_file(read_csv, tmp_path):
    (tmp_path / "real.csv").write_text("age,Site,label\n1,x,2\n")
    with mock_data(schemas={"fake.csv": CLICKS | {"label": np.int64}}):
        for options in [
            {"types": {"site": Hashed(9), "age": np.float32}},
            {"columns": ["label", "SITE", 0]},
            {"names": ["a", "b", "c"], "header": True, "columns": "b"},
            {"types": str},
        ]:
            assert read_csv("fake.csv", **options).schema == read_csv("real.csv", **options).schema
        with pytest.raises(ValueError, match="Did you mean 'age'"):
            read_csv("fake.csv", columns=["ag"])


def test_a_dict_of_counts_goes_by_pattern():
    with mock_data({"train*": 5, "test*": 2}, schemas={"*.csv": CLICKS}):
        train, test = list(read("train.csv")), list(read("data/test.csv"))
    assert (len(train), len(test)) == (5, 2)
    assert train[:2] != test


def test_own_rows_cannot_answer_for_files():
    def own(builder, **_):
        return [{"label": 4}]

    with (
        mock_data(3, own, schemas={"*.csv": CLICKS}),
        pytest.raises(ValueError, match=r"users\.csv matches schemas=, but as_dataset_fn"),
    ):
        read("users.csv")
    with mock_data(3, schemas={"*.csv": CLICKS}), mock_data(as_dataset_fn=own):
        assert (labels(), len(read("users.csv"))) == ([4], 3)


def test_a_marked_function_of_any_package_is_mocked():
    @reader
    def load(where, columns=None, **more):
        return list(where), more

    with mock_data(2, schemas={"*.xyz": CLICKS}):
        assert list(load(where="a.xyz", columns=["age"], level=1).schema) == ["age"]
        assert len(load(iter(["a.xyz"]))) == 2
        assert load(iter(["a.abc"]), level=1) == (["a.abc"], {"level": 1})


def test_workers_keep_the_mock_when_the_environment_is_replaced():
    ds = from_arrays({"n": [0]}).map(count_or_zero, "n", num_parallel_workers=2)
    others = dict(os.environ)
    with mock_data(3), mock.patch.dict(os.environ, others, clear=True):
        assert ds[0]["n"] == 3


def test_a_killed_process_leaves_no_folder(tmp_path):
    code = """
import os, signal
from feedline.mocking import fake, mock_data
with mock_data():
    len(list(fake({"x": int}, 3).cache("kept")))
    print(len(os.listdir(os.environ["TMPDIR"])), flush=True)
    os.killpg(0, signal.SIGKILL)
"""
    (temporary := tmp_path / "temporary").mkdir()
    # The output ends only when whatever cleans up has ended too.
    run = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | {"TMPDIR": str(temporary)},
        capture_output=True,
        start_new_session=True,
        check=False,
    )
    assert (run.returncode, run.stdout) == (-signal.SIGKILL, b"1\n")
    assert list(temporary.iterdir()) == []


def test_the_pytest_plugin_loads_neither_numpy_nor_core():
    code = "import sys, feedline.mocking.pytest_plugin; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "feedline.core"} & set(loaded)


def test_the_fixture(mocked_data):
    assert labels() == [1]
    mocked_data(num_examples=2)
    assert labels() == [1, 9]


@pytest.fixture
def loaded_by_a_fixture():
    return labels()


@pytest.mark.mock_data(num_examples=3)
def test_the_marker(loaded_by_a_fixture):
    assert loaded_by_a_fixture == [1, 9, 2]


def test_the_options_of_images_and_npy_apply():
    pytest.importorskip("PIL")
    from feedline.catalog import read_images
    from feedline.schema import Image

    pets = {"image": Image((4, 4, 3)), "label": ClassLabel(["cat", "dog"])}
    with mock_data(3, schemas={"pets": pets, "*.npy": {"data": np.float32}}):
        for read_pets in (read, read_images):
            assert read_pets("pets")[0]["image"].shape == (4, 4, 3)
            image, label = read_pets("pets", as_supervised=True, shape=(2, 5, 1))[0]
            assert (image.shape, label) == ((2, 5, 1), label % 2)
            assert isinstance(
                read_pets("pets", decoders={"image": SkipDecoding()})[0]["image"], bytes
            )
            assert read_pets("pets", classes=["x", "y"]).schema["label"].names == ["x", "y"]
        assert list(read("q.npy", name="x").schema) == ["x"]


@pytest.mark.parametrize("path", ["q.npy", "folder"])
def test_an_option_that_the_reader_lacks_raises(path):
    with mock_data(3, schemas={path: CLICKS}), pytest.raises(TypeError, match="option 'colums'"):
        read(path, colums=["age"])


def test_an_option_that_a_reader_lacks_raises_when_it_is_called_directly(read_csv):
    with mock_data(3, schemas={"a.csv": CLICKS}), pytest.raises(TypeError, match=r"csv.*'colums'"):
        read_csv("a.csv", colums=["age"])


def test_every_reader_is_mocked_when_it_is_called_directly():
    readers = [p for p in installed_plugins() if p.target.startswith("feedline.")]
    with mock_data(3, schemas={"absent": CLICKS}):
        # read_tfds takes its features from the folder's metadata.
        for plugin in (p for p in readers if p.name != "tfrecord"):
            assert list(plugin.load()("absent")) == list(fake(CLICKS, 3)), plugin


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"label_name": "n", "select_columns": ["n", "age"]},
        {"column_names": ["a", "b", "c", "d", "e"], "header": False, "field_delim": ";"},
        {"select_columns": [0, 1], "column_defaults": [0.0, ""], "compression_type": "GZIP"},
    ],
)
def test_make_csv_dataset_gives_the_types_of_a_real_file(options, tmp_path):
    make = pytest.importorskip("feedline.csv").make_csv_dataset
    lines = ["age,Site,label,price,n"] * options.get("header", True) + ["1,x,no,0.5,1"]
    text = "\n".join(lines).replace(",", options.get("field_delim", ",")).encode()
    (tmp_path / "real").write_bytes(gzip.compress(text) if "compression_type" in options else text)
    columns = CLICKS | {"price": np.float32, "n": ClassLabel(num_classes=2)}
    with mock_data(5, schemas={"*.csv": columns}):
        fakes, real = (make(path, 2, num_epochs=2, **options) for path in ("*.csv", "real"))
    assert fakes.element_spec == real.element_spec and len(list(fakes.unbatch())) == 10


def stored_files():
    return {path: path.read_bytes() for path in Path("kept").rglob("*") if path.is_file()}


def test_fake_rows_never_replace_a_cache_or_an_index(read_csv):
    def cached():
        return read_csv("a.csv", index="kept/index").cache("kept/rows")

    Path("a.csv").write_text("age\n7\n")
    assert list(cached()) == [{"age": 7}]
    before = stored_files()
    with mock_data(3, schemas={"a.csv": CLICKS}):
        assert list(read("kept/rows")) == [{"age": 7}]
        assert list(cached()) == list(read("kept/rows")) == list(fake(CLICKS, 3))
        unbuilt, uncached = cached(), read_csv("a.csv").stack("x", ["age"])
    own = from_arrays({"label": [1, 2, 3]})
    with mock_data(as_dataset_fn=lambda *_, **__: own):
        given = load("mnist", "test")
    for dataset in (unbuilt, uncached.cache("kept/rows"), given.cache("kept/rows")):
        assert len(list(dataset)) == 3
    assert stored_files() == before and list(read("kept/rows")) == [{"age": 7}]


def test_an_inner_mock_reads_the_caches_of_an_outer_one_and_writes_its_own():
    def write(count):
        return len(list(from_arrays({"n": np.arange(count)}).cache("kept")))

    with mock_data():
        write(2)
        with mock_data():
            assert len(read("kept")) == 2
            assert write(3) == len(read("kept")) == 3
        assert len(read("kept")) == 2
    assert not Path("kept").exists()


def test_a_cache_of_code_that_met_a_mock_is_not_taken_for_real():
    def cached():
        return from_arrays({"n": [0]}).map(count_or_zero, "n").cache("kept")

    made_outside = cached()
    with mock_data(3):
        assert list(cached()) == list(made_outside) == [{"n": 3}]
    assert list(cached()) == [{"n": 0}]
    with mock_data(4):
        assert list(cached()) == [{"n": 4}]
