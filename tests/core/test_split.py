import numpy as np
import pytest

from feedline.core import GeneratorDataset, PipelineError, from_arrays


def table(n=200):
    rng = np.random.default_rng(0)
    return from_arrays(
        {
            "id": np.arange(n),
            "label": (np.arange(n) % 10 == 0).astype(int),
            "user": rng.integers(30, size=n).astype(str),
            "day": rng.integers(40, size=n).astype("datetime64[D]"),
        }
    )


def column(ds, name="id"):
    return ds.to_arrays()[name].tolist()


@pytest.mark.parametrize("how", [{}, {"stratify": "label"}, {"group": "user"}, {"by": "day"}])
def test_parts_hold_each_row_once_in_every_epoch(how):
    parts = [part.shuffle() for part in table().split([0.6, 0.3, 0.1], seed=4, **how)]
    first, second = ([sorted(column(part)) for part in parts] for _ in range(2))
    assert first == second
    assert sorted(v for part in first for v in part) == list(range(200))
    assert [len(part) for part in parts] == list(map(len, first))
    assert np.allclose(list(map(len, first)), [120, 60, 20], atol=8)


def test_stratify_keeps_proportions():
    assert [sum(column(p, "label")) for p in table().split([0.75, 0.25], stratify="label")] == [
        15,
        5,
    ]


def test_groups_stay_together():
    train, test = table().split(0.8, group="user")
    assert set(column(train, "user")).isdisjoint(column(test, "user"))


def test_a_time_split_never_cuts_a_moment_in_two():
    parts = table().split({"train": 0.8, "test": 0.2}, by="day")
    assert max(column(parts["train"], "day")) < min(column(parts["test"], "day"))


def test_the_seed_chooses_the_members():
    assert set(column(table().split(0.5)[0])) != set(column(table().split(0.5, seed=1)[0]))


@pytest.mark.parametrize("ds", [table().shuffle(), table().repeat(2), table().shard(2, 0)])
def test_split_refuses_to_follow_what_would_leak(ds):
    with pytest.raises(PipelineError, match="Split first"):
        ds.map(lambda row: row).split(0.5)


def test_a_filtered_table_is_cached_once_for_all_parts():
    calls = []
    train, test = table().filter(lambda v: calls.append(v) or v % 2, "id").split(0.5)
    assert sorted(column(train) + column(test)) == list(range(1, 200, 2))
    assert len(calls) == 200


def test_a_generator_is_told_to_cache():
    with pytest.raises(PipelineError, match=r"cache\(\)"):
        GeneratorDataset(lambda: iter(range(5)), ["v"]).split(0.5)


@pytest.mark.parametrize("fractions", [[0.5, 0.4], [80, 20], [1.5, -0.5], [float("nan"), 1]])
def test_fractions_must_add_up(fractions):
    with pytest.raises(PipelineError, match="add up to 1"):
        table().split(fractions)


def test_split_refuses_to_follow_oversampling():
    with pytest.raises(PipelineError, match="repeats rows"):
        table().sample([0, 1, 2, 2]).split(0.5)
    assert list(map(len, table().sample([0, 1, 2, 3]).split(0.5))) == [2, 2]


def test_a_split_moves_ahead_of_a_random_map_that_follows_a_filter():
    kept = from_arrays({"v": range(12)}).filter(lambda v: v % 3, "v")
    noisy = kept.random_map(lambda v, rng: v + rng.random() / 2, "v")
    for plain, part in zip(kept.split(0.5), noisy.split(0.5), strict=True):
        assert part.to_arrays()["v"].astype(int).tolist() == plain.to_arrays()["v"].tolist()
