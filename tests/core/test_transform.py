"""Stages of the user's own, with `Dataset.apply`."""

import re
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pytest

from feedline.core import StateError, UserCodeError, from_arrays
from feedline.core.extend import Transform

ROWS = 500


def table():
    return from_arrays({"x": np.arange(ROWS), "name": [f"row {n}" for n in range(ROWS)]})


@dataclass(frozen=True)
class Scale(Transform):
    factor: object
    input_columns = ("x",)

    def apply(self, block):
        assert list(block) == ["x"]
        return {"y": block["x"] * self.factor}


@dataclass(frozen=True)
class Keys(Transform):
    seed: int = 0

    def apply(self, block, keys):
        return block | {"key": keys}


def transform_of(function):
    class Own(Transform):
        def apply(self, block):
            return function(block)

    return Own()


@pytest.mark.parametrize(
    "stages",
    [
        lambda ds: ds.apply(Scale(3)).select("y"),
        lambda ds: ds.select("x").apply(Scale(3)).batch(7),
        lambda ds: ds.batch(7).apply(Scale(3)),
        lambda ds: ds.map(int, "x").apply(Scale(3)).drop("x"),
        lambda ds: ds.drop_missing().apply(Scale(3)).prefetch(),
    ],
)
def test_it_gives_the_same_wherever_it_stands(stages):
    assert stages(table()).to_arrays()["y"].tolist() == list(range(0, 3 * ROWS, 3))


def test_its_results_join_the_other_columns_and_the_table_stays_a_table():
    ds = table().apply(Scale(0.5))
    assert (len(ds), ds[-1]) == (ROWS, {"x": 499, "name": "row 499", "y": 249.5})
    assert ds.schema["y"].dtype == np.float64
    found = ds.shuffle().to_arrays()
    assert found["y"].tolist() == (table().shuffle().to_arrays()["x"] / 2).tolist()


def test_changing_a_block_in_place_harms_neither_the_source_nor_a_cache():
    def negate(block):
        block["x"] *= -1
        return block

    for ds in table(), table().cache():
        for _ in range(2):
            assert ds.apply(transform_of(negate)).to_arrays()["x"].sum() == -sum(range(ROWS))


def test_keys_depend_on_the_seed_the_epoch_and_the_position_alone():
    def keys(ds, epoch=0):
        return [key for row in ds.iterator(epoch=epoch) for key in np.ravel(row["key"]).tolist()]

    ds = table().apply(Keys())
    first = keys(ds)
    assert len({*first, *keys(ds, 1), *keys(table().apply(Keys(1)))}) == 3 * ROWS
    assert keys(ds.batch(7)) == keys(table().drop_missing().apply(Keys())) == first
    assert keys(table().shard(3, 1).apply(Keys())) == first[1::3]
    assert len(set(keys(table().batch(7).apply(Keys())))) == ROWS


@pytest.mark.parametrize("key", [None, "one"])
def test_its_fields_decide_whether_a_cache_is_stale(key, tmp_path):
    for factor in 2, 3, np.array([4]), np.array([5]):
        assert table().apply(Scale(factor)).cache(tmp_path, key=key)[1]["y"] == factor


def test_its_fields_are_in_its_states_and_its_description():
    rows = iter(table().apply(Scale(2)))
    next(rows)
    assert next(table().apply(Scale(2)).iterator(state=rows.state_dict()))["y"] == 2
    with pytest.raises(StateError):
        table().apply(Scale(3)).iterator(state=rows.state_dict())
    assert "Scale(factor=2)" in repr(table().apply(Scale(2)))


@pytest.mark.parametrize(
    "function",
    [
        lambda block: {"x": block["x"][1:]},
        lambda block: block | {"y": np.zeros(len(block["x"]) + 1)},
        lambda block: block["x"],
        lambda block: {},
        lambda block: block["missing"],
    ],
)
def test_a_broken_contract_raises(function):
    with pytest.raises(UserCodeError, match="Own"):
        list(table().apply(transform_of(function)))


@pytest.mark.parametrize("given", [Scale, Transform(), lambda block: block])
def test_only_an_instance_with_its_own_apply_is_taken(given):
    with pytest.raises(TypeError, match="map_batches"):
        table().apply(given)


@dataclass(frozen=True)
class Stamp(Transform):
    setting: object

    def apply(self, block):
        return {"text": np.array([str(self.setting)] * len(block["x"]))}


@pytest.mark.parametrize(
    "make", [date.fromordinal, timedelta, Decimal, lambda n: re.compile("a" * n)]
)
def test_plain_values_of_the_standard_library_count_as_fields(make, tmp_path):
    first, second = (table().apply(Stamp(make(n))) for n in (1, 2))
    list(first.cache(tmp_path, key="one"))
    assert second.cache(tmp_path, key="one")[0] == {"text": str(make(2))}
    with pytest.raises(StateError):
        second.iterator(state=iter(first).state_dict())
