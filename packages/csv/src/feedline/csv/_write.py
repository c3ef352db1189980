"""Writing a dataset as CSV that `read_csv` and other programs read back unchanged."""

import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial, reduce
from itertools import groupby
from operator import getitem
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from feedline.parse.formatting import can_format, format_csv
from feedline.schema import ClassLabel, DataError, Feature, Schema, Sparse, Timestamp
from feedline.schema.columns import row_count
from feedline.schema.errors import excerpt
from feedline.schema.trees import Leaf, leaves

Formulas = Literal["refuse", "keep", "escape"]

# Every usual delimiter is quoted, so that no reader can mistake the dialect.
_SPECIAL = '",;\t|\r\n\x1a\ufeff'
_has_special = re.compile(f"[{_SPECIAL}]").search
_STARTS_A_FORMULA = re.compile(r"\s*[=+@-].", re.DOTALL)
# "-2 apples" or "@name" shows as an error at worst. A function or a link to a program acts.
_RUNS_CODE = re.compile(r"\s*+(=.|[+@-](.*\w\(|[^|]*+\|.*!))", re.DOTALL)
_NUMBER = re.compile(r"[+-]?[\d.,]+([eE][+-]?\d+)?")


class Rows(Protocol):
    """A dataset, or an export of its source whose blocks hold masked arrays."""

    @property
    def schema(self) -> Schema: ...

    def blocks(self) -> Iterable[Any]: ...


def write_csv(
    rows: Rows,
    path: str | os.PathLike[str],
    *,
    formulas: Formulas = "refuse",
    delimiter: str = ",",
    utc: tuple[str, ...] = (),
) -> None:
    """Write UTF-8 with a header. Arrays become the columns `x_0`, `x_1`, and dicts `a/b`.

    A gap is an empty cell. In a masked array only the masked values are gaps, so NaN is written
    `nan` and empty text `""`. `utc` names the columns of times that have a zone.

    CSV cannot mark a cell as text, so one that a spreadsheet would run is an error unless
    `formulas` says to keep it, or to escape it with an apostrophe.
    """
    if formulas not in ("refuse", "keep", "escape"):
        raise ValueError(f"formulas must be refuse, keep or escape, got {formulas!r}")
    columns = list(leaves(rows.schema))
    names = [name for leaf in columns for name in _names(leaf)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"two CSV columns would be named {repeated[0]!r}; leave one out")
    with open(path, "w", encoding="utf-8", newline="") as file:
        file.write(_lines([[name] for name in _escaped(names, formulas, "the header")], delimiter))
        first_row = 1
        for block in rows.blocks():
            block = block | {name: _in_utc(block[name]) for name in utc}
            cells = list(_cells(block, columns, formulas, delimiter, first_row))
            file.write(_lines(cells, delimiter))
            first_row += row_count(block)


write_tsv = partial(write_csv, delimiter="\t")
vars(write_csv).update(input_form="masked", writes_one_file=True)
vars(write_tsv).update(vars(write_csv))


def _in_utc(times: NDArray[np.datetime64]) -> NDArray[Any]:
    return np.ma.MaskedArray(np.datetime_as_string(times, timezone="UTC"), np.isnat(times))


def _names(leaf: Leaf) -> list[str]:
    name, shape = "/".join(leaf.path), [*(s.length for s in leaf.sequences), *leaf.feature.shape]
    if None in shape or 0 in shape or isinstance(leaf.feature, Sparse):
        raise DataError(
            f"column {name!r} has no fixed number of values, as CSV needs. Leave it out, or write "
            "Parquet or a cache."
        )
    count = math.prod(filter(None, shape))
    return [f"{name}_{i}" for i in range(count)] if shape else [name]


def _lines(cells: list[list[str]], delimiter: str) -> str:
    # Readers pass over blank lines and rows of bare delimiters.
    lines = map(delimiter.join, zip(*cells, strict=True))
    return "".join([f"{line}\n" if line.strip(delimiter) else f'""{line}\n' for line in lines])


def _cells(
    block: Any, columns: list[Leaf], formulas: Formulas, delimiter: str, first_row: int
) -> Iterator[list[str]]:
    """Yield each row's text, for one column or for neighbours of one numeric type."""
    rows = row_count(block)
    arrays = [(leaf, reduce(getitem, leaf.path, block).reshape(rows, -1)) for leaf in columns]
    arrays = [(leaf, _without_needless_mask(array)) for leaf, array in arrays]

    def number_type(pair: tuple[Leaf, NDArray[Any]]) -> str | None:
        leaf, array = pair
        is_plain = not hasattr(array, "mask") and _is_number(array, leaf.feature)
        return array.dtype.str if is_plain else None

    for is_numeric, run in groupby(arrays, number_type):
        if is_numeric:
            text = format_csv(np.hstack([array for _, array in run]))
            yield text.replace("nan", "").replace(",", delimiter).split("\n")[:-1]
            continue
        for leaf, array in run:
            where = f"column {'/'.join(leaf.path)!r}"
            for column in array.T:
                yield _column_cells(column, leaf.feature, formulas, where, first_row)


def _is_number(array: NDArray[Any], feature: Feature) -> bool:
    return can_format(array) and not (isinstance(feature, ClassLabel) and feature.names)


def _without_needless_mask(array: Any) -> Any:
    """Return numbers as a plain array if that gives the same cells, which is quicker."""
    if not hasattr(array, "mask") or array.dtype.kind not in "biuf":
        return array
    values = np.asarray(array)
    if values.dtype.kind != "f":
        return array if array.mask.any() else values
    return array if (np.isnan(values) & ~array.mask).any() else np.where(array.mask, np.nan, values)


def _column_cells(
    column: NDArray[Any], feature: Feature, formulas: Formulas, where: str, first_row: int
) -> list[str]:
    if not hasattr(column, "mask"):
        return _escaped(_texts(column, feature, where), formulas, where, first_row)
    values = np.asarray(column)
    if _is_number(values, feature):
        cells = format_csv(values).split("\n")[:-1]
    else:
        texts = _texts(values, feature, where)
        cells = [cell or '""' for cell in _escaped(texts, formulas, where, first_row)]
    for row in np.flatnonzero(column.mask).tolist():
        cells[row] = ""
    return cells


def _texts(column: NDArray[Any], feature: Feature, where: str) -> list[str]:
    kind = column.dtype.kind
    texts: list[str]
    if isinstance(feature, ClassLabel) and feature.names:
        texts = [feature.names[label] if label >= 0 else "" for label in column.tolist()]
    elif isinstance(feature, Timestamp) and feature.format:
        times = column.astype("M8[us]").tolist()
        texts = [time.strftime(feature.format) if time else "" for time in times]
    elif kind == "O":
        try:
            texts = [value.decode() for value in column.tolist()]
        except (AttributeError, UnicodeDecodeError):
            raise DataError(
                f"{where} is not all text. Leave it out, or write Parquet or a cache."
            ) from None
    elif kind in "fmM":
        texts = np.where(np.isnan(column), "", _spelled(column)).tolist()
    else:
        texts = (column if kind in "TU" else column.astype(str)).tolist()
    return texts


def _spelled(column: NDArray[Any]) -> NDArray[Any]:
    """Spell values as NumPy does, but durations as plain counts, since it cuts those short."""
    return (column.view(np.int64) if column.dtype.kind == "m" else column).astype(str)


def _escaped(texts: list[str], formulas: Formulas, where: str, first_row: int = 0) -> list[str]:
    """Quote the cells, and treat formulas as `formulas` says."""
    joined = "".join(texts)  # Most columns need neither, which their characters show quickly.
    if formulas == "escape":
        texts = [
            f"'{text}" if _STARTS_A_FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
            for text in texts
        ]
    elif formulas == "refuse" and any(character in joined for character in "=(|"):
        _refuse_formulas(texts, where, first_row)
    if not any(character in joined for character in _SPECIAL + " "):
        return texts
    return [
        '"' + text.replace('"', '""') + '"'
        if _has_special(text) or text.strip(" ") != text
        else text
        for text in texts
    ]


def _refuse_formulas(texts: list[str], where: str, first_row: int) -> None:
    if found := next(filter(_RUNS_CODE.match, texts), None):
        row = f", row {first_row + texts.index(found)}" if first_row else ""
        raise DataError(
            f"{where}{row}: a spreadsheet would run {excerpt(found)} as a formula. Pass "
            "--formulas keep to write such cells unchanged, or --formulas escape to put an "
            "apostrophe before them."
        )
