"""Writing a dataset as CSV that `read_csv` and other programs read back unchanged."""

import math
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from operator import call, getitem
from typing import Any, Protocol

from feedline.core.extend import available_cpus, map_in_order, stored_blocks
from feedline.csv._cell_texts import add_cells
from feedline.csv._formulas import Formulas, guarded
from feedline.parse.line_writer import Lines
from feedline.schema import DataError, Schema, Sparse, TextColumn
from feedline.schema.trees import Leaf, leaves

_CELLS_AT_ONCE, _LEAST_ROWS_AT_ONCE = 1 << 17, 2048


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
    if delimiter not in (",", ";", "\t", "|"):
        raise ValueError(f"delimiter must be a comma, semicolon, tab or bar, got {delimiter!r}")
    columns = list(leaves(rows.schema))
    names = [name for leaf in columns for name in _names(leaf)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"two CSV columns would be named {repeated[0]!r}; leave one out")
    label = delimiter.encode()
    # Small buffers are reused, where large ones would be mapped and faulted in each time.
    step = max(_CELLS_AT_ONCE // len(names), _LEAST_ROWS_AT_ONCE)

    def pieces() -> Iterator[Callable[[], Any]]:
        first_row = 1
        for block in stored_blocks(rows):
            if count := len(_column(block, columns[0])):
                lines = Lines(count, b"\n", is_json=False)
                for leaf in columns:
                    column, is_utc = _column(block, leaf), leaf.path[0] in utc
                    add_cells(lines, label, column, leaf, formulas, first_row, is_utc)
                for start in range(0, count, step):
                    yield partial(lines.format, start, min(start + step, count))
                first_row += count

    header = _header(names, label, formulas)
    with open(path, "wb") as file:
        file.write(header)
        for text, _ in map_in_order(call, pieces(), available_cpus()):
            file.write(text.data)


write_tsv = partial(write_csv, delimiter="\t")
vars(write_csv).update(input_form="masked", writes_one_file=True)
vars(write_tsv).update(vars(write_csv))


def _header(names: list[str], delimiter: bytes, formulas: Formulas) -> bytes:
    cells = guarded(TextColumn.from_array(names), formulas, "the header")
    line = Lines(1, b"\n", is_json=False)
    for place in range(len(names)):
        line.add_text(delimiter, cells[place : place + 1])
    return line.format(0, 1)[0].tobytes()


def _column(block: Any, leaf: Leaf) -> Any:
    return reduce(getitem, leaf.path, block)


def _names(leaf: Leaf) -> list[str]:
    name, shape = "/".join(leaf.path), [*(s.length for s in leaf.sequences), *leaf.feature.shape]
    if None in shape or 0 in shape or isinstance(leaf.feature, Sparse):
        raise DataError(
            f"column {name!r} has no fixed number of values, as CSV needs. Leave it out, or write "
            "Parquet or a cache."
        )
    count = math.prod(filter(None, shape))
    return [f"{name}_{i}" for i in range(count)] if shape else [name]
