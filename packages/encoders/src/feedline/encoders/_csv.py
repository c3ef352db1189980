"""CSV without a schema: one array, of numbers if every cell is one."""

import csv
import io
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from feedline.encoders._arrays import exact_array, is_null
from feedline.encoders._bodies import Body, as_text, as_text_or_bytes
from feedline.encoders._values import EXACT_INTEGERS, exact_numbers, text_array
from feedline.encoders.errors import ClientError
from feedline.parse.arrays import read_csv_numbers
from feedline.parse.formatting import can_format, format_csv
from feedline.schema import DataError
from feedline.schema.casting import cast
from feedline.schema.errors import excerpt
from feedline.schema.halving import first_refused_row

_REFUSALS = ValueError, ArithmeticError
_TRUTH = {"true": True, "t": True, "yes": True, "y": True, "1": True}
_TRUTH |= {"false": False, "f": False, "no": False, "n": False, "0": False}


def array_to_csv(array_like: Any) -> str:
    """Write a line for each row of a matrix, or for each value of a vector.

    Args:
        array_like: An array, nested lists, or a series or data frame. Each value keeps its own
            type, so an integer beside floats is written as an integer. A null is an empty cell.

    Raises:
        ClientError: It has more than two dimensions, or a value that no cell can hold.

    Example:
        >>> from feedline.encoders import array_to_csv
        >>> array_to_csv([[7, 0.5], [8, None]])
        '7,0.5\\n8,\\n'
    """
    array = exact_array(array_like, merge_numbers=False)
    if array.ndim > 2 or (not array.ndim and array.dtype.kind == "O"):
        found = f"{array.ndim} dimensions" if array.ndim else f"a {type(array_like).__name__}"
        raise ClientError(f"CSV holds a dense vector or matrix, not {found}")
    if can_format(array):
        return format_csv(array)
    # Before Python 3.13 the writer quotes a CR only if that is part of its line end.
    lines: list[str] = []
    writer = csv.writer(SimpleNamespace(write=lines.append), lineterminator="\r\n")
    matrix = array if array.ndim == 2 else array.reshape(-1, 1)
    if array.dtype.kind in "UT":
        writer.writerows(matrix.tolist())
    else:
        writer.writerows(map(_as_cell, row) for row in matrix)
    return "".join([line[:-2] + "\n" for line in lines])


def _as_cell(value: Any) -> Any:
    """Return what the `csv` module should print for a value."""
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, bytes):
        with suppress(UnicodeDecodeError):
            return value.decode()
    elif is_null(value):
        return None
    elif not hasattr(value, "__len__"):
        return value
    raise ClientError(f"a CSV cell holds one number or text, not {excerpt(value)}")


def csv_to_numpy(string_like: Body, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """Read CSV without a header as a matrix, or as a vector if there is one column.

    Args:
        string_like: Text, or its UTF-8 bytes.
        dtype: The result's dtype. By default float64 if every cell is a number, else strings.

    Raises:
        ClientError: The rows are uneven, or `dtype` cannot hold a cell.

    Example:
        >>> from feedline.encoders import csv_to_numpy
        >>> csv_to_numpy("1,2\\n3,4\\n", int).tolist()
        [[1, 2], [3, 4]]
    """
    return _read(string_like, None if dtype is None else np.dtype(dtype), 0)


def csv_below_header(body: Body) -> NDArray[Any]:
    stream = io.StringIO(as_text(body), newline="")
    reader = csv.reader(stream, strict=True)
    try:
        next(filter(None, reader), None)
    except csv.Error as error:
        raise ClientError(f"the CSV's header cannot be read ({error})") from None
    return _read(stream.read(), None, reader.line_num)


def _read(body: Body, dtype: np.dtype[Any] | None, lines_above: int) -> NDArray[Any]:
    array = _plain_numbers(body, dtype)
    if array is None:
        cells, width, lines = _split(as_text(body), lines_above)
        try:
            array = _convert(cells, dtype).reshape(-1, width)
        except _REFUSALS as error:
            raise _bad_cell(cells, width, lines, dtype) from error
    return array[:, 0] if array.shape[1] == 1 else array


def _plain_numbers(body: Body, dtype: np.dtype[Any] | None) -> NDArray[Any] | None:
    if dtype is not None and dtype.char not in "bBhHiIlLqQefd":
        return None
    found = read_csv_numbers(as_text_or_bytes(body))
    if found is None:
        return None
    values, are_integers = found
    if dtype is None:
        return values
    if are_integers or dtype.kind == "f":
        with suppress(DataError):
            return cast(values, dtype)
    return None


def _split(text: str, lines_above: int) -> tuple[list[str], int, list[int]]:
    """Return all cells, how many make a row, and the line on which each row starts.

    A blank line is an empty cell where there is one column, and no row where there are more.
    """
    reader = csv.reader(io.StringIO(text, newline=""), strict=True)
    cells: list[str] = []
    lines: list[int] = []
    width, line = 0, lines_above + 1  # The width is 0 until a line is not blank.
    try:
        for row in reader:
            # A lone empty cell was written as "", so it is a row.
            is_blank = not row or (len(row) == 1 and row[0].isspace())
            if not width and not is_blank:
                width = len(row)
                if width > 1:
                    cells, lines = [], []
            if not is_blank and len(row) != width:
                raise ClientError(f"line {line}: {uneven_row(len(row), width)}")
            if not is_blank or width <= 1:
                cells += row or [""]
                lines.append(line)
            line = lines_above + reader.line_num + 1
    except csv.Error as error:
        raise ClientError(
            f"line {line}: the CSV cannot be read ({error}). Is each quote closed, and each "
            "quote within quotes written twice?"
        ) from None
    return cells, width or 1, lines


def uneven_row(found: int, expected: int) -> str:
    fields = "1 field" if found == 1 else f"{found} fields"
    verb = "is" if expected == 1 else "are"
    fix = " A cell that holds a comma must be in quotes." if found > expected else ""
    return f"the row has {fields}, but {expected} {verb} expected.{fix}"


def _infer(cells: list[str]) -> NDArray[Any]:
    try:
        # Python's float() would take the code 2024_01 for a number.
        if "_" in "".join(cells):
            return text_array(cells)
        numbers = list(map(float, cells))
    except ValueError:
        return text_array(cells)
    nearest = np.array(numbers, np.float64)
    if not (np.abs(nearest) >= EXACT_INTEGERS).any():
        return nearest
    return exact_numbers(list(map(_number, cells)), nearest)


def _number(cell: str) -> int | float:
    return int(cell) if cell.strip().lstrip("+-").isdigit() else float(cell)


def _integer(cell: str) -> int:
    """Parse an integer, which may be written as 3.0 or 3e2."""
    with suppress(ValueError):
        return int(cell)
    from decimal import Decimal

    # The size is checked first, since 1e999999999 as an int would fill the memory.
    if not abs(float(cell)) <= 2**64 or (exact := Decimal(cell)) != exact.to_integral_value():
        raise ValueError(f"{cell} is not an integer")
    return int(exact)


def _convert(cells: list[str], dtype: np.dtype[Any] | None) -> NDArray[Any]:
    if dtype is None:
        return _infer(cells)
    if dtype.kind in "iu":
        return np.array(list(map(_integer, cells)), dtype)
    if dtype.char in "efd":
        return cast(np.array(list(map(float, cells)), np.float64), dtype)
    if dtype.kind == "b":
        truths = [_TRUTH.get(cell.strip().lower()) for cell in cells]
        if None in truths:
            raise ValueError("a cell is neither true nor false")
        return np.array(truths, bool)
    return text_array(cells) if dtype == np.dtype(str) else np.array(cells, dtype)


def _bad_cell(
    cells: list[str], width: int, lines: list[int], dtype: np.dtype[Any] | None
) -> ClientError:
    place = first_refused_row(
        len(cells), lambda start, stop: _convert(cells[start:stop], dtype), _REFUSALS
    )
    row, column = divmod(place, width)
    return ClientError(
        f"line {lines[row]}, field {column + 1}: {excerpt(cells[place])} cannot be held as "
        f"{'a number or text' if dtype is None else dtype}"
    )
