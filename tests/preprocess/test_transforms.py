from collections import Counter
from datetime import UTC, datetime

import numpy as np
import pytest

from feedline.preprocess import (
    LogScale,
    Preprocessor,
    QuantileBuckets,
    Standardize,
    TimeParts,
    Vocabulary,
    _counts,
)
from feedline.schema import DataError, Ragged

TEXT = np.dtypes.StringDType()


def fitted(values, make, **options):
    return Preprocessor.fit({"a": values}, {"out": make("a", **options)})


def applied(pre, values):
    return pre({"a": values})["out"]


def in_blocks(values, size):
    return ({"a": values[start : start + size]} for start in range(0, len(values), size))


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16, np.uint64, bool])
def test_standardize_agrees_with_numpy(dtype):
    values = np.random.default_rng(0).integers(0, 9, (5000, 3)).astype(dtype)
    exact = values.astype(np.float64)
    out = applied(fitted(values, Standardize), values)
    assert out.dtype == np.float32
    np.testing.assert_allclose(out, (exact - exact.mean(0)) / exact.std(0), atol=1e-6)


def test_gaps_become_the_mean_and_do_not_count():
    pre = fitted([1.0, np.nan, 3.0], Standardize)
    assert applied(pre, [1.0, np.nan, 3.0, None]).ravel().tolist() == [-1, 0, 1, 0]


@pytest.mark.parametrize("values", [[0.1] * 1000, [0.3, 0.1 + 0.2], [1e18] * 7])
def test_a_constant_column_is_scaled_by_one(values):
    out = applied(fitted(values, Standardize), [values[0], values[0] + 1024])
    np.testing.assert_allclose(out.ravel(), [0, 1024], atol=1e-9)


def test_a_column_of_gaps_stays_finite():
    assert applied(fitted([np.nan] * 2, Standardize), [np.nan, 2]).ravel().tolist() == [0, 2]


def test_a_large_offset_costs_no_precision():
    noise = np.random.default_rng(0).integers(0, 100, 10_000)
    out = applied(fitted(noise + 10**15, Standardize), noise + 10**15)
    np.testing.assert_allclose(out.ravel(), (noise - noise.mean()) / noise.std(), atol=5e-3)


def test_values_out_of_range_are_named():
    with pytest.raises(DataError, match="'a': inf cannot be scaled"):
        fitted([1, np.inf], Standardize)
    with pytest.raises(DataError, match=r"'a'.*try LogScale"):
        fitted([-1e200, 1e200], Standardize)
    with pytest.raises(DataError, match=r"'a': 1e\+60 cannot be scaled"):
        applied(fitted([1.0, 2.0], Standardize), [1e60])


def test_log_scale():
    values = np.array([-100, -1, 0, 0.5, 1e200, np.nan])
    logs = np.sign(values) * np.log1p(np.abs(values))
    plain = applied(fitted(values, LogScale, standardize=False), values)
    np.testing.assert_allclose(plain.ravel(), np.nan_to_num(logs), rtol=1e-6)
    expected = np.nan_to_num((logs - np.nanmean(logs)) / np.nanstd(logs))
    np.testing.assert_allclose(applied(fitted(values, LogScale), values).ravel(), expected, 1e-6)


def test_quantile_edges_are_exact_on_small_data():
    values = np.random.default_rng(0).lognormal(size=999)
    edges = np.quantile(values, np.arange(1, 8) / 8, method="inverted_cdf")
    pre = fitted(values, QuantileBuckets, buckets=8)
    assert applied(pre, values).ravel().tolist() == (np.digitize(values, edges, True) + 1).tolist()
    assert applied(pre, [np.nan, -np.inf, np.inf]).ravel().tolist() == [0, 1, 8]
    assert pre.sizes == {"out": [9]}


@pytest.mark.parametrize("arrange", [np.asarray, np.sort])
def test_quantile_buckets_are_level_on_large_data(arrange):
    values = arrange(np.random.default_rng(0).lognormal(size=700_001))
    shares = np.bincount(applied(fitted(values, QuantileBuckets), values).ravel()) / len(values)
    np.testing.assert_allclose(shares[1:], 0.1, atol=5e-4)


@pytest.mark.parametrize(
    ("values", "size"),
    [([0] * 99 + [1], 3), ([0] + [1] * 99, 3), ([5] * 9, 2), ([np.nan], 2)],
)
def test_equal_values_leave_no_bucket_empty(values, size):
    assert fitted(values, QuantileBuckets).sizes == {"out": [size]}


def test_vocabulary_is_sorted_and_keeps_zero_for_unknown_and_missing():
    pre = fitted(["b", "é", "", "a", "B", "b"], Vocabulary)
    asked = ["B", "a", "b", "é", "", "c", "a\0"]
    expected = [1, 2, 3, 4, 0, 0, 0]
    for column in (asked, np.array(asked, TEXT), [text.encode() for text in asked]):
        assert applied(pre, column).ravel().tolist() == expected
    assert applied(pre, np.array(["a", None, np.nan], object)).ravel().tolist() == [2, 0, 0]
    assert applied(pre, np.array(["a", "b"])).ravel().tolist() == [2, 3]
    assert pre.sizes == {"out": [5]}


@pytest.mark.parametrize("limit", [1 << 30, 20_000])
@pytest.mark.parametrize(("min_count", "max_size"), [(1, None), (3, None), (1, 500), (4, 2)])
@pytest.mark.parametrize("text", [True, False])
def test_vocabulary_agrees_with_a_counter(monkeypatch, tmp_path, limit, min_count, max_size, text):
    monkeypatch.setattr(_counts, "MEMORY_LIMIT", limit)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    numbers = (np.random.default_rng(0).zipf(1.15, 6000) % 50_000 - 9).tolist()
    values = ["x" * (n % 23) + str(n) for n in numbers] if text else numbers
    ranked = sorted((-n, v) for v, n in Counter(values).items() if n >= min_count)
    kept = sorted(value for _, value in ranked[: max_size and max_size - 1])
    ids = {value: number for number, value in enumerate(kept, 1)}
    pre = Preprocessor.fit(in_blocks(values, 1500), {"out": Vocabulary("a", min_count, max_size)})
    assert applied(pre, values).ravel().tolist() == [ids.get(value, 0) for value in values]
    assert list(tmp_path.iterdir()) == []


def test_keys_that_differ_in_one_byte_differ():
    values = ["a" * i + "b" + "a" * (n - i) for n in range(40) for i in range(n + 1)]
    assert len(np.unique(applied(fitted(values, Vocabulary), values))) == len(values)


def test_equal_numbers_are_one_category_in_any_dtype():
    pre = fitted(np.array([-3, 0, 7], np.int8), Vocabulary)
    assert applied(pre, [7.0, -0.0, np.nan, 7.5, -3.0]).ravel().tolist() == [3, 2, 0, 0, 1]
    assert applied(pre, np.array([7, 2**64 - 3], np.uint64)).ravel().tolist() == [3, 0]
    assert applied(pre, [7, None]).ravel().tolist() == [3, 0]


@pytest.mark.parametrize(
    "values", [np.array([1, 2**63, 2**64 - 1], np.uint64), [2**62, 2**62 + 1], [0.1, 1e19, 1e30]]
)
def test_large_and_fractional_categories_survive_json(values):
    pre = Preprocessor.from_json(fitted(values, Vocabulary).to_json())
    assert applied(pre, values).ravel().tolist() == list(range(1, len(values) + 1))


def test_bytes_that_are_not_utf8_survive_json():
    values = [b"a", b"\xff", b"\xfe"]
    pre = Preprocessor.from_json(fitted(values, Vocabulary).to_json())
    assert applied(pre, values).ravel().tolist() == [1, 3, 2]


def test_a_request_is_rounded_as_training_was():
    pre = fitted(np.array([0.1, 0.2], np.float32), Vocabulary)
    assert applied(pre, [0.2, 0.1, None]).ravel().tolist() == [2, 1, 0]


def test_text_never_stands_for_a_number():
    with pytest.raises(DataError, match="'a': it was fitted on numbers, not '7'"):
        applied(fitted([7], Vocabulary), ["7"])
    with pytest.raises(DataError, match="'a': it was fitted on text, not 7"):
        applied(fitted(["7"], Vocabulary), [7])
    with pytest.raises(DataError, match="'a': '7' is not a number"):
        applied(fitted([7], Standardize), ["7"])


def test_lists_of_tokens_keep_their_shape():
    blocks = [{"a": [["b", "a"]]}, {"a": [["c"], ["a", "a", "d"]]}]
    pre = Preprocessor.fit(blocks, {"out": Vocabulary("a")})
    assert applied(pre, Ragged.from_rows([["d"], ["a", "?"]])).tolist() == [[4], [1, 0]]
    assert applied(pre, [["c", "b", ""]]).tolist() == [[3, 2, 0]]
    assert pre.input_schema["a"].shape == (None,)


@pytest.mark.parametrize("unit", ["s", "us", "ns"])
def test_time_parts_agree_with_datetime(unit):
    seconds = np.random.default_rng(0).integers(-(2**31), 2**32, 500)
    dates = ["year", "quarter", "month", "day", "day_of_year", "weekday"]
    moments = seconds.astype("datetime64[s]").astype(f"datetime64[{unit}]")
    times = [datetime.fromtimestamp(second, UTC) for second in seconds.tolist()]
    first = min(times).year
    expected = [
        [
            *(t.year - first + 1, (t.month + 2) // 3, t.month, t.day, t.timetuple().tm_yday),
            *(t.isoweekday(), t.hour + 1, t.minute + 1, t.second + 1),
        ]
        for t in times
    ]
    pre = fitted(moments, TimeParts, parts=[*dates, "hour", "minute", "second"])
    assert applied(pre, moments).tolist() == expected
    assert applied(pre, times).tolist() == expected
    assert pre.sizes["out"][1:] == [5, 13, 32, 367, 8, 25, 61, 61]


def test_gaps_and_unseen_years_give_zero():
    pre = fitted(np.array(["2020-05-01", "NaT"], "M8[D]"), TimeParts, parts=["year", "month"])
    asked = np.array(["2019-02-01", "2020-03-01", "2021-04-01", "NaT"], "M8[D]")
    assert applied(pre, asked).tolist() == [[0, 2], [1, 3], [0, 4], [0, 0]]


@pytest.mark.parametrize("make", [Standardize, LogScale, QuantileBuckets, Vocabulary])
def test_the_fit_does_not_depend_on_where_blocks_are_cut(make):
    values = np.random.default_rng(0).normal(size=80_000).round(3)
    fits = [Preprocessor.fit(in_blocks(values, n), {"out": make("a")}) for n in (977, 80_000)]
    assert fits[0].to_json() == fits[1].to_json()


@pytest.mark.parametrize(
    ("make", "values", "message"),
    [
        (Standardize, ["a"], "Standardize needs numbers"),
        (QuantileBuckets, [[1], [2, 3]], "QuantileBuckets needs numbers"),
        (TimeParts, ["2020-01-01"], "declare the column as Timestamp"),
        (Vocabulary, np.array(["2020"], "M8[D]"), "use TimeParts"),
        (Vocabulary, [1, np.inf], "an infinite number"),
    ],
)
def test_a_column_of_the_wrong_kind_is_named(make, values, message):
    with pytest.raises(DataError, match=f"column 'a': .*{message}"):
        fitted(values, make)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Standardize([]),
        lambda: Standardize({"a", "b"}),
        lambda: Vocabulary("a", min_count=0),
        lambda: Vocabulary("a", max_size=1),
        lambda: QuantileBuckets("a", 10**9),
        lambda: TimeParts("a", ["fortnight"]),
    ],
)
def test_bad_options_raise_at_once(make):
    with pytest.raises((TypeError, ValueError)):
        make()
