"""Text that a spreadsheet would run as a formula."""

import re
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from feedline.parse.line_writer import is_plain, rows_starting_with
from feedline.schema import DataError, TextColumn
from feedline.schema.errors import excerpt

Formulas = Literal["refuse", "keep", "escape"]

_STARTS_A_FORMULA = r"(?s)\s*[=+@-]."
# "-2 apples" or "@name" shows as an error at worst. A function or a link to a program acts.
_RUNS_CODE = r"(?s)\s*+(=.|[+@-](.*\w\(|[^|]*+\|.*!))"
_NUMBER = r"[+-]?[\d.,]+([eE][+-]?\d+)?"
# The first bytes of those signs, and of every kind of space that may stand before one.
_MAY_START_ONE = b"=+@- \t\n\v\f\r\x1c\x1d\x1e\x1f\xc2\xe1\xe2\xe3"


def suspects(text: TextColumn, formulas: Formulas) -> list[int]:
    """Return the rows that `guarded` has to look at."""
    if formulas == "keep" or (formulas == "refuse" and is_plain(text)):
        return []
    return rows_starting_with(text, _MAY_START_ONE)


def guarded(
    text: TextColumn,
    formulas: Formulas,
    where: str,
    first_row: int = 0,
    is_null: NDArray[np.bool_] | None = None,
) -> TextColumn:
    """Return the cells with their formulas kept or escaped, or raise at the first one."""
    rows = [row for row in suspects(text, formulas) if is_null is None or not is_null[row]]
    if not rows:
        return text
    cells = zip(rows, text.take(np.array(rows)).tolist(), strict=True)
    if formulas == "refuse":
        for row, cell in cells:
            if re.match(_RUNS_CODE, cell):
                place = f"{where}, row {first_row + row}" if first_row else where
                raise DataError(
                    f"{place}: a spreadsheet would run {excerpt(cell)} as a formula. Pass "
                    "formulas='keep' to write such cells unchanged, or formulas='escape' to put an "
                    "apostrophe before them."
                )
        return text
    marked = [
        row
        for row, cell in cells
        if re.match(_STARTS_A_FORMULA, cell) and not re.fullmatch(_NUMBER, cell)
    ]
    if not marked:
        return text
    shifts = np.searchsorted(marked, np.arange(len(text) + 1))
    return TextColumn(np.insert(text.data, text.offsets[marked], ord("'")), text.offsets + shifts)
