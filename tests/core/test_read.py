"""How `read` finds a plugin. The plugins here are real distributions on `sys.path`."""

import importlib
import io
import subprocess
import sys

import numpy as np
import pytest

from feedline.core import FormatError, PluginError, extend, from_arrays, read
from feedline.core.extend import find_source

READER = """
from feedline.core import from_arrays
def read(path, **options):
    return from_arrays({"by": [__name__], "path": [str(path)], "options": [repr(options)]})
def other(path):
    return read(path)
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    (site := tmp_path / "site").mkdir()
    monkeypatch.syspath_prepend(site)
    (work := tmp_path / "work").mkdir()
    monkeypatch.chdir(work)
    modules = []

    def install(package, *names, code=READER, entries=""):
        modules.append(module := package.replace("-", "_"))
        (site / f"{module}.py").write_text(code)
        (info := site / f"{module}-1.2.dist-info").mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.2\n")
        lines = "".join(f"{name} = {module}:read\n" for name in names)
        (info / "entry_points.txt").write_text(f"[feedline.sources]\n{lines}{entries}")
        importlib.invalidate_caches()

    yield install
    for module in modules:
        sys.modules.pop(module, None)


def touch(root, *names):
    for name in names:
        (root / "work" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "work" / name).touch()


@pytest.mark.parametrize(
    "path",
    [
        "a.toy",
        "A.Toy",
        "a.csv.TOY.Gz",
        "a.toy.zip",
        "a.csv/b.toy.zst",
        "parts/*.toy",
        "a.toy-00001-of-00016",
        "toy://host/a.csv",
        "TOY://host/table",
        "file:///a.toy",
        "s3://bucket/a.toy.bz2",
        "https://example.invalid/a.toy?name=b.csv#top",
        "zip://a.toy::archive.zip",
        "simplecache::s3://bucket/a.toy",
        ["a.toy", "b.toy.gz"],
    ],
)
def test_a_path_finds_its_plugin(install, path):
    install("toy-reader", "toy")
    assert read(path, size=3)[0] == {
        "by": "toy_reader",
        "path": str(path),
        "options": "{'size': 3}",
    }


def test_the_longest_suffix_wins(install):
    install("toy-reader", "toy", "zip")
    install("packed", "toy.gz")
    assert [find_source(name).name for name in ("a.toy.gz", "a.toy.zip", "a.x.zip")] == [
        "toy.gz",
        "toy",
        "zip",
    ]


def test_format_overrides_the_name(install):
    install("toy-reader", "toy")
    assert read("a.csv", format=".TOY")[0]["options"] == "{}"
    with pytest.raises(FormatError, match="format="):
        read(io.BytesIO())
    with pytest.raises(FormatError, match="no installed plugin handles 'tyo'"):
        read("a.toy", format="tyo")


def test_folders_and_patterns_go_by_their_files(install, tmp_path):
    install("toy-reader", "toy", "tox", entries="yot = toy_reader:other\n")
    touch(tmp_path, "flat/a.toy", "flat/b.TOX.gz", "flat/README", "flat/.x.npy", "flat/in/b.txt")
    touch(tmp_path, "deep/cat/1.toy", "deep/dog/2.toy", "mixed/a.toy", "mixed/b.yot", "none/a.md")
    for path in ("flat", "deep/", "deep/*/*", tmp_path / "work" / "deep"):
        assert read(path)[0]["path"] == str(path)
    with pytest.raises(FormatError, match="format='toy' or format='yot'"):
        read("mixed")
    with pytest.raises(FormatError, match="no file in this folder"):
        read("none")
    for path in ("absent", "absent/*"):
        with pytest.raises(FileNotFoundError):
            read(path)


def test_a_tfds_folder_is_known_by_its_description(install, tmp_path, monkeypatch):
    listed = [extend.Plugin(name, "p", "1", name) for name in ("arrow", "tfds")]
    monkeypatch.setattr("feedline.core._internal.readers.formats.installed_plugins", lambda: listed)
    touch(tmp_path, "m/1.0.0/dataset_info.json", "m/1.0.0/m-train.array_record-00000-of-00001")
    touch(tmp_path, "hf/dataset_info.json", "hf/data-00000-of-00001.arrow")
    assert [find_source(path).name for path in ("m", "m/1.0.0", "hf")] == [
        *["tfds"] * 2,
        "arrow",
    ]


def test_listing_imports_nothing():
    code = (
        "import sys; from feedline.core import extend; names = extend.installed_plugins();"
        "print([p.name for p in names if p.target.split(':')[0] in sys.modules], len(names))"
    )
    imported, count = subprocess.check_output([sys.executable, "-c", code], text=True).split(" ", 1)
    assert imported == "[]" and int(count) >= 3


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("import a_library_that_is_absent", "a_library_that_is_absent"),
        ("def read(:", "SyntaxError"),
        ("raise SystemExit(3)", "SystemExit"),
        ("", "AttributeError"),
        ("def read(path): return [1]", "returned a list"),
    ],
)
def test_a_broken_plugin_breaks_only_itself(install, code, message):
    install("toy-reader", "toy")
    install("bad-reader", "bad", code=code)
    with pytest.raises(PluginError, match=f"'bad' plugin of bad-reader 1.2.*{message}"):
        read("a.bad")
    assert read("a.toy")[0]["by"] == "toy_reader"


def test_malformed_entry_points_break_only_their_package(install):
    install("toy-reader", "toy")
    install("bad-reader", entries="a line without a target\n")
    with pytest.warns(UserWarning, match="bad-reader"):
        assert read("a.toy")[0]["by"] == "toy_reader"


def test_only_a_change_of_packages_has_the_plugins_found_again(install, tmp_path):
    install("toy-reader", "toy")
    sys.path.append(str(tmp_path / "work"))  # The fixture restores the path.
    found = find_source("a.toy")
    touch(tmp_path, "results.csv")
    assert find_source("a.toy") is found
    install("second-reader", "second")
    assert find_source("a.second").package == "second-reader"


def test_an_unpacked_egg_that_joins_the_path_is_found(install, tmp_path):
    install("toy-reader", "toy")
    find_source("a.toy")
    (info := tmp_path / "late-1.0.egg" / "EGG-INFO").mkdir(parents=True)
    (info / "PKG-INFO").write_text("Name: late\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[feedline.sources]\nlate = toy_reader:read\n")
    sys.path.append(str(info.parent))  # The fixture restores the path.
    assert find_source("a.late").package == "late"


def test_a_clash_names_both_packages(install):
    install("first-toy", "toy", "one")
    install("second-toy", "TOY")
    with pytest.raises(FormatError, match=r"first-toy and second-toy.*format='second-toy:toy'"):
        read("a.toy")
    assert read("a.toy", format="second_toy:toy")[0]["by"] == "second_toy"
    assert read("a.one")[0]["by"] == "first_toy"


def test_an_unknown_suffix_lists_what_is_known_and_what_would_add_it(install, monkeypatch):
    only_core = [
        plugin for plugin in extend.installed_plugins() if plugin.package == "feedline-core"
    ]
    monkeypatch.setattr(
        "feedline.core._internal.readers.formats.installed_plugins", lambda: only_core
    )
    with pytest.raises(FormatError, match=r"cache, npy, npz\. Install feedline-arrow"):
        read("a.Parquet.gz")
    with pytest.raises(FormatError, match=r"'\.xyz'.*cache, npy, npz.*feedline-csv would add csv"):
        read("a.xyz")
    with pytest.raises(FormatError) as caught:
        read("https://me:secret@example.invalid/a.xyz?token=secret")
    assert "secret" not in str(caught.value)


def test_the_advice_agrees_with_what_the_packages_register():
    for package in {*extend.PROVIDERS.values()} & {p.package for p in extend.installed_plugins()}:
        advised = {name for name, provider in extend.PROVIDERS.items() if provider == package}
        assert advised == {p.name for p in extend.installed_plugins() if p.package == package}


def test_an_override_is_asked_first(monkeypatch):
    class Echo:
        def read(self, reader, arguments, options):
            return from_arrays({"call": [f"{reader.__name__} {arguments[0]}"]})

    monkeypatch.setattr("feedline.core._internal.overrides._provider", Echo)
    assert read("absent.xyz")[0] == {"call": "read absent.xyz"}


def test_a_cache_is_read_without_its_source(tmp_path):
    folder = tmp_path / "kept.npy"
    from_arrays({"x": np.arange(5), "y": list("abcde")}).cache(folder).to_arrays()
    assert read(folder)[3] == {"x": 3, "y": "d"}
    assert read(folder, columns=["y"])[3] == {"y": "d"}
    next(folder.glob("data-*/0.npy")).write_bytes(b"")
    with pytest.raises(ValueError, match="damaged"):
        read(folder)
    with pytest.raises(FileNotFoundError):
        read(tmp_path, format="cache")
