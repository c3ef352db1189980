"""JSON as people save it: arrays, bad rows, mixed fields, and how much of it is read."""

import gzip
import json
import random
import re
from datetime import datetime

import numpy as np
import pytest

from feedline.core import read
from feedline.schema import DataError, Sequence, Timestamp

pytest.importorskip("pyarrow")

from feedline.arrow import _json_sample, _sections, read_jsonl


@pytest.fixture(
    params=[1, 16, 1 << 20], ids=["bytes", "tiny sections", "one section"], autouse=True
)
def _section_size(request, monkeypatch):
    monkeypatch.setattr(_sections, "SECTION_BYTES", request.param)


@pytest.fixture
def put(tmp_path):
    def write(content, name="a.jsonl"):
        if isinstance(content, list):
            content = "\n".join(r if isinstance(r, str) else json.dumps(r) for r in content)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


def listed(column):
    if hasattr(column, "to_arrays"):
        column = column.to_arrays()
    if isinstance(column, dict):
        return {name: listed(part) for name, part in column.items()}
    return column.tolist()


def with_suggested_fix(path, match, **options):
    """Read the file with the option that its error suggests, pasted as it stands."""
    with pytest.raises(DataError, match=match) as caught:
        read(path, **options).to_arrays()
    fix = re.search(r"types=\{.*?\}|columns=\[.*?\]|on_error='skip'", str(caught.value))[0]
    return listed(read(path, **options | eval(f"dict({fix})")))


@pytest.mark.parametrize("indent", [None, 0, 2])
def test_an_array_of_objects_reads_as_lines_do(put, indent):
    rng = random.Random(indent)
    texts = ["".join(rng.choices('a"\\\n,[]{}é ', k=rng.randrange(8))) for _ in range(30)]
    rows = [{"t": text, "n": [{"k": [i]}] * (i % 3)} for i, text in enumerate(texts)]
    array = json.dumps(rows, indent=indent, ensure_ascii=False)
    expected = listed(read(put(rows)))
    assert expected["t"] == texts
    for text in (array, "\ufeff \r\n" + array.replace("\n", "\r\n") + "\r\n"):
        assert listed(read(put(text, "b.json"))) == expected


def test_lines_and_arrays_named_json(put, tmp_path):
    put(gzip.compress(b'{"a": 1}\n{"a": 2}\n'), "0.json.gz")
    put("[]", "1.json")
    put(gzip.compress(b'[{"a": 3}]'), "2.JSON.gz")
    assert listed(read(tmp_path / "0.json.gz")) == {"a": [1, 2]}
    assert listed(read(tmp_path)) == listed(read_jsonl(tmp_path)) == {"a": [1, 2, 3]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[{"a": 1}, {"a": 2}', "cut off.*after item 1"),
        ('[{"a": 1}, {"a": "x]', "cut off"),
        ('[{"a": 1}]\n[{"a": 2}]', "more text follows"),
        ('[{"a": 1},\n\n 5]', "item 2: .*not an object"),
        ('[{"a": 1}, {"a": "x\ny"}]', "item 2: .*control character"),
        ("[1, 2]", "line 1: .*not an object"),
        ("[\n1,\n2\n]", "one JSON value over many lines"),
    ],
)
def test_a_bad_array_is_named(put, text, message):
    with pytest.raises(DataError, match=message):
        read(put(text, "a.json")).to_arrays()


@pytest.mark.parametrize(
    "document", [{"a": {"0": 1, "1": 2}}, {"version": 1, "data": [{"a": 1}]}, {"a": [1, 2]}]
)
def test_a_table_inside_one_object_is_not_taken_for_a_row(put, document):
    assert list(with_suggested_fix(put([document], "a.json"), "one object")) == list(document)
    assert len(list(read(put([document])))) == 1


@pytest.mark.filterwarnings("ignore:skipped")
@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ('{"a": ', "Expecting value"),
        ("null", "not an object"),
        ('{"a": "x", "a": "y"}', "twice"),
        ('{"a": "cut \\ud83d"}', "column 'a' holds '.ud83d', which is half of a surrogate pair"),
        ('{"a": "\\ude00 cut"}', "surrogate"),
        ('{"a": "x", "\\ud83d": 1}', "surrogate"),
    ],
)
def test_a_bad_line_is_named_and_can_be_skipped(put, bad, cause):
    path = put([{"a": "😀"}, bad, {"a": "z"}])
    assert with_suggested_fix(path, f"line 2: .*{cause}") == {"a": ["😀", "z"]}


def test_half_a_surrogate_pair_does_no_harm_in_a_column_that_is_left_out(put):
    assert listed(read(put(['{"a": 1, "b": "\\ud83d"}']), columns=["a"])) == {"a": [1]}


def test_skipped_rows_are_the_same_for_any_columns_and_in_every_pass(put):
    rows = ["{]", {"id": 0, "n": 1}, "", {"id": 1, "n": "x"}, {"id": 2}, {"id": 3, "n": "4"}]
    path = put(
        "\n".join(r if isinstance(r, str) else json.dumps(r) for r in rows).encode() + b"\n\xff"
    )
    ds = read(path, types={"n": int}, on_error="skip")
    for each in (ds, ds.select("id"), ds):
        with pytest.warns(UserWarning, match="skipped 4 bad rows"):
            assert listed(each)["id"] == [0, 3]
        places = [re.search(r"line \d(, column 'n')?", str(e))[0] for e in each.skipped.places]
        assert places == ["line 1", "line 4, column 'n'", "line 5, column 'n'", "line 7"]
    assert ds.schema["id"].dtype == np.int64
    with pytest.warns(UserWarning, match="skipped 3 bad rows"):
        filled = read(path, types={"n": int}, defaults={"n": 9}, on_error="skip")
        assert listed(filled)["n"] == [1, 9, 4]


@pytest.mark.filterwarnings("ignore:skipped")
def test_a_state_does_not_fit_other_rules_for_skipping(put):
    path = put([{"n": 1}, {"n": 1.5}, {"n": 2}])
    rows = iter(read(path, types={"n": int}, on_error="skip"))
    next(rows)
    same = iter(read(path, types={"n": int}, on_error="skip"))
    same.load_state_dict(rows.state_dict())
    assert [row["n"] for row in same] == [2]
    with pytest.raises(ValueError, match="state"):
        iter(read(path, types={"n": float}, on_error="skip")).load_state_dict(rows.state_dict())


def test_a_misfit_of_an_inferred_type_is_not_skipped(put):
    path = put([{"v": 1}, {"v": "x"}])
    assert with_suggested_fix(path, "'v'", on_error="skip") == {"v": ["1", "x"]}


def test_nested_fields_can_be_declared_text(put):
    stamps = ["17", 18, 1.0, True, None, {"k": ["é"]}, "2024-01-02"]
    texts = ["17", "18", "1.0", "true", "", '{"k": ["é"]}', "2024-01-02"]
    path = put([{"meta": {"stamp": stamp, "n": 1}, "all": [stamp]} for stamp in stamps])
    assert listed(read(path, types={"meta": {"stamp": str, "n": int}, "all": Sequence(str)})) == {
        "meta": {"stamp": texts, "n": [1] * len(texts)},
        "all": [[text] for text in texts],
    }
    as_json = with_suggested_fix(path, "'meta'", columns=["meta"])["meta"]
    assert [json.loads(text)["stamp"] for text in as_json] == stamps


def test_truth_values_among_nested_floats_are_not_inferred_as_numbers(put):
    assert with_suggested_fix(put([{"v": [1.5, True]}]), "'v'") == {"v": ["[1.5, true]"]}


@pytest.mark.parametrize("text", [r"\u0032024-03-01", r"2024\u002D03-01"])
def test_a_date_may_be_written_with_escapes(put, text):
    days = read_jsonl(put(f'{{"day": "{text}"}}\n')).to_arrays()["day"]
    assert days.dtype.kind == "M" and days[0] == np.datetime64("2024-03-01")


def test_times_with_and_without_an_offset_stay_text_unless_declared(put):
    times = ["2021-03-04T05:00:00", None, "2021-03-04T05:00:00+02:00"]
    path = put([{"t": time, "in": {"t": [time]}} for time in times])
    texts = [time or "" for time in times]
    assert listed(read(path)) == {"t": texts, "in": {"t": [[text] for text in texts]}}
    declared = listed(read(path, types={"t": Timestamp()}))["t"]
    assert declared == [datetime(2021, 3, 4, 5), None, datetime(2021, 3, 4, 3)]


@pytest.fixture
def _short_head(monkeypatch):
    monkeypatch.setattr(_json_sample, "HEAD_BYTES", 1)
    monkeypatch.setattr(_sections, "SECTION_BYTES", 16)


START = [{"n": 1, "d": {"a": 1}}] * 20
TYPES = {"n": float, "d": {"a": int, "b": str}}


@pytest.mark.usefixtures("_short_head")
@pytest.mark.parametrize(
    "options",
    [{"types": TYPES}, {"types": str}, {"columns": ["n"], "types": int}, {"infer_rows": 5}],
)
def test_opening_reads_only_the_head(put, options):
    ds = read(put([*START, "broken"]), **options)
    assert len(list(ds.take(5))) == 5
    with pytest.raises(DataError, match="line 21"):
        ds.to_arrays()


@pytest.mark.usefixtures("_short_head")
@pytest.mark.parametrize("columns", [None, ["n", "d"]])
def test_declared_types_take_what_the_head_did_not_show(put, columns):
    path = put([*START, {"n": 1.5, "d": {"a": "2", "b": "x"}}, {"n": 2, "d": {"a": 3, "b": "y"}}])
    found = listed(read(path, types=TYPES, columns=columns).skip(20))
    assert found == {"n": [1.5, 2], "d": {"a": [2, 3], "b": ["x", "y"]}}


@pytest.mark.usefixtures("_short_head")
@pytest.mark.parametrize(
    ("options", "late", "expected"),
    [
        ({"types": str}, {"new": 7}, "7"),
        ({"types": TYPES}, {"new": 7}, "7"),
        ({"infer_rows": 1}, {"new": 7}, "7"),
        ({"infer_rows": 1}, {"n": 1.5}, 1.5),
        ({"infer_rows": 1}, {"n": "x"}, "x"),
        ({"infer_rows": 1}, {"d": 1.5}, "1.5"),
    ],
)
def test_what_comes_after_the_sample_raises_with_a_fix(put, options, late, expected):
    (name,) = late
    found = with_suggested_fix(put([*START, START[0] | late]), "line 21: ", **options)
    assert found[name][-1] == expected


@pytest.mark.usefixtures("_short_head")
def test_the_sample_goes_on_until_it_has_seen_the_named_keys(put):
    path = put([*START, {"n": 2, "late": 3}])
    assert listed(read(path, columns=["late"], types=float))["late"][-1] == 3
    with pytest.raises(ValueError, match="no column 'lat'"):
        read(path, types=TYPES | {"lat": float})
