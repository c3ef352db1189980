"""Parquet, Arrow IPC and JSON Lines as datasets, and blocks to and from Arrow."""

from feedline.arrow._blocks import schema_of, to_block
from feedline.arrow._ipc import read_arrow
from feedline.arrow._json import read_jsonl
from feedline.arrow._parquet import read_parquet
from feedline.arrow._to_arrow import to_arrow

__all__ = ["read_arrow", "read_jsonl", "read_parquet", "schema_of", "to_arrow", "to_block"]
