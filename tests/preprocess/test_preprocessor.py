import json
import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from feedline.preprocess import (
    LogScale,
    Preprocessor,
    QuantileBuckets,
    Standardize,
    TimeParts,
    Vocabulary,
)
from feedline.schema import DataError

SAVED = Path(__file__).with_name("preprocessor-v1.json")
BLOCK = {
    "label": np.array([0, 1, 1, 0]),
    "city": np.array(["Oslo", "Lima", "", "Oslo"], np.dtypes.StringDType()),
    "age": np.array([20, 40, 20, 40]),
    "price": np.array([0, 9, np.nan, 99], np.float32),
    "at": np.array(["2024-01-01T00", "2024-02-29T13", "NaT", "2025-12-31T23"], "M8[s]"),
}
TRANSFORMS = {
    "x": [Standardize("age"), LogScale("price", standardize=False)],
    "ids": [Vocabulary(["city", "age"]), QuantileBuckets("price", 2), TimeParts("at")],
}
X = np.array([[-1, 0], [1, np.log(10)], [-1, 0], [1, np.log(100)]], np.float32)
IDS = [[2, 1, 1, 1, 1, 1], [1, 2, 1, 2, 4, 14], [0, 1, 0, 0, 0, 0], [2, 2, 2, 12, 3, 24]]


@pytest.fixture
def pre():
    return Preprocessor.fit(BLOCK, TRANSFORMS)


def assert_expected(out):
    assert list(out) == ["x", "ids", "label"]
    assert (out["x"].dtype, out["ids"].dtype) == (np.float32, np.int64)
    np.testing.assert_array_equal(out["x"], X)
    assert out["ids"].tolist() == IDS


def test_outputs_replace_their_columns(pre):
    assert_expected(pre(BLOCK))
    assert pre.sizes == {"ids": [3, 3, 3, 13, 8, 25]}
    assert pre.widths == {"x": 2, "ids": 6}


def test_input_schema_has_the_order_of_the_data_and_room_for_gaps(pre):
    dtypes = {name: str(feature.dtype) for name, feature in pre.input_schema.items()}
    assert list(dtypes) == ["city", "age", "price", "at"]
    assert (dtypes["age"], dtypes["price"]) == ("float64", "float32")
    large = Preprocessor.fit({"id": [2**60 + 1]}, {"ids": Vocabulary("id")})
    assert large.input_schema["id"].dtype == np.int64


def test_one_row_no_rows_and_a_label(pre):
    row = pre({name: column[1] for name, column in BLOCK.items()})
    assert (row["x"].tolist(), row["ids"].tolist()) == (X[1].tolist(), IDS[1])
    assert pre(dict.fromkeys(pre.input_schema))["ids"].tolist() == [0] * 6
    assert pre({name: column[:0] for name, column in BLOCK.items()})["ids"].shape == (0, 6)
    out, label = pre(BLOCK, "the label")
    assert_expected(out)
    assert label == "the label"


def test_strided_read_only_and_byte_swapped_columns(pre):
    block = {name: np.repeat(column, 2)[::2] for name, column in BLOCK.items()}
    block["age"], block["at"] = block["age"].astype(">i8"), block["at"].astype(">M8[s]")
    for column in block.values():
        column.flags.writeable = False
    assert_expected(pre(block))


@pytest.mark.parametrize("maker", ["pandas.DataFrame", "polars.DataFrame", "pyarrow.table"])
def test_a_data_frame_fits_and_applies_alike(maker):
    library, name = maker.split(".")
    block = BLOCK | {"at": BLOCK["at"].astype("M8[us]")}
    pre = Preprocessor.fit(block, TRANSFORMS)
    make = getattr(pytest.importorskip(library), name)
    frame = make(block | {"city": ["Oslo", "Lima", None, "Oslo"]})
    assert Preprocessor.fit(frame, TRANSFORMS) == pre
    assert_expected(pre(frame))


def test_it_agrees_with_scikit_learn():
    theirs = pytest.importorskip("sklearn.preprocessing")
    random = np.random.default_rng(0)
    numbers = np.where(random.random((999, 4)) < 0.1, np.nan, random.normal(5, 3, (999, 4)))
    words = random.integers(0, 200, (999, 1)).astype(str)
    block = {"n": numbers, "w": words}
    out = Preprocessor.fit(block, {"x": Standardize("n"), "ids": Vocabulary("w")})(block)
    scaled = theirs.StandardScaler().fit_transform(numbers)
    np.testing.assert_allclose(out["x"], np.nan_to_num(scaled), atol=1e-6)
    np.testing.assert_array_equal(out["ids"], theirs.OrdinalEncoder().fit_transform(words) + 1)


def test_faults_in_a_block_are_named(pre):
    with pytest.raises(ValueError, match=r"no column 'city'\. Did you mean 'citty'"):
        pre({"citty" if name == "city" else name: column for name, column in BLOCK.items()})
    with pytest.raises(DataError, match="equally many rows"):
        pre(BLOCK | {"age": BLOCK["age"][:1]})
    with pytest.raises(DataError, match="'age': it was fitted on 1 values in a row"):
        pre(BLOCK | {"age": np.ones((4, 2))})
    with pytest.raises(DataError, match="'at': '01/02/2024' is text"):
        pre(BLOCK | {"at": ["01/02/2024"] * 4})


def test_faults_in_a_fit_are_named():
    with pytest.raises(DataError, match="no rows"):
        Preprocessor.fit({"a": []}, {"x": Standardize("a")})
    with pytest.raises(DataError, match="either scaled numbers or ids"):
        Preprocessor.fit(BLOCK, {"x": [Standardize("age"), Vocabulary("city")]})
    with pytest.raises(TypeError, match="needs a transform"):
        Preprocessor.fit(BLOCK, {"x": ["age"]})


def test_json_and_pickle_give_an_equal_preprocessor(pre):
    rewritten = json.dumps(json.loads(pre.to_json()), sort_keys=True, indent=2)
    texts = (rewritten, "\ufeff" + rewritten, rewritten.encode("utf-16"))
    for copy in (*map(Preprocessor.from_json, texts), pickle.loads(pickle.dumps(pre))):
        assert copy == pre
        assert_expected(copy(BLOCK))


def test_version_1_still_loads_with_its_fingerprint():
    saved = Preprocessor.from_json(SAVED.read_text())
    assert_expected(saved(BLOCK))
    assert saved.fingerprint() == "516417bddfa7fa4520eb03e84d4af9bc"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 3', "format version 3; upgrade"),
        ('"outputs"', '"other"', "'outputs' is missing"),
        ('"scale"', '"rescale"', "'rescale' is missing or unknown"),
        ('"Lima"', '"Oslo"', "a value twice"),
        ('"deviations": [10.0]', '"deviations": [0]', "out of range"),
        ('"column": "age"', '"column": "size"', "'size', which is no input"),
        ('"width": 1', '"width": 10000000000000', "a row must have from 1"),
        ('["x", ', "[7, ", "output names are strings"),
        ("[20, 40]", "[20, Infinity]", "not a preprocessor's JSON"),
        ("}", "", "not a preprocessor's JSON"),
    ],
)
def test_damaged_json_is_refused(pre, old, new, message):
    with pytest.raises(DataError, match=message):
        Preprocessor.from_json(pre.to_json().replace(old, new))


def test_threads_may_share_it(pre):
    block = {name: np.tile(column, 5000) for name, column in BLOCK.items()}
    with ThreadPoolExecutor(4) as pool:
        for out in pool.map(pre, [block] * 8):
            np.testing.assert_array_equal(out["ids"], np.tile(IDS, (5000, 1)))


def test_it_serves_without_core():
    program = f"""
import sys
sys.modules["feedline.core"] = sys.modules["feedline.samplers"] = None
from feedline.preprocess import Preprocessor
pre = Preprocessor.from_json(open({str(SAVED)!r}).read())
print(pre({{"city": "Lima", "age": 40, "price": 9, "at": None}})["ids"].tolist())
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.strip() == "[1, 2, 1, 0, 0, 0]"


def test_memory_does_not_grow_with_the_rows(monkeypatch):
    monkeypatch.setattr("feedline.preprocess._counts.MEMORY_LIMIT", 1 << 20)
    transforms = {"x": Standardize("a"), "ids": [QuantileBuckets("a"), Vocabulary("a", 2, 100)]}
    tracemalloc.start()
    try:
        blocks = ({"a": np.arange(n, n + 10_000)} for n in range(0, 500_000, 10_000))
        Preprocessor.fit(blocks, transforms)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 << 20  # A table of all the values takes 30 MB.


def test_an_array_needs_names():
    named = np.array([(1.0, 5), (3.0, 6)], [("a", "f8"), ("b", "i8")])
    transforms = {"x": Standardize("a")}
    pre = Preprocessor.fit(named, transforms)
    assert {name: column.tolist() for name, column in pre(named).items()} == {
        "x": [[-1], [1]],
        "b": [5, 6],
    }
    for use in (pre, lambda array: Preprocessor.fit(array, transforms)):
        with pytest.raises(TypeError, match="a plain array has no names"):
            use(np.ones((2, 2)))
