"""A cache that is built in parts has the files of one that is built in one pass."""

import json
import random
import shutil
import sqlite3
import sys
import threading
import types
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from feedline.core import GeneratorDataset, UserCodeError, from_arrays, from_source
from feedline.core._internal.stages.caching import building, part_work
from feedline.core._internal.store import parts
from feedline.core._internal.store.recipe import Recipe
from feedline.core._internal.store.snapshot import Snapshot
from feedline.schema import DataError

ROWS = 900
CALLS = []


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    """The first part ends as soon as it can, and the others have 50 rows."""
    monkeypatch.setattr(building, "PART_SECONDS", 0)
    monkeypatch.setattr(building, "_SLOW_SECONDS", 0)
    monkeypatch.setattr(building, "_QUICK_BYTES_PER_SECOND", np.inf)
    monkeypatch.setattr(part_work.PartWork, "_size", lambda self, start: 50)
    CALLS.clear()


def noted(v):
    CALLS.append(int(v))
    return v


@pytest.fixture
def breaks_off(monkeypatch):
    """Runs a build that is interrupted in the part that holds a position."""

    def run(ds, position=600):
        make = part_work.PartWork._make

        def interrupted(self, part, is_shared):
            if part.stop > position:
                raise KeyboardInterrupt
            make(self, part, is_shared)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(part_work.PartWork, "_make", interrupted)
            ds.to_arrays()
        CALLS.clear()

    return run


class Numbers:
    schema = {"v": np.int64}  # noqa: RUF012

    def __len__(self):
        return ROWS

    def gather(self, indices, columns):
        return {"v": indices}

    def rows_per_gather(self, columns):
        return 32


class Chunks:
    schema = {"v": np.int64}  # noqa: RUF012
    chunk_lengths = (70, 0, 30, *[100] * 8)

    def read_chunk(self, index, columns):
        start = sum(self.chunk_lengths[:index])
        return {"v": np.arange(start, start + self.chunk_lengths[index])}


def generated():
    yield from ({"v": v} for v in range(ROWS))


SOURCES = {
    "table": lambda: from_source(Numbers()),
    "chunks": lambda: from_source(Chunks()),
    "generator": lambda: GeneratorDataset(generated),
    "joined": lambda: from_source(Numbers()).filter(lambda v: v != 5, "v").take(ROWS - 9),
}
STAGES = {
    "map": lambda ds: ds.map(lambda v: np.arange(v % 4), "v"),
    "filter": lambda ds: ds.filter(lambda v: v % 3 and not 300 < v < 500 and v < 810, "v"),
    "three kinds": lambda ds: (
        ds.filter(lambda v: v % 7, "v")
        .flat_map(lambda row: [{"v": row["v"], "n": str(n)} for n in range(row["v"] % 3)])
        .filter(lambda v: v % 5, "v")
    ),
    "types that widen": lambda ds: ds.map(
        lambda row: {
            "number": row["v"] if row["v"] < 700 else 0.5,
            "list": [] if row["v"] < 400 else ["a"] * (row["v"] % 2),
            "shape": np.ones((2, 2) if row["v"] < 800 else (2, 3)),
        }
    ),
    "batches": lambda ds: ds.batch(2).map(lambda batch: {"v": batch["v"] + 1}),
}


def contents(folder):
    manifest = json.loads((folder / "manifest.json").read_text())
    (part,) = manifest["parts"]
    files = {path.name: path.read_bytes() for path in (folder / part.pop("folder")).iterdir()}
    assert not list(folder.glob("build-*"))
    return files, part, manifest["schema"], manifest["form"], manifest["notes"]["rows"]


def in_one_pass(ds, folder, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(building, "can_divide", lambda root: False)
        next(iter(ds.cache(folder)))
    return contents(folder)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("stages", STAGES)
def test_a_build_goes_on_where_it_stopped(tmp_path, monkeypatch, breaks_off, source, stages):
    def make():
        return STAGES[stages](SOURCES[source]().map(noted, "v"))

    breaks_off(make().cache(tmp_path / "parts"), 300 if stages == "batches" else 600)
    next(iter(make().cache(tmp_path / "parts")))
    assert len(set(CALLS) & set(range(100, 450))) < 175  # Only samples are made again.
    assert contents(tmp_path / "parts") == in_one_pass(make(), tmp_path / "whole", monkeypatch)
    CALLS.clear()
    next(iter(make().cache(tmp_path / "parts")))
    assert len(set(CALLS)) < ROWS / 2


@pytest.mark.parametrize("source", SOURCES)
def test_those_who_open_it_together_make_each_row_once(tmp_path, monkeypatch, source):
    def make():
        return STAGES["filter"](SOURCES[source]().map(noted, "v"))

    threads = [
        threading.Thread(target=len, args=[make().cache(tmp_path / "parts", key="1")])
        for _ in range(3)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert set(Counter(CALLS).values()) == {1}
    assert contents(tmp_path / "parts") == in_one_pass(make(), tmp_path / "whole", monkeypatch)


@pytest.mark.parametrize("change", ["code", "key", "data", "file"])
def test_parts_of_another_recipe_are_not_used(tmp_path, breaks_off, change):
    setting = tmp_path / "setting.txt"

    def make(version):
        numbers = {name: version if name == change else 0 for name in ("code", "data", "file")}
        setting.write_text(str(numbers["file"]))
        extra = version if change == "key" else numbers["code"]
        rows = from_arrays({"v": np.arange(ROWS) + numbers["data"]})
        added = rows.map(lambda v: v + extra + int(setting.read_text()), "v")
        return added.cache(tmp_path / "cache", key=str(version) if change == "key" else None)

    breaks_off(make(0))
    assert make(10).to_arrays()["v"].tolist() == list(range(10, ROWS + 10))
    assert not list(tmp_path.glob("cache/build-*"))


@pytest.mark.parametrize("rows", [range(1, ROWS), range(200)], ids=["others", "fewer"])
def test_a_generator_that_now_gives_other_rows_starts_over(tmp_path, breaks_off, rows):
    def make(values):
        source = GeneratorDataset(lambda: ({"v": v} for v in values))
        return source.map(noted, "v").cache(tmp_path, key="the same")

    breaks_off(make(range(ROWS)))
    assert make(rows).to_arrays()["v"].tolist() == list(rows)


def test_a_generator_is_not_started_again_while_it_is_open(tmp_path):
    class Rewinding:
        def __iter__(self):
            self.place = 0
            while self.place < ROWS:
                self.place += 1
                yield {"v": self.place}

    cached = GeneratorDataset(Rewinding()).map(noted, "v").cache(tmp_path)
    assert cached.to_arrays()["v"].tolist() == list(range(1, ROWS + 1))


def deduplicating():
    seen = set()
    return lambda ds: ds.filter(lambda v: v % 400 not in seen and not seen.add(v % 400), "v")


def drawing():
    random.seed(1)
    return lambda ds: ds.map(lambda v: random.random(), "v")


def counting_in_a_library():
    library = sys.modules["counting_library"]
    counter = library.Counter()
    return lambda ds: ds.map(lambda v: counter.take(), "v")


def remembering_in_a_database():
    database = sqlite3.connect(":memory:")
    database.execute("create table seen (v primary key)")
    query = "insert or ignore into seen values (?)"
    return lambda ds: ds.filter(lambda v: database.execute(query, [int(v % 400)]).rowcount, "v")


@pytest.fixture
def library(monkeypatch):
    module = types.ModuleType("counting_library")
    module.__file__ = np.__file__
    code = "class Counter:\n n = 0\n def take(self):\n  self.n += 1\n  return self.n"
    exec(compile(code, np.__file__, "exec"), vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)


@pytest.mark.parametrize(
    "stage", [deduplicating, drawing, counting_in_a_library, remembering_in_a_database]
)
def test_code_with_state_runs_in_one_pass(tmp_path, monkeypatch, library, stage):
    monkeypatch.delattr(building.Build, "_divide")
    cached = stage()(from_source(Numbers())).cache(tmp_path, key="1").to_arrays()
    assert cached["v"].tolist() == stage()(from_source(Numbers())).to_arrays()["v"].tolist()


@pytest.mark.parametrize("pattern", ["*/0.npy", "manifest.json"])
def test_a_damaged_part_is_made_again(tmp_path, breaks_off, pattern):
    def make():
        return from_source(Chunks()).map(noted, "v").cache(tmp_path, key="1")

    breaks_off(make())
    part = next(
        p for p in tmp_path.glob("build-*/*-*") if p.name[:2] in ("30", "31", "32", "33", "34")
    )
    (file,) = part.glob(pattern)
    file.write_bytes(file.read_bytes()[:-4] + b"oops")
    assert make().to_arrays()["v"].tolist() == list(range(ROWS))
    assert len(CALLS) < ROWS / 2


def test_errors_and_skipped_rows_are_those_of_one_pass(tmp_path):
    rows = from_source(Numbers())
    with pytest.raises(UserCodeError, match="row 700"):
        rows.map(lambda v: 1 // int(v - 700), "v").cache(tmp_path).to_arrays()
    with pytest.raises(DataError, match=r"input row \d+, after \d+ rows: column .v.: some rows"):
        rows.map(lambda v: v if v < 715 else "a", "v").cache(tmp_path).to_arrays()
    skipping = rows.map(lambda v: 1 // int(v % 100), "v", on_error="skip")
    assert len(skipping.cache(tmp_path)) == ROWS - 9
    assert skipping.skipped.count == 9


@pytest.mark.parametrize(("version", "made"), [(1, ROWS - 110), (2, ROWS)])
def test_a_stored_build_of_version_1_goes_on(tmp_path, monkeypatch, version, made):
    shutil.copytree(Path(__file__).parents[1] / "formats/fixtures/unfinished_v1", tmp_path / "c")
    monkeypatch.setattr(Recipe, "is_current", lambda self, notes: True)
    monkeypatch.setattr(parts, "VERSION", version)
    kept = from_source(Chunks()).map(noted, "v").filter(lambda v: v % 3, "v")
    cached = kept.cache(tmp_path / "c", key="1").to_arrays()["v"].tolist()
    assert (cached, len(CALLS)) == ([v for v in range(ROWS) if v % 3], made)


PROGRAM = """
    def slow(v):
        print(v, flush=True)
        time.sleep(100 if v >= 600 and len(sys.argv) > 1 else 0.001)
        return v * v
    ds = from_arrays({"v": np.arange(1500)}).map(slow, "v").cache("cache", key="1")
    print(ds.to_arrays()["v"].tolist() == [v * v for v in range(1500)])
"""


def test_processes_share_the_work_and_take_over_from_one_that_dies(script):
    doomed = script(PROGRAM, "hangs")
    next(line for line in doomed.stdout if int(line) >= 600)
    helper = script(PROGRAM)
    first = [int(helper.stdout.readline())]
    assert first[0] > 600  # The other still holds the part before.
    doomed.kill()
    *rows, verdict = helper.stdout.read().split()
    assert verdict == "True"
    rows = first + list(map(int, rows))
    assert sorted(rows) == list(range(min(rows), 1500))
    assert 100 < min(rows) <= 600


def test_counted_chunks_of_other_processes_are_not_read(tmp_path, monkeypatch, breaks_off):
    class Noting(Chunks):
        def read_chunk(self, index, columns):
            CALLS.append(index)
            return super().read_chunk(index, columns)

    def make():
        return from_source(Noting()).map(np.negative, "v").cache(tmp_path, key="1")

    breaks_off(make(), 800)
    monkeypatch.setattr(part_work.PartWork, "_resume_point_before", lambda self, start: None)
    assert make().to_arrays()["v"].tolist() == [-v for v in range(ROWS)]
    assert CALLS and not set(CALLS) & set(range(1, 9))


def test_the_words_of_a_vocabulary_do_not_name_files(tmp_path, monkeypatch):
    class Tokenizer:
        def __init__(self, words):
            self.words = {word: n for n, word in enumerate([*map(str, range(300)), *words])}
            self.merges = [(word, word) for word in self.words]

        def get_vocab(self):
            return self.words

    def build(last):
        tokenizer = Tokenizer(["log", "data", last])
        rows = GeneratorDataset(lambda: ({"v": tokenizer.words[str(n)]} for n in range(9)))
        assert len(rows.cache("tokens")) == 9
        return sorted(Path("tokens").glob("data-*"))

    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    first = build("a")
    for name in ("log", "data/notes"):
        Path(name).write_text("Something has happened.")
    assert build("a") == first != build("b")


def test_large_containers_have_the_digest_that_they_have_item_by_item(monkeypatch):
    words = [f"é'{n}\ud800" for n in range(300)]
    values = [dict.fromkeys(words, 1.5), [(w, (None, ())) for w in words], [1, "a", b"b"] * 100]
    quick, plain = Snapshot(), Snapshot()
    monkeypatch.setattr(plain, "_spelled", lambda values: None)
    assert (quick.digest_of(values), quick.texts) == (plain.digest_of(values), plain.texts)
