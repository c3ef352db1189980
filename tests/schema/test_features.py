import random

import numpy as np
import pytest
import scipy.sparse
import xxhash

from feedline.schema import (
    Bytes,
    ClassLabel,
    DataError,
    Hashed,
    Schema,
    Sequence,
    Sparse,
    Tensor,
    Text,
    TextColumn,
    Timestamp,
)


@pytest.mark.parametrize("buckets", [1, 1000, 2**63 - 1])
def test_hashed_is_the_documented_function(buckets):
    rng = random.Random(0)
    texts = ["".join(rng.choices("abé😀\0", k=size)) for size in range(100)]
    expected = [xxhash.xxh64_intdigest(text.encode()) * buckets >> 64 for text in texts]
    assert Hashed(buckets).encode_column(texts).tolist() == expected
    assert [Hashed(buckets).encode_example(text) for text in texts] == expected


def test_plain_types_stand_for_scalar_features():
    schema = Schema({"a": np.int8, "b": str, "c": bytes})
    schema.add_column("d", "float32", shape=[2, None])
    assert dict(schema) == {
        "a": Tensor((), np.int8),
        "b": Text(),
        "c": Bytes(),
        "d": Tensor((2, None), np.float32),
    }
    assert Schema.from_json(schema.to_json()) == schema


@pytest.mark.parametrize(
    ("feature", "good", "bad"),
    [
        (Tensor((), np.uint8), 255, [256, -1, 0.5, float("nan"), "1"]),
        (Tensor((2,), np.float32), [1, 2], [[1], [1, 1e39], [[1], [1, 2]]]),
        (Text(), "é", [1, b"\xff"]),
        (ClassLabel(["a", "b"]), "b", ["c", 2, -1]),
        (Timestamp(), "2024-01-01T00:00:00Z", ["1/2/2024", 5]),
        (Sequence(Text()), ["a"], [[1]]),
        (
            Sparse(3, np.float32),
            scipy.sparse.csr_array([[0, 1, 0]]),
            [scipy.sparse.csr_array([[1]])],
        ),
        (Schema({"a": int}), {"a": 1}, [{}, {"a": 0.5}]),
    ],
)
def test_a_feature_takes_only_what_fits(feature, good, bad):
    assert feature.decode_example(feature.encode_example(good)) is not None
    for value in bad:
        with pytest.raises(DataError):
            feature.encode_example(value)


def test_text_in_a_dict_is_no_sequence_of_letters():
    with pytest.raises(DataError, match="'ab' in the field 'a' is not a sequence"):
        Sequence({"a": str}).encode_example({"a": "ab"})


@pytest.mark.parametrize("text", ["", "[]", '{"version": 99}', "[" * 100_000])
def test_other_json_is_refused(text):
    with pytest.raises(DataError):
        Schema.from_json(text)


def test_one_long_text_among_numbers_is_refused_without_a_huge_array():
    values = [0] * 500_000 + ["b" * 1_000_000]
    with pytest.raises(DataError):
        Tensor((None,)).encode_example(values)
    with pytest.raises(DataError):
        Sparse(10**6).encode_example(dict(enumerate(values)))


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        (np.array([7, np.nan, -0.0, 2**53 - 1]), ["7", "", "0", str(2**53 - 1)]),
        (np.array([-7, np.nan], np.float16), ["-7", ""]),
        (np.array([7, 2**64 - 1], np.uint64), ["7", str(2**64 - 1)]),
        (np.array([True, False]), ["True", "False"]),
        (np.array([b"a", b""]), ["a", ""]),
        (np.array(["a", None], np.dtypes.StringDType(na_object=None)), ["a", ""]),
        (np.ma.masked_array([7, 0.5], [False, True]), ["7", ""]),
        (TextColumn.from_array(["x", "a", ""])[1:], ["a", ""]),
        ([2**60 + 1, 7.0, None, np.nan, b"a", "é"], [str(2**60 + 1), "7", "", "", "a", "é"]),
        ([], []),
    ],
)
def test_an_id_has_one_bucket_whatever_its_type(values, texts):
    feature = Hashed(10**9)
    expected = [feature.encode_example(text) for text in texts]
    assert feature.encode_column(values).tolist() == expected
    assert [feature.encode_example(value) for value in values] == expected


@pytest.mark.parametrize(
    "value", [0.5, np.inf, 2.0**53, np.float32(2**24), np.datetime64("2020-01-01"), 1j]
)
def test_values_that_are_no_sure_id_are_not_hashed(value):
    with pytest.raises(DataError):
        Hashed(10).encode_example(value)
    for column in ([value], np.array([value])):
        with pytest.raises(DataError):
            Hashed(10).encode_column(column)


@pytest.mark.parametrize("null", ["NaT", "NA"])
def test_the_nulls_of_pandas_are_missing_times(null):
    missing = Timestamp(unit="s").encode_example(getattr(pytest.importorskip("pandas"), null))
    assert np.isnat(missing) and missing.dtype == "M8[s]"
