"""No target and no series is in two parts, whichever of split and window comes first."""

import numpy as np
import pytest

from feedline.core import GeneratorDataset, PipelineError, from_arrays
from feedline.core.errors import DataError


def rows(lengths=(40, 9, 25, 6, 31, 12)):
    hour = np.concatenate([np.arange(length) for length in lengths])
    site = np.repeat(np.arange(len(lengths)), lengths)
    return from_arrays({"site": site, "hour": hour, "id": 100 * site + hour})


def windows(ds, **options):
    return ds.window("id", 4, horizon=2, **{"group": "site", "time": "hour"} | options)


def values(ds, name="id_future"):
    return set(ds.to_arrays()[name].ravel().tolist())


@pytest.mark.parametrize("how", ["group", "key"])
@pytest.mark.parametrize("seed", range(1, 7))
def test_windows_hold_out_the_series_that_their_rows_do(how, seed):
    ds = rows([40, 9, 25, 6, 31, 12] * 4)
    parts = (each.split(0.6, seed=seed, **{how: "site"}) for each in (ds, windows(ds)))
    for of_rows, of_windows in zip(*parts, strict=True):
        assert values(of_rows, "site") == values(of_windows, "site")


@pytest.mark.parametrize("first", [{"by": "hour"}, {"group": "site"}, {"key": "site"}])
@pytest.mark.parametrize("second", [{"by": "hour"}, {"group": "site"}, {"key": "site"}])
@pytest.mark.parametrize("number", [0, 1])
def test_a_part_of_windows_is_divided_again_by_its_own_rows(first, second, number):
    ds = rows([60, 52, 57] * 8)
    of_rows, of_windows = (
        each.split(0.5, **first)[number].split(0.6, **second) for each in (ds, windows(ds))
    )
    for own_rows, own_windows in zip(of_rows, of_windows, strict=True):
        # A series has no target in its first four rows.
        expected = {each for each in values(own_rows, "id") if each % 100 >= 4}
        assert values(own_windows) == expected


@pytest.mark.parametrize("hide", [lambda ds: ds.cache(), lambda ds: ds.take(60)])
def test_a_group_is_followed_through_any_stage(hide):
    rewritten = windows(rows()).map_batches(lambda block: block | {"site": block["hour"]})
    with pytest.raises(PipelineError, match="could leak"):
        hide(rewritten).split(0.5, key="site")
    swapped = windows(rows()).rename({"site": "hour", "hour": "site"})
    with pytest.raises(PipelineError, match="would leak"):
        hide(swapped).split(0.5, key="site")
    train, test = hide(swapped).split(0.5, group="hour")
    assert values(train, "hour").isdisjoint(values(test, "hour"))


def test_events_cannot_tell_where_a_split_has_left_rows_out():
    with pytest.raises(PipelineError, match="split in group="):
        windows(rows().split(0.8, key="id")[0], every="any")


@pytest.mark.parametrize("cut", [{"at": 10}, {"fractions": 0.5}])
@pytest.mark.parametrize("number", [0, 1])
def test_a_split_in_time_finds_rows_that_are_out_of_order(cut, number):
    newest_first = from_arrays({"hour": np.arange(20)[::-1], "id": np.arange(20)})
    for ds in (newest_first, rows([20, 20])):
        with pytest.raises(DataError, match="backwards in time"):
            len(ds.split(by="hour", **cut)[number].window("id", 3))
        with pytest.raises(DataError, match="backwards in time"):
            len(ds.window("id", 3).split(by="hour", **cut)[number])
    part = rows([20, 20]).split(by="hour", **cut)[number]
    assert values(windows(part, time=None)) == values(windows(part))


@pytest.mark.parametrize("is_stream", [False, True])
def test_a_key_that_is_drawn_anew_is_refused(is_stream):
    ds = rows()
    if is_stream:
        ds = GeneratorDataset(lambda: ({"id": i} for i in range(99)))

    def with_noise(block):
        return block | {"noise": np.random.default_rng().integers(0, 50, len(block["id"]))}

    with pytest.raises(PipelineError, match="several parts"):
        ds.map_batches(with_noise).split(0.5, key="noise")
    train, test = ds.map_batches(with_noise).split(0.5, key="id")
    assert values(train, "id").isdisjoint(values(test, "id"))


def test_new_rows_beside_an_old_part_go_where_their_keys_have_gone():
    ds = from_arrays({"id": np.arange(500)})
    train, test = ds.split(0.8, key="id")
    assert values(train.concat(ds).split(0.8, key="id")[1], "id") == values(test, "id")


@pytest.mark.parametrize("make", [lambda ds: ds, lambda ds: ds.skip(7)])
def test_held_windows_know_the_numbers_of_their_rows(make):
    def fail(ids):
        if ids[-1] == 30:
            raise ValueError("no")
        return ids

    with pytest.raises(Exception, match="row 30"):
        list(windows(make(rows())).shuffle().map(fail, "id"))
