import gc
import json
import resource
import tracemalloc

import numpy as np
import pytest
import scipy.sparse

from feedline.core import GeneratorDataset, PipelineError, Table, from_arrays, from_source
from feedline.core._internal.store import memory
from feedline.schema import Ragged, Schema, Tensor

COLUMNS = {
    "number": np.arange(5, dtype=np.int16),
    "matrix": np.arange(20.0).reshape(5, 2, 2),
    "text": ["", "é", "a\0", "x" * 100, "b"],
    "bytes": [b"", b"\0", b"\xff", b"a", b"b"],
    "day": np.arange(5).astype("datetime64[D]"),
    "ragged": [np.arange(n) for n in (1, 0, 3, 2, 2)],
    "images": [np.ones((n, 6 - n), np.uint8) for n in range(1, 6)],
    "words": [["a"], [], ["b", "c"], ["d"], ["e"]],
    "nested": {"../odd name": np.arange(5)},
    "sparse": scipy.sparse.csr_array(np.eye(5)),
}


def plain(column):
    if isinstance(column, dict):
        return {name: plain(part) for name, part in column.items()}
    values = column.to_scipy().toarray() if hasattr(column, "to_scipy") else column
    return values.tolist(), column.dtype


@pytest.mark.parametrize("where", ["memory", "spilled", "folder"])
def test_every_kind_of_column_comes_back(where, tmp_path, monkeypatch):
    if where == "spilled":
        monkeypatch.setattr(memory, "MEMORY_LIMIT", 10)
    ds = from_arrays(COLUMNS)
    for _ in range(2):
        cached = ds.filter(lambda row: True).cache(tmp_path if where == "folder" else None)
        assert plain(cached.shuffle().to_arrays()) == plain(ds.shuffle().to_arrays())
        assert cached.schema == ds.schema


def test_columns_are_plain_npy_files(tmp_path):
    list(from_arrays({"v": np.arange(4)}).cache(tmp_path))
    (file,) = tmp_path.glob("*/*.npy")
    assert np.load(file).tolist() == [0, 1, 2, 3]


def test_a_cache_of_known_length_is_not_copied_for_its_last_rows():
    lengths = np.repeat([200, 201], 5000)

    class Growing(Table):
        schema = Schema({"x": Tensor([None])})

        def __len__(self):
            return len(lengths)

        def rows_per_gather(self, columns):
            return 100

        def gather(self, indices, columns):
            offsets = np.cumsum([0, *lengths[indices]])
            return {"x": Ragged(np.zeros(offsets[-1], np.float32), offsets)}

    tracemalloc.start()
    list(from_source(Growing()).cache().take(1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * 4 * lengths.sum()


def test_a_cache_refuses_to_freeze_or_never_end():
    ds = from_arrays({"v": [1]})
    for before in (ds.shuffle(), ds.random_map(lambda row, rng: row), ds.repeat()):
        with pytest.raises(PipelineError, match=r"freeze|never end"):
            before.cache()


def test_types_that_widen_on_the_way_are_kept_exactly(monkeypatch):
    monkeypatch.setattr(memory, "MEMORY_LIMIT", 10)
    values = [*range(5000), 0.5]
    ds = GeneratorDataset(lambda: ({"v": v} for v in values)).cache()
    assert ds.to_arrays()["v"].tolist() == values


PROGRAM = """
    import helper
    FACTOR = {factor}
    def scale(v, offset={offset}):
        print("ran", flush=True)
        return v * FACTOR + offset + helper.extra() + int(open("setting.txt").read()) + {literal}
    ds = from_arrays({{"v": np.arange(100) + {data}}}).map(scale, "v").cache("cache")
    print(ds.to_arrays()["v"][1])
"""


def test_a_stored_cache_is_reused_until_code_or_data_change(script, tmp_path):
    values = dict.fromkeys(["factor", "offset", "literal", "data", "helper", "file"], 1)

    def write(name, text):
        if not (path := tmp_path / name).exists() or path.read_text() != text:
            path.write_text(text)

    def run():
        write("helper.py", f"def extra():\n    return {values['helper']}\n")
        write("setting.txt", str(values["file"]))
        *calls, result = script(PROGRAM.format(**values)).communicate()[0].split()
        others = sum(values[name] for name in ("offset", "literal", "helper", "file"))
        assert int(result) == (1 + values["data"]) * values["factor"] + others
        return len(calls)

    # A build makes its rows and then the sample. A later run makes only the sample.
    assert (run(), run()) == (100 + 16, 16)
    for name in values:
        values[name] = 10
        assert run() == 100 + 16
    assert len(list(tmp_path.glob("cache/data-*"))) == 1


WRITER = """
    from feedline.core._internal.stages.caching import building
    building.PART_SECONDS = building._SLOW_SECONDS = 1e9  # A busy machine would divide the build.
    def rows():
        for i in range(3000):
            if i == 1000:
                print("writing", flush=True)
            if i == 2500 and os.getenv("HANG"):
                print("half way", flush=True)
                time.sleep(100)
            yield {"v": np.full(3000, i)}
    print(GeneratorDataset(rows).cache("cache").to_arrays()["v"][:, 0].tolist() == [*range(3000)])
"""


def test_a_killed_writer_leaves_no_cache_and_ranks_build_it_once(script, tmp_path, monkeypatch):
    monkeypatch.setenv("HANG", "1")
    killed = script(WRITER)
    assert [killed.stdout.readline() for _ in range(2)] == ["writing\n", "half way\n"]
    killed.kill()
    assert list(tmp_path.glob("cache/*/*.npy")) and not (tmp_path / "cache/manifest.json").exists()
    monkeypatch.delenv("HANG")
    ranks = [script(WRITER) for _ in range(3)]
    lines = [line for rank in ranks for line in rank.communicate()[0].split()]
    assert sorted(lines) == ["True", "True", "True", "writing"]
    assert len(list(tmp_path.glob("cache/data-*"))) == 1


def test_a_full_disk_raises_and_leaves_nothing(script, tmp_path):
    limit = (1 << 20, 1 << 20)
    full = script(WRITER, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit))
    assert "OSError" in full.communicate()[1]
    assert [path.name for path in (tmp_path / "cache").iterdir()] in ([], ["lock"])


@pytest.mark.parametrize("pattern", ["*/*.npy", "manifest.json"])
def test_a_cut_file_is_rebuilt(tmp_path, pattern):
    def read():
        return from_arrays({"v": np.arange(500)}).cache(tmp_path).to_arrays()["v"].tolist()

    read()
    (file,) = tmp_path.glob(pattern)
    file.write_bytes(file.read_bytes()[:-16])
    assert read() == list(range(500))


def test_another_programs_folder_is_left_alone(tmp_path):
    (tmp_path / "manifest.json").write_text(json.dumps({"name": "an app"}))
    with pytest.raises(ValueError, match="folder of its own"):
        list(from_arrays({"v": [1]}).cache(tmp_path))
    assert json.loads((tmp_path / "manifest.json").read_text()) == {"name": "an app"}


@pytest.mark.parametrize("statement", ["from pkg import inner as m", "import pkg.outer as m"])
def test_a_cache_follows_what_a_function_imports(script, tmp_path, statement):
    (package := tmp_path / "pkg").mkdir()
    (package / "__init__.py").touch()
    (package / "outer.py").write_text("from .inner import VALUE")
    for value in (1, 22):
        (package / "inner.py").write_text(f"VALUE = {value}")
        program = script(f"""
            def f(v):
                {statement}
                return m.VALUE
            print(from_arrays({{"v": [0]}}).map(f, "v").cache("c")[0]["v"])
        """)
        assert program.communicate() == (f"{value}\n", "")


def test_looking_at_imports_runs_no_module(script, tmp_path):
    (package := tmp_path / "pkg" / "unused").mkdir(parents=True)
    (package / "__init__.py").write_text("raise NameError('it was run')")
    (package / "part.py").touch()
    program = script("""
        def f(v):
            if v < 0:
                import pkg.unused.part
            return v
        print(from_arrays({"v": [7]}).map(f, "v").cache("c")[0]["v"])
    """)
    assert program.communicate() == ("7\n", "")


@pytest.mark.parametrize("path", ["notes.txt", "notes.txt/rows"])
def test_a_file_cannot_be_the_folder(tmp_path, path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(NotADirectoryError, match=r"notes\.txt is a file.*folder"):
        len(list(from_arrays({"v": [1]}).cache(tmp_path / path)))


def test_rows_that_cannot_be_made_again_are_not_replaced(tmp_path):
    from feedline.core import read
    from feedline.core._internal.readers.cache import write_cache

    rows = from_arrays({"v": [1, 2]})
    write_cache(rows, tmp_path / "converted")
    with pytest.raises(FileExistsError, match="a folder of its own"):
        list(from_arrays({"v": [3]}).cache(tmp_path / "converted"))
    list(rows.cache(tmp_path / "cached"))
    with pytest.raises(FileExistsError, match="reads from"):
        list(read(tmp_path / "cached").map(np.negative, "v").cache(tmp_path / "cached"))
    assert list(read(tmp_path / "converted")) == list(read(tmp_path / "cached")) == list(rows)


def test_a_cache_in_memory_is_freed_with_its_dataset():
    gc.disable()
    tracemalloc.start()
    try:
        assert sum(1 for _ in from_arrays({"x": np.ones((4096, 128))}).cache().batch(512)) == 8
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert held < 4096 * 128 * 8 < peak
