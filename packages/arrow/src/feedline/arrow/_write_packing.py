"""Choosing the dictionaries and the compression of a Parquet file, from its first rows."""

from collections.abc import Container
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from feedline.arrow._buffers import null_mask
from feedline.arrow._fields import children_of, is_json, is_text, plain, plain_type
from feedline.arrow._masked import stored_numbers

_SAMPLE_ROWS, _LONG_TEXT_BYTES = 1024, 256
_LARGE_DICTIONARY_BYTES = 32 << 20


def packing_options(table: Any, images: Container[str]) -> dict[str, Any]:
    """Return options of pyarrow's writer that suit rows like these."""
    sample = dict(zip(table.column_names, table.slice(0, _SAMPLE_ROWS).columns, strict=True))
    coded = [name for name in sample if name not in images and _suits_dictionary(sample[name])]
    options: dict[str, Any] = {"use_dictionary": coded}
    if documents := [column for column in sample.values() if _is_long_text(column)]:
        # On long text this takes a third longer than Snappy, and saves over a third of the file.
        options |= {"compression": "zstd", "compression_level": 1}
    if any(map(_has_repeated_text, documents)):
        # pyarrow gives a dictionary up at 1 MiB, and then stores every copy of a document.
        options["dictionary_pagesize_limit"] = _LARGE_DICTIONARY_BYTES
    return options


def _suits_dictionary(sample: Any) -> bool:
    """Numbers must repeat now and then, or a dictionary is slow and makes the file larger."""
    kind = sample.type
    if not (types.is_integer(kind) or types.is_floating(kind) or types.is_timestamp(kind)):
        return True
    if len(sample) < _SAMPLE_ROWS:
        return False
    sample = plain(sample)
    values = np.sort(stored_numbers(sample)[~null_mask(sample)])
    return bool(np.count_nonzero(values[1:] == values[:-1]) >= len(values) // 64)


def _is_long_text(sample: Any) -> bool:
    if not len(sample) or types.is_dictionary(sample.type) or not _holds_text(sample.type):
        return False
    return size_of(sample) > _LONG_TEXT_BYTES * len(sample)


def _holds_text(kind: Any) -> bool:
    kind = plain_type(kind)
    return is_text(kind) or is_json(kind) or any(_holds_text(f.type) for f in children_of(kind))


def _has_repeated_text(sample: Any) -> bool:
    texts = list(filter(None, sample.to_pylist())) if is_text(sample.type) else []
    return len(texts) - len(set(texts)) > len(texts) // 64


def size_of(rows: Any) -> int:
    """Return at least the bytes of these rows. A dictionary counts whole, and views may too."""
    try:
        return int(rows.nbytes)
    except pa.ArrowException:  # Older versions cannot measure a slice of views.
        return int(rows.get_total_buffer_size())
