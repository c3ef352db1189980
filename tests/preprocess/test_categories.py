"""Tags, shared vocabularies, crosses and one-hot rows."""

import struct

import numpy as np
import pytest

from feedline.preprocess import (
    Cross,
    OneHot,
    Preprocessor,
    QuantileBuckets,
    Standardize,
    Vocabulary,
)
from feedline.schema import DataError, Ragged, SparseRows, TextColumn


def fitted(rows, transforms):
    """Everything here is tested after a trip through JSON."""
    pre = Preprocessor.fit(rows, transforms)
    loaded = Preprocessor.from_json(pre.to_json())
    assert loaded == pre
    return loaded


def dense(rows):
    assert isinstance(rows, SparseRows)
    matrix = np.zeros(rows.shape, np.float32)
    for own, row in zip(matrix, rows, strict=True):
        assert (np.diff(row.indices) > 0).all()
        own[row.indices] = row.data
    return matrix


@pytest.mark.parametrize("separator", ["|", "||", "a|", "é", ", "])
@pytest.mark.parametrize("form", [list, TextColumn.from_array, lambda texts: np.array(texts)])
def test_tags_are_split_as_python_splits_them(monkeypatch, separator, form):
    monkeypatch.setattr("feedline.preprocess._keys.ROWS_AT_ONCE", 77)
    random = np.random.default_rng(0)
    letters = ["a", "è", "é", "|", ",", " ", "long" * 8, separator]
    texts = ["".join(random.choice(letters, size)) for size in random.integers(0, 12, 600)]
    tags = [[tag for tag in text.split(separator) if tag] for text in texts]
    known = sorted({tag for own in tags[:300] for tag in own})
    pre = fitted({"t": form(texts)[:300]}, {"ids": Vocabulary("t", separator=separator)})
    assert pre.vocabulary("t") == [None, *known]
    wanted = [[known.index(tag) + 1 if tag in known else 0 for tag in own] for own in tags]
    assert pre({"t": form(texts)[1:]})["ids"].tolist() == wanted[1:]


def test_tags_of_one_row_of_no_rows_and_of_gaps():
    pre = fitted({"t": ["a|b", "b|c|b"]}, {"ids": Vocabulary("t", 2, separator="|")})
    assert (pre.sizes, pre.input_schema["t"].shape) == ({"ids": [2]}, ())
    assert pre({"t": "b|z"})["ids"].tolist() == [1, 0]
    assert pre({"t": [None, "", "|"]})["ids"].tolist() == [[], [], []]
    assert pre({"t": []})["ids"].tolist() == []
    assert isinstance(pre({"t": ["a", "b"]})["ids"], Ragged)


@pytest.mark.parametrize("shared", [True, "items"])
def test_an_item_and_its_history_share_ids(shared):
    rows = {"item": [7, 9, 9], "history": [[3, 7], [], [3, 5]]}
    transforms = {name: Vocabulary(name, min_count=2, shared=shared) for name in rows}
    pre = fitted(rows, transforms)
    assert pre.vocabulary("item") == pre.vocabulary("history") == [None, 3, 7, 9]
    out = pre(rows)
    assert out["item"].tolist() == [[2], [3], [3]]
    assert out["history"].tolist() == [[1, 2], [], [1, 0]]
    assert pre.to_json().count("[3, 7, 9]") == 1


@pytest.mark.parametrize("large", [12, 2**53 + 1])
def test_integers_share_ids_with_their_digits_in_tags(large):
    rows = {"item": [7, large], "history": [f"{large}|7", "-3"]}
    transforms = {
        "item": Vocabulary("item", shared=True),
        "history": Vocabulary("history", shared=True, separator="|"),
    }
    pre = fitted(rows, transforms)
    ids = pre.vocabulary("item").index
    assert pre(rows)["item"][:, 0].tolist() == [ids("7"), ids(str(large))]
    assert pre.input_schema["item"].dtype == (np.float64 if large == 12 else np.int64)
    for items in ([-3.0, np.nan], [-3, None]):
        assert pre(rows | {"item": items})["item"].tolist() == [[ids("-3")], [0]]


def documented_cross(values, buckets):
    xxhash = pytest.importorskip("xxhash")

    def as_bytes(value):
        if isinstance(value, str):
            return value.encode()
        if value != int(value):
            return struct.pack("<d", value) + b"f"
        return struct.pack("<q", int(value)) if value < 2**63 else struct.pack("<Q", value) + b"u"

    if any(value == "" or value != value for value in values):
        return 0
    data = b"".join(struct.pack("<I", len(own)) + own for own in map(as_bytes, values))
    return 1 + (xxhash.xxh64_intdigest(data) * buckets >> 64)


@pytest.mark.parametrize("buckets", [1, 1000, 2**62])
def test_a_cross_is_the_documented_hash(monkeypatch, buckets):
    monkeypatch.setattr("feedline.preprocess._keys.ROWS_AT_ONCE", 77)
    random = np.random.default_rng(0)
    rows = {
        "word": random.choice(["", "a", "é" * 40, "abc"], 500).astype(np.dtypes.StringDType()),
        "float": random.choice([np.nan, -0.0, 0.1, 3, 1e15], 500),
        "large": random.integers(0, 2**64, 500, np.uint64),
        "flag": random.random(500) < 0.5,
    }
    names = [*rows, "word"]
    pre = fitted(rows, {"ids": Cross(names, buckets)})
    values = zip(*(rows[name].tolist() for name in names), strict=True)
    assert pre(rows)["ids"][:, 0].tolist() == [documented_cross(own, buckets) for own in values]
    assert pre.sizes == {"ids": [buckets + 1]}
    assert pre.input_schema["large"].dtype == np.uint64


def test_a_cross_is_the_same_for_3_and_3_point_0():
    pre = fitted({"a": ["x"], "n": [3]}, {"ids": Cross(["a", "n"], 10**9)})
    forms = [[3], [3.0], np.int8([3]), np.float32([3]), np.array([3], object)]
    assert len({pre({"a": ["x"], "n": form})["ids"].item() for form in forms}) == 1
    assert pre({"a": [], "n": []})["ids"].shape == (0, 1)
    with pytest.raises(DataError, match="columns 'a', 'n': it was fitted on numbers, not '3'"):
        pre({"a": "x", "n": "3"})


@pytest.mark.parametrize("rows", [0, 1])
@pytest.mark.parametrize("transform", [Cross("n", 9), Vocabulary("n")], ids=["cross", "vocabulary"])
def test_times_are_refused_for_numbers_however_few_they_are(transform, rows):
    pre = fitted({"n": [3]}, {"ids": transform})
    with pytest.raises(DataError, match="not fitted on datetime64"):
        pre({"n": np.zeros(rows, "M8[s]")})


def test_one_hot_agrees_with_scikit_learn():
    theirs = pytest.importorskip("sklearn.preprocessing")
    random = np.random.default_rng(0)
    words, codes = random.integers(0, 300, (900, 1)).astype(str), random.integers(0, 9, (900, 1))
    numbers = random.normal(size=(900, 2))
    rows = {"w": words[:, 0], "n": numbers, "c": codes[:, 0]}
    transforms = {"x": [OneHot("w"), Standardize("n"), OneHot("c")]}
    pre = fitted({name: column[:400] for name, column in rows.items()}, transforms)
    options = {"handle_unknown": "ignore", "sparse_output": False}
    wanted = [
        theirs.OneHotEncoder(**options).fit(words[:400]).transform(words),
        theirs.StandardScaler().fit(numbers[:400]).transform(numbers),
        theirs.OneHotEncoder(**options).fit(codes[:400]).transform(codes),
    ]
    np.testing.assert_allclose(dense(pre(rows)["x"]), np.hstack(wanted), atol=1e-6)
    assert (pre.widths, pre.sizes) == ({"x": np.hstack(wanted).shape[1]}, {})


def test_one_hot_of_lists_and_of_other_ids():
    rows = {"t": ["b|a|b", "", "c"], "l": [[5], [6, 5, 6], []], "n": [1, 9, None]}
    parts = [Vocabulary("t", separator="|"), "l", QuantileBuckets("n", 2), Cross("n", 1)]
    pre = fitted(rows, {"x": [OneHot(part) for part in parts]})
    assert dense(pre(rows)["x"]).tolist() == [
        [1, 1, 0, 1, 0, 1, 0, 1],
        [0, 0, 0, 1, 1, 0, 1, 1],
        [0, 0, 1, 0, 0, 0, 0, 0],
    ]
    assert pre({"t": "z|c", "l": [6, 5], "n": None})["x"].indices.tolist() == [2, 3, 4]
    assert pre({"t": "", "l": [], "n": None})["x"].indices.tolist() == []
    assert pre.vocabulary("t") == [None, "a", "b", "c"]


def test_a_number_that_scales_to_zero_is_stored():
    """Trees take what a sparse row leaves out for missing."""
    rows = {"n": [1, 2, 3], "c": ["a", "", "a"]}
    assert fitted(rows, {"x": [Standardize("n"), OneHot("c")]})(rows)["x"][1].data.tolist() == [0]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: [Vocabulary("n", separator="|")], "declare the column as str"),
        (lambda: [Vocabulary("t", separator="")], "separator must be text"),
        (lambda: [Vocabulary(["t", "t"], separator="|")], "needs an output of its own"),
        (lambda: [Vocabulary("n"), Vocabulary("t", shared="n")], "only one column has shared='n'"),
        (lambda: [Vocabulary("n", 2, shared=True), Vocabulary("t", shared=True)], "one min_count"),
        (lambda: [Cross(["t", "l"], 9)], "Cross needs one text or number"),
        (lambda: [Cross("t", 0)], "buckets must be between"),
        (lambda: [OneHot(Standardize("n"))], "a transform that gives ids"),
        (lambda: [OneHot("t"), Vocabulary("n")], "either scaled numbers or ids"),
    ],
)
def test_faults_are_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Preprocessor.fit({"t": ["a"], "n": [1], "l": [[1, 2]]}, {"out": make()})


def test_big_endian_integers_stand_for_their_own_digits():
    rows = {"code": ["1", "2"], "number": np.array([2, 1], ">i4")}
    pre = fitted(rows, {"ids": Vocabulary(["code", "number"], shared=True)})
    assert pre(rows)["ids"].tolist() == [[1, 2], [2, 1]]
