"""The example plugin, as an installed package that `read` finds by itself."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

from feedline.core import StateError, read
from feedline.mocking import check_source

pytest.importorskip("feedline_sqlite", reason="pip install ./examples/sqlite-source")

IDS = [i for i in range(1000) if i % 7]


def run(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


@pytest.fixture
def shop(tmp_path):
    run(
        path := tmp_path / "Shop #1?.SQLite",
        """
        CREATE TABLE "my `orders`" (id INT, price REAL, "a ""b"", c" TEXT, size INT, photo BLOB);
        WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 999)
        INSERT INTO "my `orders`" SELECT i, i / 4.0, 'é' || i, nullif(i % 3, 0), x'00ff' FROM n;
        DELETE FROM "my `orders`" WHERE id % 7 = 0;
        """,
    )
    return path


def ids(batches):
    return [i for batch in batches for i in batch["id"].tolist()]


def test_it_keeps_the_contract(shop):
    expected = {
        "id": IDS,
        "price": [i / 4 for i in IDS],
        'a "b", c': [f"é{i}" for i in IDS],
        "size": [i % 3 or np.nan for i in IDS],
        "photo": [b"\0\xff"] * len(IDS),
    }
    assert check_source(lambda: read(shop), expected=expected, max_rows=200) is None


def test_shuffled_sharded_and_resumed(shop):
    def shard(rank):
        return read(shop).shuffle(seed=5).shard(3, rank).batch(32)

    ranks = [list(shard(rank)) for rank in range(3)]
    together = [i for batches in ranks for i in ids(batches)]
    assert sorted(together) == IDS and ids(ranks[0]) != sorted(ids(ranks[0]))
    assert len({len(batches) for batches in ranks}) == 1
    assert all((batch["price"] == batch["id"] / 4).all() for batch in ranks[1])

    it = iter(shard(1))
    head = [next(it) for _ in range(4)]
    assert ids([*head, *shard(1).iterator(state=it.state_dict())]) == ids(ranks[1])
    run(shop, 'DELETE FROM "my `orders`" WHERE id = 1')
    with pytest.raises(StateError):
        shard(1).iterator(state=it.state_dict())


def test_tables_are_chosen_by_name_and_by_url(shop):
    run(shop, "CREATE TABLE big (n INT); INSERT INTO big VALUES (9007199254740993);")
    for table in (None, "big; DROP TABLE big"):
        with pytest.raises(ValueError, match="choose one with table="):
            read(shop, table=table)
    assert read(f"sqlite://{shop}", table="big")[0] == {"n": 2**53 + 1}
    run(shop, "INSERT INTO big VALUES (NULL)")
    with pytest.raises(ValueError, match="floats would round"):
        read(shop, table="big")


def test_a_missing_database_is_not_created(tmp_path):
    with pytest.raises(FileNotFoundError):
        read(tmp_path / "none.sqlite")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("scheme", ["", "sqlite://"])
def test_a_cache_follows_the_file_that_read_was_given(tmp_path, scheme):
    run(path := tmp_path / "a.sqlite", "CREATE TABLE t (v INT); INSERT INTO t VALUES (0)")
    for value in (1, 2):
        run(path, f"UPDATE t SET v = {value}")
        assert list(read(f"{scheme}{path}").cache(tmp_path / "kept")) == [{"v": value}]
