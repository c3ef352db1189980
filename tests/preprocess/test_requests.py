"""For each kind of key, file and transform, a raw request gives the arrays that training saw."""

import csv
import io
import json
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pytest

from feedline.preprocess import (
    Cross,
    Lookup,
    OneHot,
    Preprocessor,
    Standardize,
    TimeParts,
    Vocabulary,
)
from feedline.schema import DataError, SparseRows

decode = pytest.importorskip("feedline.encoders").decode
read_csv = pytest.importorskip("feedline.csv").read_csv

CLOCKS_GO_BACK = datetime(2023, 11, 5, 6, tzinfo=UTC)
KEYS = {
    "integers": [3, None, -1, 0, 12],
    "large": [2**53 + 1, 2**53, 2**63 - 1, 3],
    "floats": [3.0, None, 0.1, -2.5],
    "text": ["a|b", None, "é 中", 'b|"x,y"', "3"],
    "times": [None, *(CLOCKS_GO_BACK + timedelta(minutes=50 * step) for step in range(-2, 3))],
    "dates": [date(2023, 12, 31), None, date(2024, 1, 1), date(1969, 12, 31)],
}


def spellings(key):
    """The first is the one in the training file."""
    if isinstance(key, datetime):
        return [key.isoformat(), key.astimezone(timezone(timedelta(hours=5.5))).isoformat()]
    if isinstance(key, date):
        return [key.isoformat()]
    if isinstance(key, int):
        return [key, str(key), float(key) if abs(key) < 2**53 else key]
    return [key]


def as_csv(rows):
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def transforms_of(kind):
    transforms = {"x": [Standardize("n"), Standardize("v", group="k")], "joined": Vocabulary("n")}
    if kind in ("times", "dates"):
        return transforms | {"ids": TimeParts("k", ["year", "hour"], time_zone="America/New_York")}
    transforms |= {"ids": Cross(["k", "n"], 2**40), "sparse": [Standardize("v"), OneHot("k")]}
    return transforms | ({"tags": Vocabulary("k", separator="|")} if kind == "text" else {})


def listed(block, names):
    columns = (block[name] for name in names)
    return [
        [c.data.tolist(), c.indices.tolist()] if isinstance(c, SparseRows) else c.tolist()
        for c in columns
    ]


@pytest.mark.parametrize("kind", KEYS)
def test_every_spelling_of_a_key_is_served_as_it_was_trained(tmp_path, kind):
    keys = KEYS[kind] * 3
    values = np.random.default_rng(0).random(len(keys)).tolist()
    known = [key for key in KEYS[kind][:-1] if key is not None]

    def rows(spelling):
        written = (spellings(key)[spelling % len(spellings(key))] for key in keys)
        return [{"k": key, "v": value} for key, value in zip(written, values, strict=True)]

    side = [{"k": spellings(key)[0], "n": number} for number, key in enumerate(known, 1)]
    (tmp_path / "rows.csv").write_text(as_csv(rows(0)), "utf-8")
    (tmp_path / "side.csv").write_text(as_csv(side), "utf-8")
    ds, transforms = read_csv(tmp_path / "rows.csv"), transforms_of(kind)
    lookup = Lookup(read_csv(tmp_path / "side.csv"), "k", defaults={})
    fitted = Preprocessor.fit(ds, transforms, lookups=lookup)
    trained = ds.map_batches(fitted).to_arrays()
    assert trained["joined"][:, 0].tolist() == [
        known.index(k) + 1 if k in known else 0 for k in keys
    ]
    for size in (1, 4):
        assert Preprocessor.fit(ds.batch(size), transforms, lookups=lookup) == fitted

    pre = Preprocessor.from_json(fitted.to_json())
    for spelling in range(3):
        given = rows(spelling)
        for body, media in [(json.dumps(given), "application/json"), (as_csv(given), "text/csv")]:
            served = pre(decode(body, media, pre.input_schema))
            assert listed(served, transforms) == listed(trained, transforms), body


def test_floats_that_may_be_rounded_ids_are_refused():
    large = {"k": [2**53, 2**53 + 1], "n": [1, 2]}
    rounded = {"k": np.array([2**53 + 1, np.nan]), "n": [1, 2]}
    crossed = Preprocessor.fit({"k": [1], "n": [1]}, {"ids": Cross(["k", "n"], 99)})
    for use in (
        lambda: Lookup(large, "k", defaults={})({"k": rounded["k"]}),
        lambda: Lookup(rounded, "k"),
        lambda: Preprocessor.fit(large, {"x": Standardize("n", group="k")})(rounded),
        lambda: crossed(decode(f"{2**53 + 1},1", "text/csv", crossed.input_schema)),
    ):
        with pytest.raises(DataError, match=r"9007199254740992.0 is a float past 2\*\*53"):
            use()
    assert Lookup({"k": [1], "n": [5]}, "k", defaults=0)({"k": 2.0**60})["n"] == 0
