"""check_source accepts right sources, and names what is wrong with the others."""

import itertools
import threading
import time

import numpy as np
import pytest

from feedline.core import Stream, Table, from_arrays, from_source, read
from feedline.mocking import SourceCheckError, check_source
from feedline.schema import ClassLabel, Ragged, Schema, Sequence, Sparse, Tensor, TextColumn

ROWS = {"x": np.arange(50) / 2, "y": np.arange(50) % 3, "s": [f"row {i}" for i in range(50)]}


class Good:
    def __init__(self):
        self.schema = Schema({"x": np.float64, "y": ClassLabel(num_classes=3), "s": str})
        self.data = {name: np.array(column) for name, column in ROWS.items()}

    def rows(self, which, columns):
        return {name: self.data[name][which] for name in columns}


class GoodTable(Good):
    def __len__(self):
        return 50

    def gather(self, indices, columns):
        return self.rows(indices, columns)


class GoodStream(Good):
    def blocks(self, columns):
        yield self.rows(slice(0, 0), columns)
        for start in range(0, 50, 8):
            yield self.rows(slice(start, start + 8), columns)


@pytest.mark.parametrize("kind", [GoodTable, GoodStream])
@pytest.mark.parametrize("max_rows", [1, 2, 20, 1000])
def test_right_sources_pass(kind, max_rows):
    for source in (kind, kind(), from_source(kind()), lambda: from_source(kind()).drop_missing()):
        assert check_source(source, expected=ROWS, max_rows=max_rows) is None


def test_lists_and_every_kind_of_column_pass():
    class Lists:
        schema = Schema(
            {
                "tokens": Tensor((None,), np.int32),
                "boxes": Sequence({"name": str, "at": Tensor((2,), np.float32)}),
                "sparse": Sparse(9),
                "raw": bytes,
            }
        )

        def __len__(self):
            return 9

        def gather(self, indices, columns):
            rows = [
                {
                    "tokens": [i] * (i % 3),
                    "boxes": [{"name": "a", "at": [i, np.nan]}] * (i % 2),
                    "sparse": {i: 1},
                    "raw": b"%d" % i,
                }
                for i in indices.tolist()
            ]
            return {name: [row[name] for row in rows] for name in columns}

    assert check_source(Lists) is None


@pytest.mark.parametrize("base", [(), (Table,)])
def test_text_may_come_as_bytes(base):
    assert (
        check_source(changed(base, s=lambda s: TextColumn.from_array(s.tolist())), expected=ROWS)
        is None
    )


def test_the_built_in_sources_pass(tmp_path):
    text = "x,y,s\n" + "".join(f"{x},{y},{s}\n" for x, y, s in zip(*ROWS.values(), strict=True))
    (tmp_path / "a.csv").write_text(text)
    np.savez(tmp_path / "a.npz", **ROWS)
    from_arrays(ROWS).cache(tmp_path / "kept").to_arrays()
    for name in ("a.csv", "a.npz", "kept"):
        assert check_source(lambda name=name: read(tmp_path / name), expected=ROWS) is None
    check_source(lambda: read(tmp_path / "a.csv", on_error="skip"), expected=ROWS)
    check_source(from_arrays({"r": Ragged.from_rows([[1], [], [2, 3]])}))


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow", "a.jsonl"])
def test_the_arrow_sources_pass(tmp_path, name):
    pytest.importorskip("pyarrow")
    frame = pytest.importorskip("pandas").DataFrame(ROWS)
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=9)
    frame.to_feather(tmp_path / "a.arrow", compression="uncompressed", chunksize=9)
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    assert check_source(lambda: read(tmp_path / name), expected=ROWS) is None


def table(gather=GoodTable.gather, base=(), **more):
    return type("Wrong", (GoodTable, *base), {"gather": gather, **more})


def stream(blocks, base=()):
    return type("Wrong", (GoodStream, *base), {"blocks": blocks})


def changed(base=(), **changes):
    def gather(self, indices, columns):
        block = self.rows(indices, columns)
        return {name: changes.get(name, np.asarray)(column) for name, column in block.items()}

    return table(gather, base)


def noisy(column, random=np.random.default_rng(0)):  # noqa: B008
    return column + random.random()


def only_on_the_main_thread(self, indices, columns):
    if threading.current_thread() is not threading.main_thread():
        raise RuntimeError("the connection belongs to another thread")
    return self.rows(indices, columns)


def reuses_its_arrays(self, indices, columns):
    block = self.rows(indices, columns)
    if "x" in block:
        buffer = self.__dict__.setdefault("buffer", np.empty(100))[: len(indices)]
        buffer[:], block["x"] = block["x"], buffer
    return block


def shares_a_position(self, indices, columns):
    self.wanted = indices
    time.sleep(0.002)  # As a read from a file would, it lets other threads run.
    return self.rows(self.wanted, columns)


def runs_once(self, columns):
    return self.__dict__.setdefault("only", GoodStream.blocks(self, columns))


def shares_a_cursor(self, columns):
    self.at = 0
    while self.at < 50:
        self.at += 10
        yield self.rows(slice(self.at - 10, self.at), columns)


def rewinds_only_at_the_end(self, columns):
    while (at := self.__dict__.setdefault("at", 0)) < 50:
        self.at += 10
        yield self.rows(slice(at, at + 10), columns)
    self.at = 0


class OrderDependsOnTheInstance(GoodTable):
    seeds = itertools.count()

    def __init__(self):
        super().__init__()
        self.data = self.rows(np.random.default_rng(next(self.seeds)).permutation(50), ROWS)


WRONG = {
    "sorts": (
        table(lambda s, i, c: s.rows(np.sort(i), c)),
        "in reverse: row 0 of column 'x' is 0.0",
    ),
    "drops repeats": (
        table(lambda s, i, c: s.rows(list(dict.fromkeys(i.tolist())), c)),
        r"with repeats: it gave \d+ rows for 40 indices",
    ),
    "reads a range": (
        table(lambda s, i, c: s.rows(slice(i.min(initial=50), i.min(initial=50) + len(i)), c)),
        "with a stride",
    ),
    "fails on nothing": (
        table(lambda s, i, c: s.rows(i + 0 * i[0], c)),
        "no indices: it raised IndexError",
    ),
    "ignores columns": (table(lambda s, i, c: s.rows(i, ROWS)), "only 'x': it gave the columns"),
    "lacks a column": (table(lambda s, i, c: s.rows(i, c[:2])), "when asked for 'x', 'y', 's'"),
    "mixes up columns": (
        table(lambda s, i, c: dict(zip(c, s.rows(i, ROWS).values(), strict=False))),
        "only 'y'",
    ),
    "gives rows": (table(lambda s, i, c: list(i)), "in place of a dict of columns"),
    "too long": (table(__len__=lambda s: 51), "in order: it raised IndexError"),
    "other dtype": (changed(x=np.float32), "dtype float32, but is declared"),
    "other shape": (changed(x=lambda x: x[:, None]), "does not fit the shape"),
    "numbers for text": (changed(s=lambda s: [1] * len(s)), "1 is not text"),
    "unknown class": (changed(y=lambda y: y + 1), "class 3 is outside"),
    "uneven columns": (changed(x=lambda x: x[1:]), "equally many rows"),
    "random": (changed(x=noisy), "reading it again"),
    "one thread": (table(only_on_the_main_thread), "another thread.*belongs"),
    "not for threads": (table(shares_a_position, threads=4), "on several threads at once"),
    "reuses arrays": (table(reuses_its_arrays, [Table]), "keeping and changing"),
    "shares its data": (stream(GoodStream.blocks, [Stream]), "keeping and changing"),
    "unstable order": (OrderDependsOnTheInstance, "(?s)sharded.*after opening it again"),
    "one-shot": (stream(runs_once), "again: it gave 0 rows in place of 50"),
    "shared cursor": (stream(shares_a_cursor), "two passes at once"),
    "no rewind": (stream(rewinds_only_at_the_end), "given up: it gave 40 rows"),
    "empty": (stream(lambda s, c: []), "no rows"),
    "no source": (Good, "neither a table"),
}


@pytest.mark.parametrize(("source", "message"), WRONG.values(), ids=WRONG)
def test_wrong_sources_are_caught(source, message):
    with pytest.raises(SourceCheckError, match=message) as caught:
        check_source(source)
    assert isinstance(caught.value, AssertionError)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (table(__len__=lambda s: 49), "49 rows in place of 50"),
        (stream(lambda s, c: itertools.islice(GoodStream.blocks(s, c), 7)), "48 rows in place"),
        (table(lambda s, i, c: s.rows(i - 1, c)), "row 0 of column 'x' is 24.5 in place of 0.0"),
    ],
)
def test_consistent_mistakes_need_the_expected_rows(source, message):
    check_source(source)
    with pytest.raises(SourceCheckError, match=message):
        check_source(source, expected=ROWS, max_rows=10)


def test_a_table_is_only_gathered_from_at_once_if_it_declares_threads():
    assert check_source(table(shares_a_position)) is None
    assert check_source(table(threads=4)) is None


def test_the_end_of_a_large_table_is_looked_at():
    with pytest.raises(SourceCheckError, match="IndexError"):
        check_source(table(__len__=lambda s: 51), max_rows=5)
