"""Text as numbers, truth values, classes and times, by the kernels that read CSV cells."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.schema._base_feature import Feature
from feedline.schema._text import TextColumn, flatten_text
from feedline.schema.gaps import GapRule

_DELIMITER = "\x1f"
_NEED_QUOTES = [mark.encode() for mark in (_DELIMITER, '"', "\r", "\n")]


def parse_cells(
    parser: Any, texts: TextColumn, feature: Feature, rule: GapRule
) -> tuple[NDArray[Any], dict[int, str]]:
    """Return the values, and for each cell that was refused, the name of its `parser.Problem`.

    `parser` is the module `feedline.parse`, which is built on this package.
    """
    data, offsets = flatten_text(texts)
    raw = data.tobytes()
    if any(mark in raw for mark in _NEED_QUOTES):
        quoted = ['"' + text.replace('"', '""') + '"' for text in texts]
        data, offsets = flatten_text(TextColumn.from_array(quoted))
    default = None if isinstance(rule.default, np.ndarray | list | tuple) else rule.default
    rows = parser.Rows([data], offsets[:-1], offsets[1:])
    row_parser = _row_parser(parser, feature, default, rule.na_values)
    block, faults = row_parser.parse(rows, all_faults=True)
    return block[""], {fault.row: fault.problem.name for fault in faults}


@lru_cache(maxsize=256)
def _row_parser(parser: Any, feature: Feature, default: Any, na_values: tuple[str, ...]) -> Any:
    """Make a parser for which each text is a row of one cell."""
    dialect = parser.Dialect(_DELIMITER, keep_blank_lines=True, keep_empty_rows=True)
    field = parser.Field(0, parser.Reading(feature, default, na_values, truths=True))
    return parser.RowParser(parser.Layout(dialect, 1, 1), {"": field})
