"""Columns of text, lists and structs in the frames of pandas, Polars and Arrow."""

import json

import numpy as np
import pytest

from feedline.preprocess import Lookup, Preprocessor, Vocabulary
from feedline.schema import DataError, Schema, Text
from feedline.schema.gaps import GapRule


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


@pytest.mark.parametrize("rows", [20, 3000])
def test_text_with_nulls_gives_the_same_ids_in_a_frame_and_in_a_list(frame, rows):
    words = [None, "", "Oslo", "Kraków", "a\0", "a name that is too long for a view"]
    texts = [words[place] for place in np.random.default_rng(0).integers(0, 6, rows)]
    part, transforms = frame({"word": texts})[3:], {"ids": Vocabulary("word")}
    pre = Preprocessor.fit(part, transforms)
    assert pre == Preprocessor.fit({"word": texts[3:]}, transforms)
    known = sorted(filter(None, set(texts[3:])))
    assert pre(part)["ids"].tolist() == [[known.index(t) + 1 if t else 0] for t in texts[3:]]


def test_a_default_fills_the_nulls_of_a_long_frame_and_not_its_empty_text():
    class Rows:
        schema = Schema({"word": Text().with_gaps([GapRule(default="b", nulls_only=True)])})

        def blocks(self, columns):
            yield {"word": ["a", "b"]}

    table = pytest.importorskip("pyarrow").table({"word": ["a", None, ""] * 1000})
    pre = Preprocessor.fit(Rows(), {"ids": Vocabulary("word")})
    assert pre(table)["ids"][:, 0].tolist() == [1, 2, 0] * 1000


def test_a_long_categorical_of_polars_stands_for_its_text():
    pl = pytest.importorskip("polars")
    sizes = pl.Series(["small", None, "large"] * 1000)
    rows = pl.DataFrame(
        {"a": sizes.cast(pl.Categorical), "b": sizes.cast(pl.Enum(["small", "large"]))}
    )
    pre = Preprocessor.fit(rows, {"ids": Vocabulary(["a", "b"])})
    assert pre(rows)["ids"].tolist() == [[2, 2], [0, 0], [1, 1]] * 1000


@pytest.mark.parametrize("repeats", [1, 1000])
def test_a_nul_at_the_end_of_a_text_counts_in_training_and_in_a_request(frame, repeats):
    words = ["a", "a\0", "\0"]
    pre = Preprocessor.fit(frame({"word": words * repeats}), {"ids": Vocabulary("word")})
    assert pre.vocabulary("word") == [None, *sorted(words)]
    assert pre(frame({"word": words}))["ids"].tolist() == [[2], [3], [1]]


def test_the_128_bit_integers_of_polars_are_read_as_integers():
    pl = pytest.importorskip("polars")
    if not hasattr(pl, "Int128"):
        pytest.skip("this Polars has no such integers")
    frame = pl.DataFrame({"id": [2**62 + 1, -1, 2**62]}, {"id": pl.Int128})
    pre = Preprocessor.fit(frame, {"ids": Vocabulary("id")})
    assert pre.vocabulary("id") == [None, -1, 2**62, 2**62 + 1]
    assert pre(frame)["ids"].tolist() == [[3], [1], [2]]
