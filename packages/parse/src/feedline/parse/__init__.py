"""Bytes to typed columns. Nothing here opens a file or knows where its bytes came from."""

from feedline.parse._cells import Problem, Rows
from feedline.parse._dialect import Dialect
from feedline.parse._encodings import marked_encoding
from feedline.parse._fields import Reading
from feedline.parse._parser import Fault, Field, Layout, Matrix, RowParser, Survey, survey
from feedline.parse._sampling import find_quoted_line, last_field, measure_rows, split_row
from feedline.parse._scan import MAX_ROW_BYTES, count_lines, find_rows
from feedline.parse._survey import Kind

__all__ = [
    "MAX_ROW_BYTES",
    "Dialect",
    "Fault",
    "Field",
    "Kind",
    "Layout",
    "Matrix",
    "Problem",
    "Reading",
    "RowParser",
    "Rows",
    "Survey",
    "count_lines",
    "find_quoted_line",
    "find_rows",
    "last_field",
    "marked_encoding",
    "measure_rows",
    "split_row",
    "survey",
]
