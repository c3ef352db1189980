"""Sources hand text on as UTF-8, with the values that `to_block` gives as arrays."""

import json

import numpy as np
import pytest

from feedline.core import read
from feedline.core.extend import source_of
from feedline.schema import TextColumn
from feedline.schema.columns import concatenate, materialize

pa = pytest.importorskip("pyarrow")

import pyarrow.parquet as pq  # noqa: E402

from feedline.arrow import to_arrow, to_block  # noqa: E402

TABLE = pa.table(
    {
        "word": ["é", None, "", "a word of more than sixteen bytes"],
        "tags": [["a", None], None, [], ["b"]],
        "user": [{"name": "x"}, None, {"name": None}, {"name": "y"}],
    }
)


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "jsonl"])
def test_sources_give_text_columns(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    if suffix == "parquet":
        pq.write_table(TABLE, path, row_group_size=3)
    elif suffix == "arrow":
        with pa.ipc.new_file(str(path), TABLE.schema) as writer:
            writer.write_table(TABLE, 3)
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in TABLE.to_pylist()))
    source, order = source_of(read(path, defaults={"word": "?"})), np.arange(4)
    if suffix != "parquet":
        order = np.array([3, 0, 1, 3, 2])
        block = source.gather(order, TABLE.column_names)
    else:
        block = concatenate([part for _, part in source.blocks_from(0, TABLE.column_names)])
    for column in (block["word"], block["tags"].values, block["user"]["name"]):
        assert isinstance(column, TextColumn)
    expected = to_block(TABLE.take(order))
    expected["word"][order == 1] = "?"
    assert to_arrow(materialize(block)).equals(to_arrow(expected))
