"""From a Parquet file to NumPy batches, one epoch in file order.

pyarrow decodes its default 65,536 rows at once and cuts them up in NumPy; pyarrow-batch asks
`iter_batches` for the batch size.
"""

import numpy as np
from registry import checks, enters, in_order, joined, tally
from workloads import written

BATCH = 1024
TABLES = {"parquet-read": "dense", "parquet-clicks": "clicks", "parquet-text": "reviews"}


def parquet_file(data, workload):
    """Written on first use, with pyarrow's defaults."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    def write(path):
        from pyarrow import csv

        types = {f"f{j}": pa.float32() for j in range(28)}
        types |= {f"c{j}": pa.string() for j in range(26)}
        table = csv.read_csv(
            data / f"{TABLES[workload]}.csv",
            parse_options=csv.ParseOptions(newlines_in_values=True),
            convert_options=csv.ConvertOptions(column_types=types),
        )
        pq.write_table(table, path)

    return written(data / f"{TABLES[workload]}.parquet", write)


@enters("feedline", *TABLES)
def _(data, workload):
    from feedline.arrow import read_parquet

    path = parquet_file(data, workload)
    return lambda: tally(read_parquet(path).batch(BATCH))


@checks(*TABLES)
def _(data, workload):
    import pyarrow.parquet as pq

    from feedline.arrow import read_parquet

    path = parquet_file(data, workload)
    got, wanted = joined(read_parquet(path).batch(BATCH)), pq.read_table(path)
    assert list(got) == wanted.column_names
    for name, column in got.items():
        if column.dtype.kind == "T":
            assert column.tolist() == wanted[name].to_pylist()
        else:
            np.testing.assert_array_equal(column, wanted[name].to_numpy())


def pyarrow_blocks(path, **options):
    import pyarrow as pa
    import pyarrow.parquet as pq

    pa.array([0]).to_numpy()  # Its first conversion imports pandas.

    def blocks():
        for batch in pq.ParquetFile(path).iter_batches(**options):
            pairs = zip(batch.schema.names, batch.columns, strict=True)
            yield {name: column.to_numpy(zero_copy_only=False) for name, column in pairs}

    return blocks


@enters("pyarrow", *TABLES)
def _(data, workload):
    blocks = pyarrow_blocks(parquet_file(data, workload))
    return lambda: tally(batch for block in blocks() for batch in in_order(block, BATCH))


@enters("pyarrow-batch", *TABLES)
def _(data, workload):
    blocks = pyarrow_blocks(parquet_file(data, workload), batch_size=BATCH)
    return lambda: tally(blocks())
