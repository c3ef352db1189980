import json

import numpy as np
import pytest

from feedline.encoders import decode, encode
from feedline.encoders.errors import ClientError
from feedline.schema import ClassLabel, DataError, Sequence, Sparse, Tensor, Text
from feedline.schema.gaps import GapRule

CSV, JSON, NPY = "text/csv", "application/json", "application/x-npy"


def test_a_number_is_the_class_of_that_name_in_every_format():
    schema = {"u": ClassLabel(["1", "2", "3"])}
    bodies = {CSV: "1\n3\n", JSON: '[1, "3"]', NPY: encode(np.array([1.0, 3.0]), NPY)}
    for kind, body in bodies.items():
        assert decode(body, kind, schema)["u"].tolist() == [0, 2]
    with pytest.raises(ClientError, match="'0' is not one of the classes"):
        decode("[0]", JSON, schema)
    assert decode("[true]", JSON, {"u": ClassLabel(["True", "False"])})["u"].tolist() == [0]
    assert decode("[1, 10]", JSON, {"u": ClassLabel(["10", "b"])})["u"].tolist() == [1, 0]


@pytest.mark.parametrize("body", ['[{"a": null}, {"a": ["x"]}]', '{"a": [null, ["x"]]}'])
def test_a_null_list_is_empty(body):
    assert decode(body, JSON, {"a": Sequence(Text())})["a"].tolist() == [[], ["x"]]


PAIR, NAN = Tensor((2,), np.float32), float("nan")


@pytest.mark.parametrize(
    ("feature", "value", "expected"),
    [
        (PAIR, None, [NAN, NAN]),
        (PAIR.with_gaps([GapRule(default=7)]), None, [7, 7]),
        (PAIR.with_gaps([GapRule(default=7), GapRule()]), None, [7, NAN]),
        (Tensor((2, 2)), [None, [1, 2]], [[NAN, NAN], [1, 2]]),
        (Tensor((None,)), [1, None], [1, NAN]),
        (Tensor((None, 2)), [None], [[NAN, NAN]]),
        (Tensor((2,), str), None, ["", ""]),
        (Sequence(PAIR, 1), None, [[NAN, NAN]]),
        (Sequence(Sequence(np.float32)), [None, [1]], [[], [1]]),
    ],
)
def test_a_null_is_a_gap_in_each_value_that_it_stands_for(feature, value, expected):
    row, listed = {"a": value, "b": 1}, [value, 1]
    for body in (row, [row], listed, [listed], [listed] * 2, {"a": [value], "b": [1]}):
        block = decode(json.dumps(body), JSON, {"a": feature, "b": int})
        np.testing.assert_equal(block["a"][0].tolist(), expected)
        assert set(block["b"]) == {1}


def test_a_null_dict_has_gaps_and_a_null_sparse_vector_is_empty():
    block = decode('{"a": null, "b": null}', JSON, {"a": {"c": str}, "b": Sparse(3)})
    assert (block["a"]["c"].tolist(), block["b"].indptr.tolist()) == ([""], [0, 0])
    with pytest.raises(ClientError, match="no place for a gap"):
        decode('{"a": null}', JSON, {"a": Tensor((2,), int)})


def test_a_few_nulls_cannot_fill_the_memory(refused_cheaply):
    with refused_cheaply("nulls stand for over", most_bytes=50 << 20):
        decode(json.dumps([{"a": None}] * 1000), JSON, {"a": Tensor((10**6,))})


@pytest.mark.parametrize("kind", [CSV, NPY, "application/x-recordio-protobuf"])
def test_masked_values_are_not_written(kind):
    masked = np.ma.array([1, 2], mask=[0, 1])
    for values in (masked, [masked, masked]):
        with pytest.raises(DataError, match="mask"):
            encode(values, kind)
