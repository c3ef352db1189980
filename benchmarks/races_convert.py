"""Writing a file in another format. All contenders compress Parquet with Snappy."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from races_arrow import parquet_file
from races_flights import flights
from registry import checks, enters

SUFFIXES = {"convert-to-csv": ".csv", "convert-to-parquet": ".parquet"}


def source_of(data, workload):
    return parquet_file(data, "parquet-read") if workload == "convert-to-csv" else flights(data)


def job_of(converter, data, workload):
    def job():
        convert(source, target := Path(folder.name, "out" + SUFFIXES[workload]))
        return target.stat().st_size > 0

    convert, source = converter(workload == "convert-to-csv"), source_of(data, workload)
    folder = tempfile.TemporaryDirectory(dir=data)  # It is removed when the process ends.
    return job


def with_feedline(to_csv):
    from feedline.arrow import read_parquet
    from feedline.csv import read_csv

    read = read_parquet if to_csv else partial(read_csv, na_values=["NA"])
    return lambda source, target: read(source).write(target)


def polars_flights(path):
    import polars as pl

    return pl.scan_csv(path, null_values="NA", try_parse_dates=True)


def with_polars(to_csv):
    import polars as pl

    if to_csv:
        return lambda source, target: pl.scan_parquet(source).sink_csv(target)
    return lambda source, target: polars_flights(source).sink_parquet(target, compression="snappy")


def with_duckdb(to_csv):
    import duckdb

    if to_csv:
        return lambda source, target: duckdb.read_parquet(str(source)).write_csv(str(target))
    read = partial(duckdb.read_csv, na_values="NA")
    return lambda source, target: read(str(source)).write_parquet(str(target))


def with_pyarrow(to_csv):
    import pyarrow.parquet as pq
    from pyarrow import csv

    if to_csv:
        return lambda source, target: csv.write_csv(pq.ParquetFile(source).read(), target)
    return lambda source, target: pq.write_table(csv.read_csv(source), target)


for converter in (with_feedline, with_polars, with_duckdb, with_pyarrow):
    enters(converter.__name__.removeprefix("with_"), *SUFFIXES)(partial(job_of, converter))


@checks(*SUFFIXES)
def _(data, workload):
    import polars as pl

    source, to_csv = source_of(data, workload), workload == "convert-to-csv"
    wanted = pl.read_parquet(source) if to_csv else polars_flights(source).collect()
    with tempfile.TemporaryDirectory(dir=data) as folder:
        with_feedline(to_csv)(source, target := Path(folder, "out" + SUFFIXES[workload]))
        got = pl.read_csv(target, schema=wanted.schema) if to_csv else pl.read_parquet(target)
    assert got.columns == wanted.columns
    for column in wanted:
        if column.dtype == pl.String:
            assert got[column.name].equals(column.fill_null("")), column.name
        else:
            np.testing.assert_array_equal(got[column.name].to_numpy(), column.to_numpy())
