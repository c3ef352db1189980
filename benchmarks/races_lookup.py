"""Adding the columns of a side table to each flight, for one shuffled epoch."""

import numpy as np
from races_flights import flights
from races_training import flights_file
from registry import checks, enters, joined, shuffled, tally

BATCH, FACTS = 1024, ["year", "engines", "seats"]


def aeroplanes():
    """The real table of nycflights13. It lacks the aeroplanes of a sixth of the flights."""
    import polars as pl

    table = pl.read_csv(flights_file().with_name("planes.csv"), null_values="NA")
    return table.select("tailnum", pl.col(FACTS).fill_null(0).cast(pl.Float32))


def feedline_batches(path, side):
    from feedline.csv import read_csv
    from feedline.preprocess import Lookup

    rows = read_csv(path, columns=["tailnum", "distance"])
    rows = rows.map_batches(Lookup(side, "tailnum", defaults=0)).stack("x", FACTS)
    return rows.select("x", "distance").rename({"distance": "label"}).shuffle().batch(BATCH)


def polars_batches(path, side):
    import polars as pl

    rows = pl.scan_csv(path).select("tailnum", "distance").join(side.lazy(), "tailnum", "left")
    table = rows.select("distance", pl.col(FACTS).fill_null(0)).collect()
    x = table.select(FACTS).to_numpy(order="c")
    return shuffled({"x": x, "label": table["distance"].to_numpy()}, BATCH)


@enters("feedline", "lookup")
def _(data, workload):
    import feedline.csv
    import feedline.preprocess  # noqa: F401

    path, side = flights(data), {column.name: column.to_numpy() for column in aeroplanes()}
    return lambda: tally(feedline_batches(path, side))


@enters("polars", "lookup")
def _(data, workload):
    path, side = flights(data), aeroplanes()
    return lambda: tally(polars_batches(path, side))


@checks("lookup")
def _(data, workload):
    def sorted_rows(batches):
        rows = np.column_stack(list(joined(batches(flights(data), aeroplanes())).values()))
        return rows[np.lexsort(rows.T)]

    assert np.array_equal(sorted_rows(feedline_batches), sorted_rows(polars_batches))
