import datetime
import pickle

import numpy as np
import pytest

from feedline.core import GeneratorDataset, PipelineError, from_arrays, from_source
from feedline.core._internal.stages.splitting.row_set import RowSetBuilder
from feedline.core.errors import DataError, StateError
from feedline.core.extend import ChunkedTable
from feedline.schema import Schema, feature_of


def logs(count=600):
    rng = np.random.default_rng(0)
    user, shop = rng.integers([[150], [3]], size=(2, 2000))[:, :count]
    day = np.datetime64("2024-01-01") + np.arange(count) * 7 % 30
    return {"id": np.arange(count), "user": user, "shop": shop.astype("T"), "day": day}


def ids(ds):
    return ds.to_arrays()["id"].tolist()


class InChunks(ChunkedTable):
    def __init__(self, rows):
        self.rows, self.reads = rows, []
        self.schema = Schema({name: feature_of(column) for name, column in rows.items()})

    chunk_lengths = (50,) * 12

    def read_chunk(self, index, columns):
        self.reads.append(index)
        return {name: self.rows[name][index * 50 :][:50] for name in columns}


def generated(rows):
    return GeneratorDataset(lambda: zip(*rows.values(), strict=True), list(rows))


def parts_of(keys, **options):
    parts = from_arrays({"id": np.arange(len(keys)), "key": keys}).split(
        [0.25] * 4, key="key", **options
    )
    return [ids(part) for part in parts]


def test_the_hash_is_the_documented_one():
    xxhash = pytest.importorskip("xxhash")
    rows = logs() | {"size": np.arange(-300, 300) / 4}
    columns = [rows[name].tolist() for name in ("user", "shop", "day", "size")]
    keys = [f"5/0\0{u}\0{s}\0{d}\0{size:g}" for u, s, d, size in zip(*columns, strict=True)]
    is_first = [xxhash.xxh64_intdigest(key.encode()) >> 32 < round(0.7 * 2**32) for key in keys]
    first, _ = from_arrays(rows).split(0.7, key=["user", "shop", "day", "size"], seed=5)
    assert ids(first) == np.flatnonzero(is_first).tolist()


def test_the_hash_never_changes():
    assert parts_of(np.arange(16)) == [[2, 4, 6, 11, 12], [0, 15], [5, 7, 10, 13], [1, 3, 8, 9, 14]]


def test_a_key_keeps_its_part_as_the_data_grows():
    small, large = (from_arrays(logs(n)).split(0.8, key="user") for n in (600, 2000))
    for before, after in zip(small, large, strict=True):
        assert ids(before) == ids(after)[: len(before)]
    assert set(large[0].to_arrays()["user"]).isdisjoint(large[1].to_arrays()["user"])


@pytest.mark.parametrize("dtype", ["i1", "u2", "u8", "f2", "f4", "f8", "T", "U3", "S3", "O"])
def test_the_type_of_a_column_does_not_move_its_keys(dtype):
    assert parts_of(np.arange(100).astype(dtype)) == parts_of(np.arange(100))


def test_nor_do_gaps_units_or_extreme_values():
    numbers = [*range(-40, 40), -(2**63), 2**62]
    assert parts_of(np.array([*numbers, np.nan])) == parts_of([*map(str, numbers), ""])
    large = [2**64 - n for n in range(1, 40)]
    assert parts_of(np.array(large, np.uint64)) == parts_of(list(map(str, large)))
    tenths = np.arange(50) / 10
    assert parts_of(tenths.astype(np.float32)) == parts_of(tenths)
    days = np.arange(50).astype("M8[D]")
    days[7] = "NaT"
    assert parts_of(days) == parts_of(days.astype("M8[ns]"))
    assert parts_of(days) == parts_of([str(day or "") for day in days.tolist()])


def test_shares_hold_also_in_a_second_split_by_the_same_key():
    rest, test = from_arrays({"id": np.arange(20_000)}).split(0.8, key="id")
    sizes = [len(part) for part in (*rest.split(0.75, key="id"), test)]
    assert np.allclose(sizes, [12_000, 4_000, 4_000], rtol=0.04)


_BY_VALUE = [{"fractions": [0.5, 0.3, 0.2], "key": "user"}, {"by": "day", "at": "2024-01-20"}]


@pytest.mark.parametrize("how", _BY_VALUE)
def test_tables_chunks_and_streams_have_the_same_parts_in_file_order(how):
    expected = [ids(part) for part in from_arrays(logs()).split(**how)]
    assert sorted(id for part in expected for id in part) == list(range(600))
    assert expected == [sorted(part) for part in expected]
    chunked = from_source(InChunks(logs()))
    for ds in (chunked, chunked.drop_missing(), generated(logs()).map(lambda v: v, "id")):
        assert [ids(part) for part in ds.split(**how)] == expected


@pytest.mark.parametrize("how", _BY_VALUE)
def test_a_part_is_shuffled_by_chunks(how):
    source = InChunks(logs())
    part = from_source(source).drop_missing("user").split(**how)[0]
    found = ids(part.shuffle(chunks=1))
    assert sorted(found) == ids(part) != found
    assert np.count_nonzero(np.diff(np.array(found) // 50)) == 11


@pytest.mark.parametrize("make", [from_arrays, generated])
def test_a_part_resumes_and_knows_its_own_states(make):
    train, test = (part.batch(16) for part in make(logs()).split(0.5, key="user"))
    batches = iter(train)
    next(batches)
    state = batches.state_dict()
    assert [b[0 if make is generated else "id"].tolist() for b in train.iterator(state=state)] == [
        b[0 if make is generated else "id"].tolist() for b in batches
    ]
    with pytest.raises(StateError):
        test.iterator(state=state)


def test_a_random_key_in_a_stream_is_refused():
    noisy = generated(logs()).random_map(lambda user, rng: user + rng.integers(9), "user")
    with pytest.raises(PipelineError, match="Put split before it"):
        noisy.split(0.5, key="user")
    assert ids(noisy.split(0.5, key="id")[0]) == ids(from_arrays(logs()).split(0.5, key="id")[0])


@pytest.mark.parametrize(
    "at",
    [
        "2024-01-20",
        "2024-01-19T00:00:01",
        "2024-01-20T02:00+02:00",
        datetime.date(2024, 1, 20),
        datetime.datetime(2024, 1, 20),
        [np.datetime64("2024-01-20")],
    ],
)
def test_the_later_part_begins_at_the_cut(at):
    train, test = pickle.loads(pickle.dumps(from_arrays(logs()).split(by="day", at=at)))
    assert str(train.to_arrays()["day"].max()) == "2024-01-19"
    assert str(test.to_arrays()["day"].min()) == "2024-01-20"


def test_a_cut_is_compared_in_the_unit_of_its_column():
    days = np.array(["2024-01-01", "2024-01-02", "9999-12-31"], "M8[D]")
    ds = from_arrays({"id": range(3), "day": days, "since": days - days[0]})
    assert ids(ds.split(by="day", at="2024-01-01T00:00:00.000000001")[0]) == [0]
    assert ids(ds.split(by="since", at=datetime.timedelta(hours=25))[0]) == [0, 1]
    fine = from_arrays({"day": days[:2].astype("M8[ns]")})
    with pytest.raises(PipelineError, match="cannot hold"):
        len(fine.split(by="day", at=["2024-01-02", "9999-01-01"])[0])


@pytest.mark.parametrize("cut", [{"at": [10, 20]}, {"fractions": [1 / 3] * 3}])
def test_a_gap_comes_off_the_end_of_the_earlier_part(cut):
    ds = from_arrays({"id": np.arange(30, dtype=np.uint8)[::-1]})
    parts = [sorted(ids(part)) for part in ds.split(by="id", gap=3, **cut)]
    assert parts == [[*range(7)], [*range(10, 17)], [*range(20, 30)]]
    with pytest.raises(PipelineError, match="empty"):
        len(ds.split(by="id", gap=12, **cut)[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either fractions"),
        ({"fractions": 0.5, "by": "day", "at": "2024"}, "either fractions"),
        ({"at": 3}, "go with by="),
        ({"fractions": 0.5, "gap": 1}, "go with by="),
        ({"fractions": 0.5, "key": "user", "group": "user"}, "one of"),
        ({"fractions": 0.5, "key": []}, "at least one column"),
        ({"by": "id", "at": [5, 5]}, "later than the one before"),
        ({"by": "day", "at": "20.1.2024"}, "takes a number, a date"),
        ({"by": "day", "at": 5}, "holds times"),
        ({"by": "id", "at": "2024-01"}, "holds int64 numbers"),
        ({"by": "day", "at": "2024-01-09", "gap": 2}, "holds times"),
        ({"by": "day", "at": "2024-01-09", "gap": "1mo"}, "in days"),
        ({"by": "id", "at": 9, "gap": -1}, "negative"),
        ({"by": "day", "at": "2025"}, r"empty, with \[600, 0\] rows"),
        ({"by": "shop", "at": 1}, "Timestamp"),
        ({"fractions": [0.25] * 4, "key": "shop"}, "few keys"),
    ],
)
def test_bad_arguments_are_explained(options, message):
    with pytest.raises((PipelineError, DataError), match=message):
        len(from_arrays(logs()).split(**options)[0])


@pytest.mark.parametrize("how", ["stratify", "group"])
def test_several_columns_act_as_one_that_joins_them(how):
    rows = logs()
    rows["both"] = rows["shop"].astype(int) * 1000 + rows["user"]
    ds = from_source(InChunks(rows))
    several, one = (ds.split(0.7, **{how: names}) for names in (["shop", "user"], "both"))
    assert list(map(ids, several)) == list(map(ids, one))


@pytest.mark.parametrize("how", [{}, {"stratify": "shop"}, {"group": "user"}, {"key": "user"}])
def test_each_row_is_tested_in_one_fold_and_trained_on_in_the_others(how):
    ds = from_arrays(logs())
    folds = [(ids(train), ids(test)) for train, test in ds.folds(4, seed=2, **how)]
    assert [test for _, test in folds] == list(map(ids, ds.split([0.25] * 4, seed=2, **how)))
    assert all(sorted(train + test) == list(range(600)) for train, test in folds)


def test_folds_in_time_are_those_of_scikit_learn():
    selection = pytest.importorskip("sklearn.model_selection")
    expected = selection.TimeSeriesSplit(4, gap=3).split(np.arange(100))
    found = from_arrays({"id": np.arange(100)}).folds(4, by="id", gap=3)
    assert [list(map(ids, pair)) for pair in found] == [[list(p) for p in e] for e in expected]


@pytest.mark.parametrize("between", [lambda ds: ds, lambda ds: ds.map(lambda v: v, "id").cache()])
def test_slices_of_unbatched_rows_are_distinct(between):
    ds = from_arrays({"id": np.arange(20)})
    rows = between(ds.batch(8)).unbatch()
    parts = rows.take(5).concat(rows.skip(5)).split(0.5)
    assert sorted(ids(parts[0]) + ids(parts[1])) == list(range(20))
    with pytest.raises(PipelineError, match="2 rows in common"):
        len(rows.take(7).concat(rows.skip(5)).split(0.5)[0])
    with pytest.raises(PipelineError, match="in common"):
        len(rows.concat(ds).split(0.5)[0])


@pytest.mark.parametrize("density", [0.001, 0.1, 0.9, 1])
def test_a_row_set_agrees_with_numpy(density):
    rng = np.random.default_rng(0)
    mask, builder = rng.random(256 * 40) < density, RowSetBuilder()
    for part in np.split(mask, np.sort(rng.integers(len(mask), size=20))):
        builder.add(part)
    rows, expected, places = builder.finish(), np.flatnonzero(mask), np.arange(len(mask) + 300)
    every = np.arange(len(rows))
    for positions in (every, every[::3], every[::-1], every.repeat(2), rng.permutation(every)):
        assert np.array_equal(rows[positions], expected[positions])
    assert np.array_equal(rows.count_before(places), np.searchsorted(expected, places))
    assert np.array_equal(rows.contains(places), np.isin(places, expected))


@pytest.mark.parametrize(
    "how",
    [
        {"fractions": 0.7, "group": "user"},
        {"fractions": 0.7, "stratify": "shop"},
        {"fractions": 0.7, "key": ["user", "shop"]},
        {"fractions": 0.7, "by": "day", "gap": "2d"},
        {"by": "day", "at": "2024-01-20", "gap": "2d"},
    ],
)
def test_members_do_not_depend_on_how_the_rows_are_chunked(how):
    whole, chunked = from_arrays(logs()), from_source(InChunks(logs()))
    assert list(map(ids, whole.split(**how))) == list(map(ids, chunked.split(**how)))


def test_a_column_that_changes_its_type_has_groups_but_no_times():
    def users(block):
        user = block["id"] % 10
        return {"user": user / 1 if block["id"][0] else user}

    rows = from_arrays({"id": np.arange(100_000)}).map_batches(users)
    first, second = (set(part.to_arrays()["user"]) for part in rows.split(0.5, group="user"))
    assert len(first) == len(second) == 5 and first.isdisjoint(second)
    with pytest.raises(DataError, match="'user' has one type"):
        len(rows.split(0.5, by="user")[0])
