"""`map(on_error="skip")`."""

import numpy as np
import pytest

from feedline.core import UserCodeError, from_arrays

ROWS = 900
GOOD = [v for v in range(ROWS) if v % 7]


def numbers():
    return from_arrays({"v": np.arange(ROWS), "id": np.arange(ROWS)})


def picky(v):
    if v % 7 == 0:
        raise ValueError(f"{v} is no good")
    return -v


@pytest.mark.parametrize(
    "options",
    [{}, {"num_parallel_workers": 2}, {"num_parallel_workers": 3, "executor": "thread"}],
)
def test_rows_that_fail_are_left_out_whole_and_counted_for_each_pass(options):
    ds = numbers().map(picky, "v", on_error="skip", **options).batch(32)
    for _ in range(2):
        found = ds.to_arrays()
        assert found["id"].tolist() == (-found["v"]).tolist() == GOOD
        assert ds.skipped.count == ROWS - len(GOOD)
    assert "row 7: ValueError: 7 is no good" in str(ds.skipped.places[1])


def test_a_look_at_the_schema_leaves_the_count_alone():
    ds = numbers().map(picky, "v", on_error="skip")
    list(ds)
    assert (list(ds.schema), ds.skipped.count) == (["v", "id"], ROWS - len(GOOD))


def test_the_rows_are_left_out_even_if_the_result_is_not_used():
    assert (
        numbers().map(picky, "v", on_error="skip").select("id").to_arrays()["id"].tolist() == GOOD
    )


def test_a_shuffle_may_follow():
    ds = numbers().map(picky, "v", on_error="skip").shuffle(seed=1)
    for epoch in range(2):
        order = [row["id"] for row in numbers().shuffle(seed=1).iterator(epoch=epoch)]
        assert ds.to_arrays()["id"].tolist() == [v for v in order if v % 7]


def test_a_row_draws_the_same_whichever_others_fail():
    draws = numbers().random_map(lambda v, rng: rng.random(), "v").to_arrays()["v"]
    ds = numbers().random_map(lambda v, rng: picky(v) * 0 + rng.random(), "v", on_error="skip")
    assert ds.to_arrays()["v"].tolist() == draws[GOOD].tolist()


def test_an_error_of_an_earlier_stage_is_not_skipped():
    with pytest.raises(UserCodeError, match="0 is no good"):
        list(numbers().map(picky, "v").map(int, "v", on_error="skip"))


@pytest.mark.parametrize(
    ("raised", "seen"), [(MemoryError, UserCodeError), (KeyboardInterrupt, KeyboardInterrupt)]
)
def test_what_is_no_fault_of_the_row_is_not_skipped(raised, seen):
    def fail(v):
        raise raised

    with pytest.raises(seen):
        list(numbers().map(fail, "v", on_error="skip"))


def test_an_unknown_choice_is_refused():
    with pytest.raises(ValueError, match="'raise' or 'skip'"):
        numbers().map(picky, "v", on_error="ignore")
