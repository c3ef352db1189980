"""Columns of lists and structs in the frames of pandas, Polars and Arrow."""

import json

import pytest

from feedline.preprocess import Lookup, Preprocessor, Vocabulary
from feedline.schema import DataError


@pytest.fixture(params=["pyarrow", "polars", "pandas"])
def frame(request):
    library = pytest.importorskip(request.param)
    return library.table if request.param == "pyarrow" else library.DataFrame


@pytest.mark.parametrize(
    ("histories", "ids"),
    [
        ([[7], [3, 7], []], [[2], [1, 2], []]),
        ([[7, 3], [3, 3]], [[2, 1], [1, 1]]),
        ([None, [2**53 + 1, 2**53]], [[], [2, 1]]),
        ([[7, None], None, [3]], [[2, 0], [], [1]]),
        ([["b"], [], ["a", None]], [[2], [], [1, 0]]),
        ([[0.5], [], [0.25]], [[2], [], [1]]),
    ],
)
def test_histories_give_the_same_ids_in_a_frame_and_in_a_request(frame, histories, ids):
    decode = pytest.importorskip("feedline.encoders").decode
    rows = frame({"history": histories})
    pre = Preprocessor.fit(rows, {"ids": Vocabulary("history")})
    assert pre(rows)["ids"].tolist() == ids
    request = decode(json.dumps({"history": histories}), "application/json", pre.input_schema)
    assert pre(request)["ids"].tolist() == ids
    assert pre(frame({"history": [None, None]}))["ids"].tolist() == [[], []]


def test_a_null_in_a_list_does_not_round_its_neighbours(frame):
    with pytest.raises(DataError, match="column 'history': 9007199254740993 cannot be held"):
        Preprocessor.fit(frame({"history": [[2**53 + 1, None]]}), {"ids": Vocabulary("history")})


def test_a_struct_is_not_taken_for_a_matrix(frame):
    table = frame({"k": [1, 2], "size": [{"w": 1, "h": 2.5}, {"w": 3, "h": 4.0}]})
    with pytest.raises(DataError, match=r"cannot hold column 'size'.*leave it out with columns="):
        Lookup(table, "k")
