"""JSON Lines as tables, with `Json` for what has no fixed form."""

import gzip
import json
import pickle
import random
import tracemalloc

import numpy as np
import pytest

from feedline.arrow import _json_sources, _lines
from feedline.core import read
from feedline.core.extend import RowIndex, source_of
from feedline.schema import DataError, Hashed, Json, Schema, Sequence, Tensor, Text

pytest.importorskip("pyarrow")

from feedline.arrow import _json_input, _json_sample, _sections

CHATS = [
    {"id": 0, "messages": [{"role": "user", "content": "é\n"}, {"content": None, "role": "bot"}]},
    {"id": 1, "messages": [{"tool": {"name": "add", "arguments": {"a": 2**70, "b": 1.0}}}]},
    {"id": 2, "messages": []},
    {"id": 3, "messages": None},
    {"id": 4, "messages": [{"tool": {"name": "find", "arguments": {"at": "2024-01-02"}}}]},
]


@pytest.fixture(params=[16, 1 << 20], ids=["tiny sections", "one section"], autouse=True)
def _section_size(request, monkeypatch):
    monkeypatch.setattr(_sections, "SECTION_BYTES", request.param)


@pytest.fixture
def put(tmp_path):
    def write(rows, name="a.jsonl"):
        text = "".join(f"{r if isinstance(r, str) else json.dumps(r)}\n" for r in rows).encode()
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(gzip.compress(text) if name.endswith(".gz") else text)
        return tmp_path / name

    return write


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz"])
def test_a_chat_reaches_map_and_batches_as_it_is(put, name):
    ds = read(put(CHATS, name))
    assert ds.schema["messages"] == Json()
    seen = ds.map(lambda row: {"text": repr(row["messages"])}).to_arrays()["text"].tolist()
    assert seen == [repr(row["messages"]) for row in CHATS]
    for batch in ds.shuffle(seed=1).batch(2):
        assert repr(batch["messages"].tolist()) == repr([CHATS[i]["messages"] for i in batch["id"]])


@pytest.mark.parametrize(
    ("values", "feature"),
    [
        ([{"a": 1}, {"b": 1}], Json()),
        ([{"a": 1}, {"a": 1, "b": 1}], Json()),
        ([{"a": 1, "b": 1}, {"a": 1}], Json()),
        ([{"a": {"b": 1}}, {"a": {"c": "x"}}], Json()),
        ([{"a": []}, {"a": [{"b": 1}]}], Json()),
        ([1, "text", [{"type": "image"}]], Json()),
        ([{}, {}], Json()),
        ([{"a": 1, "b": "x"}, {"b": "y", "a": 2}], Schema({"a": int, "b": str})),
        ([{"a": 1}, None], Schema({"a": float})),
        ([[[1], []], None, [[2, 3]]], Sequence(Tensor((None,), int))),
    ],
)
def test_what_is_json_by_default(put, values, feature):
    ds = read(put([{"v": value} for value in values]))
    assert ds.schema["v"] == feature
    if feature == Json():
        assert repr([row["v"] for row in ds]) == repr(values)


def test_declaring_a_sequence_gives_columns_and_declaring_json_gives_values(put):
    path = put([{"v": [{"a": 1}, {"a": 2, "b": "x"}], "w": [1, 2]}, {"v": [], "w": "x"}, {}])
    types = {"v": Sequence({"a": int, "b": str}), "w": Json()}
    found = read(path, types=types, defaults={"w": {"gap": True}}).to_arrays()
    assert found["v"]["a"].tolist() == [[1, 2], [], []]
    assert found["v"]["b"].tolist() == [["", "x"], [], []]
    assert found["w"].tolist() == [[1, 2], "x", {"gap": True}]
    inner = read(path, types={"v": Sequence({"a": Json()})}, columns=["v"])
    assert inner[0]["v"]["a"].tolist() == [1, 2]


def random_rows(count):
    rng = random.Random(count)
    rows = [
        {"n": n, "x": rng.gauss(), "y": rng.choice([None, n]), "t": 'é"' * (n % 40), "ids": [n] * 2}
        for n in range(count)
    ]
    return [dict(rng.sample(list(row.items()), len(row))) for row in rows]


@pytest.mark.parametrize("suffix", [".jsonl", ".jsonl.gz"])
@pytest.mark.parametrize("limits", [False, True], ids=["at once", "in parts"])
def test_any_rows_of_several_files(put, tmp_path, monkeypatch, suffix, limits):
    if limits:
        monkeypatch.setattr(_lines, "MOST_VALUES", 12)
        monkeypatch.setattr(_json_sources, "_MOST_RUN_BYTES", 500)
        monkeypatch.setattr(RowIndex, "MOST_FILES_AT_ONCE", 2)
    rows = random_rows(60)
    for day, own in enumerate([rows[:25], [], ["", *rows[25:26], " "], rows[26:]]):
        put(own, f"day={day}/a{suffix}")
    ds = pickle.loads(pickle.dumps(read(tmp_path)))
    found = ds.shuffle(seed=2).to_arrays()
    assert (len(ds.shuffle()), sorted(found["n"])) == (60, list(range(60)))
    assert found["day"].tolist() == [0 if n < 25 else 2 if n == 25 else 3 for n in found["n"]]
    for name in ("x", "t", "ids"):
        assert found[name].tolist() == [rows[n][name] for n in found["n"]]


@pytest.mark.parametrize("columns", [["x", "y"], ["y", "n", "x"], ["n"]])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("options", [{}, {"defaults": {"y": -1}}, {"types": {"x": np.float32}}])
def test_stack_writes_what_the_columns_hold(put, columns, dtype, options):
    ds = read(put(random_rows(50)), **options)
    plain = ds.to_arrays()
    expected = np.stack([plain[name] for name in columns], axis=1).astype(dtype)
    np.testing.assert_array_equal(
        ds.stack("m", columns, dtype).to_arrays()["m"], expected, strict=True
    )


def test_stack_names_the_line_of_a_value_that_does_not_fit(put):
    ds = read(put([{"a": 1, "b": "2"}, "", {"a": 300, "b": 3}]), types=int)
    assert ds.stack("m", ["a", "b"], np.int16).to_arrays()["m"].tolist() == [[1, 2], [300, 3]]
    with pytest.raises(DataError, match="line 3, column 'a': 300"):
        ds.stack("m", ["a", "b"], np.int8).to_arrays()


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz"])
@pytest.mark.parametrize("bad", ['{"n": 1, "other": [tru]}', '{"n": 01}', '{"n": 1} x', '{"n": "'])
def test_damage_after_the_sample_is_found_in_any_order(put, monkeypatch, name, bad):
    monkeypatch.setattr(_json_sample, "HEAD_BYTES", 1)
    monkeypatch.setattr(_sections, "SECTION_BYTES", 16)
    ds = read(put([{"n": 1}] * 20 + ["", bad, {"n": 2}], name), columns=["n"], types=int)
    with pytest.raises(DataError, match=f"{name}, line 22: "):
        ds.shuffle().to_arrays()


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz"])
def test_a_saved_index_spares_the_scan(put, tmp_path, monkeypatch, name):
    path = put(random_rows(30), name)
    assert len(read(path, index=tmp_path / "index").shuffle()) == 30
    if name.endswith(".gz"):
        monkeypatch.delattr(_json_sample, "_Sample")
    ds = read(path, index=tmp_path / "index")
    monkeypatch.delattr(_json_input, "find_rows")
    assert (len(ds.shuffle()), ds.schema["y"].dtype) == (30, np.float64)
    monkeypatch.undo()
    assert len(read(put(random_rows(31), name), index=tmp_path / "index").shuffle()) == 31


def test_a_compressed_file_is_not_counted_to_be_read_in_order(put, monkeypatch):
    ds = read(put(CHATS, "a.jsonl.gz"))
    monkeypatch.delattr(type(source_of(ds)), "measure")
    assert [row["id"] for row in ds] == list(range(5))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_as_other_systems_save_it(tmp_path, encoding, end):
    (tmp_path / "a.jsonl").write_text('{"t": "é"}\n\n{"t": "b"}', encoding, newline=end)
    ds = read(tmp_path / "a.jsonl")
    assert (ds.schema["t"], len(ds), ds[1]["t"], ds[0]["t"]) == (Text(), 2, "b", "é")


def test_hashes_do_not_depend_on_the_other_rows(put):
    values = ["a", 7, 7.0, 0.5, True, None]
    together = read(put([{"v": v} for v in values]), types=Hashed(10**9)).to_arrays()["v"]
    texts = ["a", "7", "7", "0.5", "true", ""]
    assert together.tolist() == [Hashed(10**9).encode_example(text) for text in texts]
    for number, value in enumerate(values):
        alone = read(put([{"v": value}], f"{number}.jsonl"), types=Hashed(10**9))
        assert alone[0]["v"] == together[number]


@pytest.mark.parametrize("index", [True, False])
def test_rows_that_lack_most_keys_are_held_a_few_at_a_time(tmp_path, monkeypatch, index):
    for module in (_lines, _json_sources):
        monkeypatch.setattr(module, "MOST_VALUES", 20_000)
    monkeypatch.setattr(_json_sources, "available_cpus", lambda: 1)
    path = tmp_path / "a.jsonl"
    path.write_text("".join(f'{{"k{row % 50}":1}}\n' for row in range(20_000)))
    read(path, index=index).to_arrays()  # This loads all that is needed.
    tracemalloc.start()
    try:
        total = sum(np.nansum(block["k7"]) for block in read(path, index=index).blocks())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert total == 400 and peak < 20_000 * 50 * 8
