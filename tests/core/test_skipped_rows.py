"""`map(on_error="skip")`."""

import errno
import sqlite3
from urllib.error import HTTPError

import numpy as np
import pytest

from feedline.core import PipelineError, UserCodeError, from_arrays
from feedline.core.extend import RowError, Transform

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


def on_two_ranks(stage_of_rank):
    ranks = [stage_of_rank(numbers(), rank).shard(2, rank) for rank in range(2)]
    return sorted(v for rows in ranks for v in rows.to_arrays()["id"].tolist())


@pytest.fixture
def hiccup(tmp_path):
    """A file, which stands for a failure outside the program. `fail_once` removes it."""
    (path := tmp_path / "hiccup").touch()
    return path


def fail_once(hiccup):
    if hiccup.exists():
        hiccup.unlink()
        raise ValueError("a hiccup")


def test_a_row_that_fails_once_on_one_rank_is_kept_by_all(hiccup):
    def stage(rows, rank):
        def flaky(row, rng):
            value, draw = picky(row.pop("v")), rng.random()
            if rank and value == -100:
                fail_once(hiccup)
            return row | {"id": row["id"] + draw}

        return rows.random_map(flaky, on_error="skip")

    found = on_two_ranks(stage)
    assert not hiccup.exists() and list(map(int, found)) == GOOD
    assert found == stage(numbers(), 0).to_arrays()["id"].tolist()


def test_the_second_try_gets_an_array_as_it_was(hiccup):
    def doubled(x):
        x *= 2
        fail_once(hiccup)
        return x

    rows = from_arrays({"x": np.ones((4, 2))}).map(doubled, "x", on_error="skip").shard(2, 0)
    assert rows.to_arrays()["x"].tolist() == [[2, 2], [2, 2]]


def test_a_function_that_remembers_its_calls_gets_no_second_try():
    class Differences:
        last = None

        def __call__(self, v):
            before, self.last = self.last, v
            return v - before

    squares = from_arrays({"v": np.arange(7) ** 2})
    ranks = [squares.map(Differences(), "v", on_error="skip").shard(2, rank) for rank in range(2)]
    assert [rows.to_arrays()["v"].tolist() for rows in ranks] == [[1, 5, 9], [3, 7, 11]]


def test_the_second_failure_is_the_one_that_counts(hiccup):
    def fetch(v):
        fail_once(hiccup)
        if v == 0:
            raise TimeoutError
        return v

    with pytest.raises(PipelineError, match="cannot be skipped before shard"):
        list(numbers().map(fetch, "v", on_error="skip").shard(2, 0))


def test_rows_are_skipped_in_a_loop_that_handles_a_timeout():
    try:
        raise TimeoutError
    except TimeoutError:
        assert on_two_ranks(lambda rows, rank: rows.map(picky, "v", on_error="skip")) == GOOD


def test_a_transform_gets_a_second_try_too():
    failures = ["a hiccup"]

    class Flaky(Transform):
        skips_bad_rows = True

        def apply(self, block):
            for index, v in enumerate(block["v"].tolist()):
                if v % 7 == 0 or (v == 100 and failures and failures.pop()):
                    raise RowError(index, "it is no good")
            return block

    assert on_two_ranks(lambda rows, rank: rows.apply(Flaky())) == GOOD


def caused_by(cause):
    error = ValueError("the image cannot be loaded")
    error.__cause__ = cause
    return error


def from_server(status):
    return HTTPError("a.jpg", status, "", None, None)


def failing_with(error):
    def fail(v):
        if v == 100:
            raise error
        return v

    return numbers().map(fail, "v", on_error="skip")


@pytest.mark.parametrize(
    "make",
    [
        TimeoutError,
        lambda: OSError(errno.EIO, "Input/output error"),
        lambda: caused_by(ConnectionResetError()),
        lambda: from_server(503),
        type("OutOfMemoryError", (RuntimeError,), {}),
        ModuleNotFoundError,
        lambda: sqlite3.OperationalError("database is locked"),
    ],
)
def test_a_lasting_failure_of_the_machine_is_not_skipped_before_shard(make):
    with pytest.raises(PipelineError, match="cannot be skipped before shard"):
        list(failing_with(make()).shard(2, 0))
    assert len(list(failing_with(make()))) == ROWS - 1


@pytest.mark.parametrize("make", [lambda: from_server(404), lambda: caused_by(KeyError())])
def test_a_lasting_failure_of_the_row_is_skipped_before_shard(make):
    assert len(list(failing_with(make()).shard(2, 0))) == ROWS // 2


def test_a_missing_file_is_skipped_before_shard_only_if_the_ranks_share_a_machine(monkeypatch):
    rank = failing_with(FileNotFoundError(errno.ENOENT, "No such file")).shard(2, 0)
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    assert len(list(rank)) == ROWS // 2
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "1")
    with pytest.raises(PipelineError, match="cannot be skipped before shard"):
        list(rank)
