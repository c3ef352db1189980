"""Tags, and whole requests to a server."""

import json

import numpy as np
from registry import checks, enters

ROWS = 1_000_000
REQUESTS = 1000


def tag_texts(rows):
    """Up to six tags in a row, of which a few are frequent."""
    random = np.random.default_rng(0)
    words = [f"{'tag' * (1 + n % 3)}{n}" for n in range(5000)]
    ends = np.cumsum(random.integers(1, 7, rows)).tolist()
    picks = [words[n] for n in (random.random(ends[-1]) ** 3 * len(words)).astype(int).tolist()]
    return ["|".join(picks[start:stop]) for start, stop in zip([0, *ends], ends, strict=False)]


def feedline_tags():
    from feedline.preprocess import Preprocessor, Vocabulary

    def run():
        ids = Preprocessor.fit(rows, {"ids": Vocabulary("tags", separator="|")})(rows)["ids"]
        return ids.values, ids.lengths

    rows = {"tags": np.array(tag_texts(ROWS), np.dtypes.StringDType())}
    return run


def polars_tags():
    import polars as pl

    def run():
        lists = texts.str.split("|")
        tags = lists.explode()
        ids = tags.cast(pl.Enum(tags.unique().sort())).to_physical().cast(pl.Int64) + 1
        return ids.to_numpy(), lists.list.len().to_numpy()

    texts = pl.Series(tag_texts(ROWS))
    return run


def tally_of(run):
    return lambda: [int(column.sum()) for column in run()]


@enters("feedline", "tags")
def _(data, workload):
    return tally_of(feedline_tags())


@enters("polars", "tags")
def _(data, workload):
    return tally_of(polars_tags())


@checks("tags")
def _(data, workload):
    np.testing.assert_equal(feedline_tags()(), polars_tags()())


def click_logs():
    """Return a loaded preprocessor, the rows that it was fitted on, and those rows as requests."""
    from feedline.preprocess import (
        Cross,
        Lookup,
        Preprocessor,
        Standardize,
        TimeParts,
        Vocabulary,
    )

    random = np.random.default_rng(0)
    users = {
        "user": np.arange(ROWS) * 7,
        "age": random.integers(18, 90, ROWS),
        "country": random.choice(["BR", "DE", "IN", "JP", "US"], ROWS),
    }
    rows = {
        "user": random.choice(users["user"], REQUESTS),
        "site": random.integers(0, 50, REQUESTS).astype(str),
        "price": random.random(REQUESTS),
        "tags": np.array(tag_texts(REQUESTS)),
        "at": np.datetime64("2024-01-01", "s") + random.integers(0, 365 * 86400, REQUESTS),
    }
    transforms = {
        "x": Standardize(["price", "age"]),
        "ids": [
            Vocabulary("site"),
            Cross(["site", "country"], 10_000),
            TimeParts("at", ["weekday", "hour"], time_zone="Europe/Berlin"),
        ],
        "tags": Vocabulary("tags", separator="|"),
    }
    fitted = Preprocessor.fit(rows, transforms, lookups=[Lookup(users, "user")])
    values = zip(*(column.tolist() for column in rows.values()), strict=True)
    bodies = [json.dumps(dict(zip(rows, row, strict=True)), default=str) for row in values]
    return Preprocessor.from_json(fitted.to_json()), rows, [body.encode() for body in bodies]


def served(preprocessor, bodies):
    from feedline.encoders import decode

    schema = preprocessor.input_schema
    return (preprocessor(decode(body, "application/json", schema)) for body in bodies)


@enters("feedline", "request")
def _(data, workload):
    preprocessor, _, bodies = click_logs()
    list(served(preprocessor, bodies[:1]))
    return lambda: sum(len(arrays["ids"]) for arrays in served(preprocessor, bodies))


@checks("request")
def _(data, workload):
    preprocessor, rows, bodies = click_logs()
    answers = list(served(preprocessor, bodies))
    for name, column in preprocessor(rows).items():
        assert [answer[name].tolist()[0] for answer in answers] == column.tolist(), name
