"""One set of rules for finding files, on a disk and behind each kind of URL."""

import os
import shutil
from pathlib import Path

import pytest

from feedline.core.files import find_files, list_files
from feedline.schema import DataError

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def touch(*names):
    for name in names:
        Path("t", name).parent.mkdir(parents=True, exist_ok=True)
        Path("t", name).write_text(name)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["disk", "file", "memory", "cached", "zip", "host"])
def found(request, tmp_path):
    """Lists a path below `t`, through one kind of URL. Each file holds its own name."""
    kind = request.param
    fsspec = None if kind in ("disk", "file") else pytest.importorskip("fsspec")
    bucket = f"/{tmp_path.name}"

    def url(path):
        if fsspec is None:
            return path if kind == "disk" else f"file://{tmp_path}/{path}"
        if kind == "zip":
            return f"zip://{path}::{shutil.make_archive(os.urandom(4).hex(), 'zip', '.', 't')}"
        for file in filter(Path.is_file, Path("t").rglob("*")):
            fsspec.filesystem("memory").pipe_file(f"{bucket}/{file}", file.read_bytes())

        class WithHost(fsspec.get_filesystem_class("memory")):
            protocol = "withhost"

            @classmethod
            def _strip_protocol(cls, path):
                return "/" + path.removeprefix("withhost://node:80").strip("/")

        fsspec.register_implementation("withhost", WithHost, clobber=True)
        start = {"memory": "memory:/", "cached": "simplecache::memory:/"}
        return f"{start.get(kind, 'withhost://node:80')}{bucket}/{path}"

    def find(path="", suffixes=(".csv",), split=None):
        listing = list_files(url(f"t/{path}"), suffixes, split=split)
        return [b"".join(listing.input(f, "none").pieces(99)).decode() for f in listing.files]

    yield find
    if fsspec is not None and fsspec.filesystem("memory").exists(bucket):
        fsspec.filesystem("memory").rm(bucket, recursive=True)


def test_files_come_in_order_of_their_paths(found):
    names = ["a-b/1.csv", "a/10.CSV.gz", "a/2.csv", "a/deep/0.csv", "b/x.csv-00000-of-00001"]
    touch(*names, "a/notes.txt", "README")
    assert found() == names
    assert found("**/*.csv") == ["a-b/1.csv", "a/2.csv", "a/deep/0.csv"]
    assert found("a*/[12].csv") == ["a-b/1.csv", "a/2.csv"]
    assert found("a/notes.txt") == ["a/notes.txt"]


@pytest.mark.parametrize("path", ["", "**", "**/*", "*/*", "**/*.csv"])
def test_leftovers_are_no_data(found, path):
    touch("d=1/a.csv", "d=1/.a.csv", "d=1/~$a.csv", "d=1/_SUCCESS", "d=1/_temporary/0/a.csv")
    touch("_temporary/a.csv", ".ipynb_checkpoints/a.csv", "__MACOSX/a.csv", "d=1/README")
    touch("cache/manifest.json", "cache/data-0123456789abcdef/a.csv")
    assert found(path) == ["d=1/a.csv"]


def test_a_leftover_is_read_where_it_is_spelled_out(found):
    touch("data-00000-of-00001.arrow", "cache-1f.arrow", "state.json", "_temporary/b.arrow")
    assert found("", [".arrow"]) == found("*.arrow") == ["data-00000-of-00001.arrow"]
    assert found("cache-*.arrow") == ["cache-1f.arrow"]
    assert found("_temporary", [".arrow"]) == found("_temporary/*") == ["_temporary/b.arrow"]


def test_a_folder_with_only_leftovers_has_no_data(found):
    touch("_temporary/0/a.csv")
    for path in ("", "**/*.csv", "absent.csv"):
        with pytest.raises(FileNotFoundError):
            found(path)


@pytest.mark.parametrize(
    ("sign", "kind"),
    [
        ("_delta_log/0.json", "Delta"),
        (".hoodie/a", "Hudi"),
        ("metadata/1.metadata.json", "Iceberg"),
    ],
)
def test_versioned_tables_are_refused_from_above_and_within(found, sign, kind):
    touch(f"table/{sign}", "table/data/d=1/a.csv")
    for path in ("", "table", "table/data", "table/data/d=1", "**/*.csv", "table/data/d=*/a.csv"):
        with pytest.raises(DataError, match=f"{kind} table"):
            found(path)
    assert found("table/data/d=1/a.csv") == ["table/data/d=1/a.csv"]


def test_parts_need_no_suffix(found):
    touch("hive/000000_0", "hive/part-00001.csv", "hive/part-r-00002.gz", "hive/LICENSE")
    touch("channel/first", "channel/second", "channel/README", "channel/a.txt")
    assert found("hive") == ["hive/000000_0", "hive/part-00001.csv", "hive/part-r-00002.gz"]
    assert found("channel") == ["channel/first", "channel/second"]


@pytest.mark.parametrize(
    "other",
    ["old/b.csv", "_old/b.csv", "a/b.json", "second", "b.json", "b.zip", "a.csv.1", "b.csv.snappy"],
)
def test_what_may_be_data_is_refused_with_a_pattern_that_leaves_it_out(found, other):
    touch("a.csv", other)
    with pytest.raises(DataError, match=rf"{other} .*t/\*.csv'"):
        found("", [".csv", ".json"])
    assert found("*.csv", [".csv", ".json"]) == ["a.csv"]


def test_no_pattern_is_offered_that_would_lose_files(found):
    touch("a.csv", "more/b.csv.gz")
    with pytest.raises(DataError, match="read all as a list of files"):
        found()


def test_data_is_found_in_the_last_of_many_subfolders(found):
    touch("a.csv", *(f"{number:02}/notes.txt" for number in range(70)))
    assert found() == ["a.csv"]
    touch("69/deep/b.csv")
    for path in ("", "*"):
        with pytest.raises(DataError, match=r"69/deep/b\.csv"):
            found(path)
    assert found("**/*.csv") == ["69/deep/b.csv", "a.csv"]


def test_a_folder_that_begins_with_an_underscore_is_refused_beside_others(found):
    touch("_old/a.csv")
    assert found() == ["_old/a.csv"]
    touch("new/a.csv")
    with pytest.raises(DataError, match=r"_old/a\.csv .* begins with '_'"):
        found()
    assert found("**/*.csv") == ["_old/a.csv", "new/a.csv"]


def test_markers_and_scratch_folders_are_no_data(found):
    touch("_k=1/a.csv", "_SCRATCH0.52/_k=1/a.csv", "_logs/history/job", "train-manifest")
    Path("t/READY").touch()
    assert found() == ["_k=1/a.csv"]


@pytest.mark.parametrize("path", ["", "*"])
@pytest.mark.parametrize("rows", ['{"a": 1}\n{"a": 2}\n', '[{"a": 1}]'])
def test_json_is_a_description_only_if_it_is_one_object(found, path, rows):
    touch("city.json")
    for name in ("state.json", "config.json", "dataset_info.json"):
        Path("t", name).write_text('{\n  "a": [1]\n}\n')
    assert found(path, [".jsonl", ".json"]) == ["city.json"]
    Path("t/state.json").write_text(rows)
    with pytest.raises(DataError, match=r"state\.json may hold rows"):
        found(path, [".jsonl", ".json"])


def test_a_split_is_not_refused_for_the_files_of_others(found):
    touch("train.csv", "test.json", "titanic.zip")
    assert found("", [".csv", ".json"], "train") == ["train.csv"]
    assert found("", [".csv", ".json"], "test") == ["test.json"]


@pytest.mark.parametrize("other", ["backup/y=1/m=2/a.csv", "y=1/a.csv", "y=1/copy/a.csv"])
def test_what_lies_beside_partitions_is_refused_at_any_depth(found, other):
    touch("y=1/m=2/a.csv", other)
    with pytest.raises(DataError, match=f"{other} lies beside partitions"):
        found()


def test_a_file_beside_partitions_is_refused_with_a_pattern_that_reads_all(found):
    touch("early.csv", "y=1/m=2/a.csv")
    with pytest.raises(DataError, match=r"early.csv lies beside partitions.*t/\*\*/\*.csv'"):
        found()
    assert found("**/*.csv") == found("*") == ["early.csv", "y=1/m=2/a.csv"]


def test_a_pattern_may_match_folders(found):
    touch("d=01/h=1/a.csv", "d=02/a.csv", "d=02/_SUCCESS", "d=11/a.csv", "run-1/a.csv")
    assert found("d=0*") == found("d=0?/") == ["d=01/h=1/a.csv", "d=02/a.csv"]
    assert found("run-*") == ["run-1/a.csv"]


def test_brackets_in_a_folder_that_exists_are_no_pattern(found):
    touch("run[1]/a.csv", "run1/a.csv")
    assert found("run[1]") == found("run[1]/*.csv") == ["run[1]/a.csv"]


@pytest.mark.parametrize(
    "names",
    [
        ("a.csv", "a.csv.gz"),
        ("a.csv.bz2", "a.csv.gz"),
        ("a-00000-of-00001.csv", "a-00000-of-00002.csv"),
        (f"a-00000-of-00001-{'a' * 16}.csv", f"a-00000-of-00001-{'b' * 16}.csv"),
    ],
)
def test_no_file_is_read_in_two_forms(found, names):
    touch(*names)
    for path in ("", "a*"):
        with pytest.raises(DataError, match="twice"):
            found(path)


@pytest.mark.parametrize(
    ("train", "validation"),
    [
        (["train.csv", "train_2.csv"], ["dev.csv"]),
        (["Training/a.csv", "Training/test_1.csv"], ["val/a.csv"]),
        (["data/train-00000-of-00001.csv"], ["data/validation-00000-of-00001.csv"]),
        (["eval_suite/x.train.csv"], ["eval_suite/x.valid.csv"]),
    ],
)
def test_splits_are_chosen_and_never_mixed(found, train, validation):
    touch(*train, *validation)
    with pytest.raises(DataError, match=r"has the splits.*split='train'"):
        found()
    assert (found(split="train"), found(split="validation")) == (train, validation)
    assert len(found("**/*.csv")) == len(train + validation)
    with pytest.raises(DataError, match=r"no split 'holdout'.*'train'"):
        found(split="holdout")


def test_splits_of_other_names(found):
    touch("dict/dataset_dict.json", "dict/early/a.csv", "dict/late/a.csv")
    touch("hub/train-00000-of-00001.csv", "hub/extra-00000-of-00001.csv")
    for path in ("dict", "hub"):
        with pytest.raises(DataError, match="has the splits"):
            found(path)
    assert found("dict", split="late") == ["dict/late/a.csv"]
    assert found("hub", split="extra") == ["hub/extra-00000-of-00001.csv"]


def test_partitions_and_longer_words_are_no_splits(found):
    touch("a/s=test/a.csv", "a/s=train/a.csv", "b/latest.csv", "b/values.csv", "b/train.csv")
    assert (len(found("a")), len(found("b"))) == (2, 3)
    assert found("a", split="test") == ["a/s=test/a.csv"]


@pytest.mark.parametrize(
    ("link", "path"),
    [("d=1/b.csv", "t"), ("d=1/b.csv", "t/*/*.csv"), ("d=2", "t"), ("d=2", "t/*/a.csv")],
)
def test_a_dangling_link_is_refused(link, path):
    touch("d=1/a.csv")
    Path("t", link).symlink_to("not-fetched")
    with pytest.raises(FileNotFoundError, match=f"leads nowhere.*{link}"):
        find_files(path, [".csv"])


def test_links_are_followed_once():
    touch("in/a/1.csv", "blob")
    for link, target in {"a/2.csv": "../../blob", "a/3.csv": "../../blob", "a/up": ".."}.items():
        Path("t/in", link).symlink_to(target)
    Path("t/in/notes.txt").symlink_to("nowhere")
    assert len(find_files("t/in", [".csv"])) == 3
    Path("t/in/latest").symlink_to("a")
    with pytest.raises(DataError, match="one file, through a link"):
        find_files("t/in", [".csv"])


def test_a_list_is_read_as_given():
    touch("test.csv", "train.csv", "train.csv.gz")
    names = ["t/train.csv.gz", "t/train.csv", "t/test.csv", "t/test.csv"]
    assert [source.name for source in find_files(names, [".csv"])] == names


def test_the_number_of_files_is_limited(monkeypatch):
    monkeypatch.setattr("feedline.core.files._find.MOST_FILES", 2)
    touch("a.csv", "b.csv")
    with pytest.raises(DataError, match="at most 2 files"):
        find_files(["t", "t/a.csv"], [".csv"])
