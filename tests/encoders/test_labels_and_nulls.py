import numpy as np
import pytest

from feedline.encoders import decode, encode
from feedline.encoders.errors import ClientError
from feedline.schema import ClassLabel, DataError, Sequence, Text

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


@pytest.mark.parametrize("kind", [CSV, NPY, "application/x-recordio-protobuf"])
def test_masked_values_are_not_written(kind):
    masked = np.ma.array([1, 2], mask=[0, 1])
    for values in (masked, [masked, masked]):
        with pytest.raises(DataError, match="mask"):
            encode(values, kind)
