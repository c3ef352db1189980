"""Splits by a column of a table that is read in many chunks, and the splits that are refused."""

import numpy as np
import pytest

from feedline.core import PipelineError, from_arrays, from_source
from feedline.schema import DataError

ROWS, FRACTIONS = 5000, [0.6, 0.3, 0.1]
CODES = np.random.default_rng(0).integers(0, 700, ROWS)

KEYS = {
    "small integers": (CODES % 200 - 100).astype(np.int8),
    "ids that floats cannot tell apart": CODES.astype(np.uint64) + np.uint64(2**64 - 1000),
    "floats": (CODES - 350) / 7,
    "times": CODES.astype("datetime64[ms]"),
    "text": [f"a long common beginning {'é' * (code % 3)}{code // 3}" for code in CODES],
    "text that differs in NULs": [str(code // 2) + "\0" * (code % 2) for code in CODES],
    "bytes": [b"\xff" + int(code).to_bytes(2, "little") for code in CODES],
}


def in_chunks(keys, size):
    whole = from_arrays({"row": np.arange(ROWS), "key": keys})
    columns = whole.to_arrays()

    class Chunked:
        schema, threads = whole.schema, 2

        def __len__(self):
            return ROWS

        def rows_per_gather(self, names):
            return size

        def gather(self, indices, names):
            return {name: columns[name][indices] for name in names}

    return from_source(Chunked())


def members(name, **how):
    """Return the rows of each part, which must not depend on the chunks, and each row's rank."""
    keys = KEYS[name]
    found = [
        [part.to_arrays()["row"].tolist() for part in ds.split(FRACTIONS, seed=2, **how)]
        for ds in (
            in_chunks(keys, 97),
            in_chunks(keys, 1000),
            from_arrays({"row": range(ROWS), "key": keys}),
        )
    ]
    assert found[0] == found[1] == found[2]
    assert sorted(row for part in found[0] for row in part) == list(range(ROWS))
    exact = np.array(keys, object) if isinstance(keys, list) else keys
    return found[0], np.unique(exact, return_inverse=True)[1]


@pytest.mark.parametrize("name", KEYS)
def test_no_group_is_in_two_parts(name):
    parts, ranks = members(name, group="key")
    assert sum(len(np.unique(ranks[rows])) for rows in parts) == ranks.max() + 1
    for rows, fraction in zip(parts, FRACTIONS, strict=True):
        assert abs(len(rows) - fraction * ROWS) <= np.bincount(ranks).max()


@pytest.mark.parametrize("name", KEYS)
def test_each_class_keeps_its_share_to_within_a_row(name):
    parts, ranks = members(name, stratify="key")
    sizes = np.bincount(ranks)
    for rows, fraction in zip(parts, FRACTIONS, strict=True):
        assert (abs(np.bincount(ranks[rows], minlength=len(sizes)) - fraction * sizes) < 1).all()
        assert abs(len(rows) - fraction * ROWS) <= 2


@pytest.mark.parametrize("name", list(KEYS)[:4])
def test_parts_by_time_are_pieces_of_the_sorted_table(name):
    parts, ranks = members(name, by="key")
    assert np.array_equal(np.concatenate(parts), np.argsort(KEYS[name], kind="stable"))
    assert ranks[parts[0][-1]] < ranks[parts[1][0]] and ranks[parts[1][-1]] < ranks[parts[2][0]]


def test_missing_values_are_one_group_and_so_are_both_zeros():
    keys = np.array([np.nan, -np.nan, 0.0, -0.0, 1, 2, 3, 4])[np.arange(ROWS) // 625]
    for seed in range(8):
        first, _ = in_chunks(keys, 97).split(0.5, group="key", seed=seed)
        found = first.to_arrays()["key"]
        assert {np.isnan(found).sum(), (found == 0).sum()} <= {0, 1250}


WITH_GAPS = {
    "None among text": (None, "k{}".format, object),
    "NaN among text": (np.nan, "k{}".format, object),
    "None among integers": (None, int, object),
    "NaN among objects that are floats": (np.nan, float, object),
    "strings with None": (None, "k{}".format, np.dtypes.StringDType(na_object=None)),
    "strings with NaN": (np.nan, "k{}".format, np.dtypes.StringDType(na_object=np.nan)),
}


@pytest.mark.parametrize("how", ["group", "stratify"])
@pytest.mark.parametrize("name", WITH_GAPS)
def test_gaps_of_any_type_divide_the_rows_as_nan_does(name, how):
    gap, spell, dtype = WITH_GAPS[name]
    # Some chunks have only gaps, and some have none.
    codes = np.concatenate([np.zeros(300, int), CODES[300:4000] % 9, CODES[4000:] % 8 + 1])
    keys = np.array([spell(code) if code else gap for code in codes.tolist()], dtype)

    def rows_of_parts(ds):
        parts = ds.split(FRACTIONS, seed=1, **{how: "key"})
        return [part.select("row").to_arrays()["row"].tolist() for part in parts]

    expected = rows_of_parts(in_chunks(np.where(codes, codes, np.nan), 97))
    assert rows_of_parts(from_arrays({"row": range(ROWS), "key": keys})) == expected
    made = in_chunks(codes, 97).map(lambda row: row | {"key": keys[row["row"]]})
    assert rows_of_parts(made) == expected


def test_windows_take_the_rows_without_a_group_as_one_series():
    rows = from_arrays({"v": range(6), "g": np.array(["a", None] * 3, object)})
    windows = rows.window("v", 2, group="g").to_arrays()
    assert windows["v"].tolist() == [[0, 2], [2, 4], [1, 3], [3, 5]]


def test_groups_of_numbers_among_text_are_refused_by_name():
    rows = from_arrays({"user": np.array([1, "a", 2, "b"], object)})
    with pytest.raises(DataError, match="column 'user', values of the types 'int', 'str'"):
        len(rows.split(0.5, group="user")[0])


@pytest.mark.parametrize(
    ("keys", "plain"),
    [
        (np.array([np.int64(7), None, np.uint8(9), np.True_], object), ["7", "", "9", "1"]),
        (np.array(["a", None, "b"], np.dtypes.StringDType(na_object=None)), ["a", "", "b"]),
    ],
    ids=["NumPy's integers among None", "strings with None"],
)
def test_keys_with_gaps_hash_as_their_text(keys, plain):
    tables = [from_arrays({"row": range(len(plain)), "key": own}) for own in (keys, plain)]
    for seed in range(8):
        found, expected = (
            [
                row["row"]
                for row in ds.flat_map(lambda row: [row]).split(0.5, key="key", seed=seed)[0]
            ]
            for ds in tables
        )
        assert found == expected


def test_a_missing_time_in_a_late_chunk_is_named():
    times = np.where(np.arange(ROWS) == 4321, np.nan, CODES)
    with pytest.raises(DataError, match="row 4321"):
        len(in_chunks(times, 97).split(0.5, by="key")[0])


@pytest.mark.parametrize(
    ("keys", "how", "cause"),
    [
        ([1, 2, 3], {}, "only 3 rows"),
        ([1, 2, 3], {"stratify": "key"}, "only 3 rows"),
        (["a", "b"] * 50, {"group": "key"}, "same 'key' stay together"),
        ([1] * 99 + [2], {"by": "key"}, "same 'key' stay together"),
    ],
)
def test_an_empty_part_raises_with_its_cause(keys, how, cause):
    with pytest.raises(PipelineError, match=cause):
        len(from_arrays({"key": keys}).split([0.8, 0.1, 0.1], **how)[0])


def test_a_part_that_was_asked_to_be_empty_is():
    assert [len(part) for part in from_arrays({"v": range(9)}).split([1, 0])] == [9, 0]


@pytest.mark.parametrize(
    "again",
    [
        lambda ds: ds.take(5),
        lambda ds: ds.filter(lambda v: v < 5, "v").map(lambda v: -v, "v"),
        lambda ds: ds.filter(lambda v: v < 5, "v").cache(),
        lambda ds: ds.split(0.1)[0],
        lambda ds: from_arrays({"v": [99]}).concat(ds.skip(45)),
    ],
)
def test_rows_that_concat_gives_twice_are_refused(again):
    ds = from_arrays({"v": np.arange(50)})
    with pytest.raises(PipelineError, match="5 rows in common"):
        len(ds.concat(again(ds)).split(0.5)[0])


def test_other_rows_of_the_same_table_are_not_refused():
    ds = from_arrays({"v": np.arange(50)})
    first, second, _ = ds.split([0.4, 0.4, 0.2])
    even, odd = (ds.filter(lambda v, rest=rest: v % 2 == rest, "v") for rest in range(2))
    for whole, count in (first.concat(second), 40), (even.concat(odd), 50):
        assert len({row["v"] for part in whole.split(0.5) for row in part}) == count
