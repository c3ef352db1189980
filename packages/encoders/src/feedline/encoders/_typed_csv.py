"""A CSV request as a block. Cells are read by the converters that read training files."""

import math
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from feedline.encoders._bodies import Body, as_text_or_bytes
from feedline.encoders._csv import uneven_row
from feedline.encoders.errors import ClientError
from feedline.parse import (
    MAX_ROW_BYTES,
    Dialect,
    Fault,
    Field,
    Layout,
    Matrix,
    Problem,
    Reading,
    RowParser,
    Rows,
    count_lines,
    find_rows,
    split_row,
)
from feedline.schema import Block, DataError, Feature, Schema, Tensor, Timestamp
from feedline.schema.columns import Indices
from feedline.schema.errors import NameFinder, excerpt, listing
from feedline.schema.gaps import GapRule

# A line of bare commas is a row of gaps, and so is a blank line where there is one column.
_SEVERAL_COLUMNS = Dialect(keep_empty_rows=True)
_ONE_COLUMN = Dialect(keep_empty_rows=True, keep_blank_lines=True)
_HEADER_FIX = "Say which with 'text/csv; header=present' or 'text/csv; header=absent'."


def csv_block(body: Body, schema: Schema, has_header: bool | None) -> Block:
    text = as_text_or_bytes(body)
    data = text.encode(errors="surrogatepass") if isinstance(text, str) else text
    return _request_parser(tuple(schema.items())).read(memoryview(data), has_header)


class _RequestParser:
    """Reads requests for one schema. It is built once, and reused."""

    def __init__(self, columns: Iterable[tuple[str, Feature]]):
        self._columns = dict(columns)
        self._cells: list[tuple[str, Feature]] = []
        for name, feature in self._columns.items():
            self._cells += _cells_of(name, feature)
        self._names = [name for name, _ in self._cells]
        self._first_name = self._names[0].casefold()
        self._tensors = [(n, f.shape) for n, f in self._columns.items() if len(f.shape) > 1]
        self._in_order = tuple(range(len(self._cells)))
        self._parser = lru_cache(maxsize=8)(self._make_parser)

    def read(self, data: memoryview, has_header: bool | None) -> Block:
        starts, end = _all_rows(data, _SEVERAL_COLUMNS, 0)
        top = split_row(data[starts[0] :], _SEVERAL_COLUMNS) if len(starts) else []
        positions = None if has_header is False else self._find_names(top)
        if positions is None and has_header and top:
            raise ClientError(f"the header lacks {listing(self._missing(top))}")
        if positions is None:
            if len(self._cells) == 1:
                starts, end = _all_rows(data, _ONE_COLUMN, 0)
            return self._parse(data, starts, end, self._in_order, len(self._cells))
        if has_header is None and self._could_be_data(data, starts, top):
            raise ClientError(
                f"{listing(_names_in(top))} could be a header or a row. {_HEADER_FIX}"
            )
        if len(top) > 1:
            return self._parse(data, starts[1:], end, positions, len(top))
        below = find_rows(data, _ONE_COLUMN, starts[0], starts[0] + 1)[1]
        return self._parse(data, *_all_rows(data, _ONE_COLUMN, below), positions, 1)

    def _find_names(self, row: list[bytes]) -> tuple[int, ...] | None:
        """Return where each of the schema's cells is, if the row names them all."""
        if len(row) < len(self._names):
            return None
        # Most requests start with data, which the first name rules out at little cost.
        if self._first_name not in _folded(b",".join(row)):
            return None
        written = _names_in(row)
        finder = NameFinder(written)
        found = [finder.find(name) for name in self._names]
        wanted = set(found)
        if None in wanted or len(wanted) < len(found):
            return None
        places = {name: position for position, name in enumerate(written)}
        for position, name in enumerate(written):
            if places[name] != position and name in wanted:
                raise ClientError(f"the header names {excerpt(name)} more than once")
        return tuple(places[name] for name in found if name is not None)

    def _missing(self, row: list[bytes]) -> list[str]:
        finder = NameFinder(_names_in(row))
        return [name for name in self._names if finder.find(name) is None]

    def _could_be_data(self, data: memoryview, starts: Indices, top: list[bytes]) -> bool:
        """Whether a row that reads as values is only weak evidence of a header: it has the names
        in another letter case, or is one word alone."""
        is_exact = set(_names_in(top)).issuperset(self._names)
        if len(top) != len(self._cells) or (is_exact and len(top) * len(starts) > 1):
            return False
        row = Rows([data], starts[:1], np.append(starts, len(data))[1:2])
        return not self._parser(self._in_order, len(top)).parse(row)[1]

    def _make_parser(self, positions: tuple[int, ...], width: int) -> RowParser:
        places = iter(positions)
        outputs: dict[str, Field | Matrix] = {}
        for name, feature in self._columns.items():
            cells = _cells_of(name, feature)
            fields = tuple(Field(next(places), _reading(cell)) for _, cell in cells)
            outputs[name] = Matrix(fields, feature.dtype) if feature.shape else fields[0]
        return RowParser(
            Layout(_SEVERAL_COLUMNS if width > 1 else _ONE_COLUMN, width, width), outputs
        )

    def _parse(
        self, data: memoryview, starts: Indices, end: int, positions: tuple[int, ...], width: int
    ) -> Block:
        stops = np.empty_like(starts)
        stops[:-1], stops[-1:] = starts[1:], end
        # Among more rows than the body has commas for, one is at fault. The rest need no room.
        count = len(data) // max(width - 1, 1) + 1
        rows = Rows([data], starts[:count], stops[:count])
        block, faults = self._parser(positions, width).parse(rows)
        if faults:
            raise self._explain(faults[0], data, starts[faults[0].row], positions, width)
        for name, shape in self._tensors:
            block[name] = np.asarray(block[name]).reshape(-1, *shape)
        return block

    def _explain(
        self, fault: Fault, data: memoryview, start: int, positions: tuple[int, ...], width: int
    ) -> ClientError:
        row, place = (
            split_row(data[start:], _SEVERAL_COLUMNS),
            f"line {count_lines(data[:start]) + 1}",
        )
        if fault.problem == Problem.FIELD_COUNT:
            problem = uneven_row(len(row), width)
            if b";" in row[0] or b"\t" in row[0]:
                problem += " The delimiter must be a comma."
        elif fault.problem == Problem.AFTER_QUOTE:
            problem = "text follows a closing quote. Within quotes, write a quote twice."
        else:
            name, feature = self._cells[positions.index(fault.position)]
            place += f", column {name!r}"
            problem = _bad_cell(fault.problem, row[fault.position], feature)
        missing = self._missing(row)
        if not fault.row and len(missing) < len(self._names):
            problem += f" If this line is a header, it lacks {listing(missing)}."
        elif not fault.row and self._has_header_below(data, start):
            problem += " The header must be the first line."
        return ClientError(f"{place}: {problem}")

    def _has_header_below(self, data: memoryview, start: int) -> bool:
        starts = find_rows(data, _SEVERAL_COLUMNS, start, start + 4096)[0][1:10]
        return any(self._find_names(split_row(data[at:], _SEVERAL_COLUMNS)) for at in starts)


_request_parser = lru_cache(maxsize=32)(_RequestParser)


def _cells_of(name: str, feature: Feature) -> list[tuple[str, Feature]]:
    """Return the names and features of the cells that hold a column."""
    if not feature.shape and not isinstance(feature, Schema):
        return [(name, feature)]
    if type(feature) is Tensor and all(feature.shape):
        cell = Tensor((), feature.dtype)
        if Reading(cell).can_store_as(feature.dtype):
            count = math.prod(size or 0 for size in feature.shape)
            if not (rules := feature.gaps):
                return [(f"{name}_{i}", cell) for i in range(count)]
            return [(f"{name}_{i}", cell.with_gaps([rules[i % len(rules)]])) for i in range(count)]
    raise ClientError(f"column {name!r} is {feature!r}, which CSV cannot hold. Send JSON.")


def _reading(cell: Feature) -> Reading:
    (rule,) = cell.gaps or (GapRule(),)
    return Reading(cell, rule.default, rule.na_values, truths=True)


def _all_rows(data: memoryview, dialect: Dialect, start: int) -> tuple[Indices, int]:
    starts, end = find_rows(data, dialect, start, len(data))
    if end < len(data):
        raise ClientError(
            f"line {count_lines(data[:end]) + 1}: a quote is not closed, or the row is longer "
            f"than the limit of {MAX_ROW_BYTES >> 20} MiB"
        )
    return starts, end


def _names_in(row: list[bytes]) -> list[str]:
    return [cell.decode(errors="replace").strip() for cell in row]


def _folded(text: bytes | memoryview) -> str:
    return str(text, "utf-8", "replace").casefold()


def _bad_cell(problem: Problem, cell: bytes, feature: Feature) -> str:
    value = excerpt(cell.decode(errors="replace"))
    kind = feature.dtype.name if isinstance(feature, Tensor) else repr(feature)
    if problem == Problem.NOT_UTF8:
        return f"{excerpt(cell)} is not UTF-8. Name its charset, as in 'text/csv; charset=cp1252'."
    if problem == Problem.GAP:
        return f"the value is missing ({value}), and {kind} has no place for a gap."
    if isinstance(feature, Timestamp):
        try:  # The feature's own refusal suggests a fix.
            if len(cell) == len("20240131") and cell.isdigit() and not feature.format:
                feature.from_numbers(np.array([int(cell)]))
            feature.encode_example(cell)
        except DataError as error:
            return f"{error}."
        return f"{value} is not a time in {feature.format or 'ISO 8601'}, in whole {feature.unit}."
    if problem == Problem.WRONG_TYPE:
        return f"{value} is not a valid {kind}."
    return f"{value} does not fit {kind}."
