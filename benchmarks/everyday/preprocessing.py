"""Fitting a transform and giving the same rows in batches. They are in a Polars frame."""

import numpy as np
import polars as pl
from jobs import arrays_of, in_order, job
from orders import NUMBERS, WORDS
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from feedline.core import from_arrays
from feedline.preprocess import (
    Cross,
    LogScale,
    Lookup,
    OneHot,
    Preprocessor,
    QuantileBuckets,
    Standardize,
    TimeParts,
    Vocabulary,
)

_BATCH = 1024


def fitted(orders, transform, names, **peers):
    """Each peer returns the whole result, which is then cut into batches."""

    def feedline():
        rows = from_arrays(frame)
        pre = Preprocessor.fit(rows, {"out": transform})
        return rows.map_batches(pre).select("out").batch(_BATCH)

    frame = orders.polars.select(names)
    return {"feedline": feedline} | {
        name: lambda peer=peer: in_order({"out": peer()}, _BATCH) for name, peer in peers.items()
    }


def against_polars(orders, transform, names, *expressions, **peers):
    def polars():
        return orders.polars.select(*expressions).to_numpy(order="c")

    return fitted(orders, transform, names, polars=polars, **peers)


def standardized(values):
    return ((values - values.mean()) / values.std()).fill_null(0).cast(pl.Float32)


@job
def standardize(orders):
    peer = {"scikit-learn": lambda: StandardScaler().fit_transform(orders.pandas[NUMBERS])}
    scaled = standardized(pl.col(NUMBERS))
    return against_polars(orders, Standardize(NUMBERS), NUMBERS, scaled, **peer)


@job
def standardize_by_group(orders):
    scaled = standardized(pl.col(NUMBERS)).over("city")
    return against_polars(orders, Standardize(NUMBERS, group="city"), [*NUMBERS, "city"], scaled)


@job
def log_scale(orders):
    logs = pl.col(NUMBERS).sign() * pl.col(NUMBERS).abs().log1p()
    return against_polars(orders, LogScale(NUMBERS), NUMBERS, standardized(logs))


@job
def vocabulary_of_text(orders):
    """The ids must follow from the values alone. Those of a plain Categorical follow the rows."""

    def ids(name):
        known = pl.Enum(orders.polars[name].unique().drop_nulls().sort())
        return (pl.col(name).cast(known).to_physical().cast(pl.Int64) + 1).fill_null(0)

    def polars():
        return orders.polars.select(map(ids, WORDS)).to_numpy(order="c")

    def pandas():
        return np.stack([orders.pandas[name].factorize(sort=True)[0] + 1 for name in WORDS], axis=1)

    return fitted(orders, Vocabulary(WORDS), WORDS, polars=polars, pandas=pandas)


@job
def vocabulary_of_integers(orders):
    peer = {"pandas": lambda: orders.pandas["product"].factorize(sort=True)[0]}
    ids = pl.col("product").rank("dense").cast(pl.Int64)
    return against_polars(orders, Vocabulary("product"), ["product"], ids, **peer)


@job
def vocabulary_of_tags(orders):
    def polars():
        tags = orders.polars["note"].str.split(" ").cast(pl.List(pl.Categorical))
        return tags.to_physical().to_arrow()

    return fitted(orders, Vocabulary("note", separator=" "), ["note"], polars=polars)


def crossed(orders, names):
    ids = (pl.struct(names).hash() % 100_000).cast(pl.Int64)
    return against_polars(orders, Cross(names, 100_000), names, ids)


@job
def cross_of_text(orders):
    return crossed(orders, WORDS)


@job
def cross_of_integers(orders):
    return crossed(orders, ["product", "quantity"])


@job
def quantile_buckets(orders):
    def numpy():
        columns = [orders.columns[name] for name in NUMBERS]
        shares = np.linspace(0.1, 0.9, 9)
        return np.stack([np.nanquantile(v, shares).searchsorted(v) for v in columns], axis=1)

    return fitted(orders, QuantileBuckets(NUMBERS), NUMBERS, numpy=numpy)


@job
def time_parts(orders):
    placed = pl.col("placed").dt
    parts = [placed.month().alias("m"), placed.weekday().alias("d"), placed.hour().alias("h")]
    return against_polars(orders, TimeParts("placed"), ["placed"], *(p.cast(int) for p in parts))


@job
def one_hot(orders):
    peer = {"scikit-learn": lambda: OneHotEncoder().fit_transform(orders.pandas[WORDS])}
    return fitted(orders, OneHot(WORDS), WORDS, **peer)


@job
def lookup(orders):
    customers = orders.polars.group_by("customer").agg(spent=pl.sum("price"), count=pl.len())
    frame = orders.polars.select("id", "customer")

    def feedline():
        joined = from_arrays(frame).map_batches(Lookup(customers, on="customer"))
        return joined.drop("customer").batch(_BATCH)

    def polars():
        joined = frame.join(customers, "customer", "left", maintain_order="left")
        return in_order(arrays_of(joined.drop("customer")), _BATCH)

    return {"feedline": feedline, "polars": polars}


@job
def one_request(orders):
    """The peer is what a server would do by hand with the saved means and vocabularies."""
    pre = Preprocessor.fit(orders.dataset, {"x": Standardize(NUMBERS), "ids": Vocabulary(WORDS)})
    request = {name: orders.columns[name][:1] for name in NUMBERS + WORDS}
    scaler = StandardScaler().fit(orders.pandas[NUMBERS].to_numpy())
    ids = {name: {value: i for i, value in enumerate(pre.vocabulary(name))} for name in WORDS}

    def scikit_learn():
        x = scaler.transform(np.stack([request[name] for name in NUMBERS], axis=1))
        return {"x": x, "ids": np.array([[ids[name].get(request[name][0], 0) for name in WORDS]])}

    return {"feedline": lambda: pre(request), "scikit-learn": scikit_learn}
