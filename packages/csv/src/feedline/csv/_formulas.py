"""Text that a spreadsheet would run as a formula."""

import re
import string
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from feedline.parse.csv_writer import is_plain
from feedline.schema import DataError, TextColumn
from feedline.schema.errors import excerpt

Formulas = Literal["refuse", "keep", "escape"]

_STARTS_A_FORMULA = re.compile(r"\s*[=+@-].", re.DOTALL)
# "-2 apples" or "@name" shows as an error at worst. A function or a link to a program acts.
_RUNS_CODE = re.compile(r"\s*+(=.|[+@-](.*\w\(|[^|]*+\|.*!))", re.DOTALL)
_NUMBER = re.compile(r"[+-]?[\d.,]+([eE][+-]?\d+)?")
# The first bytes of those signs, and of every kind of space that may stand before one.
_MAY_START_ONE = np.zeros(256, bool)
_MAY_START_ONE[[*f"=+@-{string.whitespace}".encode(), *range(0x1C, 0x20)]] = True
_MAY_START_ONE[[0xC2, 0xE1, 0xE2, 0xE3]] = True


def guarded(
    text: TextColumn,
    formulas: Formulas,
    where: str,
    first_row: int = 0,
    is_null: NDArray[np.bool_] | None = None,
) -> TextColumn:
    """Return the cells with their formulas kept or escaped, or raise at the first one."""
    if formulas == "keep" or not len(text.data):
        return text
    if formulas == "refuse" and is_plain(text.data[text.offsets[0] : text.offsets[-1]]):
        return text
    starts = text.offsets[:-1]
    rows = np.flatnonzero(_MAY_START_ONE.take(text.data.take(starts, mode="clip")))
    if is_null is not None:
        rows = rows[~is_null[rows]]
    suspects = zip(rows.tolist(), text.take(rows).tolist(), strict=True)
    if formulas == "refuse":
        for row, cell in suspects:
            if _RUNS_CODE.match(cell):
                place = f"{where}, row {first_row + row}" if first_row else where
                raise DataError(
                    f"{place}: a spreadsheet would run {excerpt(cell)} as a formula. Pass "
                    "formulas='keep' to write such cells unchanged, or formulas='escape' to put an "
                    "apostrophe before them."
                )
        return text
    marked = [
        row
        for row, cell in suspects
        if _STARTS_A_FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    ]
    if not marked:
        return text
    shifts = np.searchsorted(marked, np.arange(len(text) + 1))
    return TextColumn(np.insert(text.data, starts[marked], ord("'")), text.offsets + shifts)
