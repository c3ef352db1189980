"""The headers of Arrow IPC files and streams: any bytes give headers or an `OSError`."""

import io

import pytest
from fuzzing import attempt

pa = pytest.importorskip("pyarrow")

from feedline.arrow._ipc_headers import read_headers  # noqa: E402

TABLE = pa.table({"n": [1, None, 3], "s": [{"a": ["x"]}, None, {"a": [None]}]})


def saved(new, codec):
    options = pa.ipc.IpcWriteOptions(compression=codec)
    with new(buffer := io.BytesIO(), TABLE.schema, options=options) as writer:
        writer.write_table(TABLE, 2)
    return buffer.getvalue()


SEEDS = [saved(pa.ipc.new_file, "lz4"), saved(pa.ipc.new_stream, None)]


def check(data):
    headers = attempt(OSError, read_headers, io.BytesIO(data))
    if data in SEEDS:
        assert [(header.rows, header.nodes[0]) for header in headers] == [(2, (2, 1)), (1, (1, 0))]
    assert all(header.rows >= 0 for header in headers or ())
