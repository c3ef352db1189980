"""The columns that a CSV source gives: where each comes from, and how it is read."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

import numpy as np

from feedline.core import Stacking
from feedline.core.extend import HasTransients
from feedline.core.files import PartitionColumn
from feedline.csv._bad_cells import bad_cell
from feedline.csv._faults import CsvError, csv_error, readable
from feedline.csv._files import Section
from feedline.csv._fixes import Fixes
from feedline.csv._header import Header
from feedline.csv._positions import Positions
from feedline.parse import Dialect, Fault, Field, Layout, Matrix, Problem, Reading, RowParser, Rows
from feedline.schema import Block, DataError, Schema, Tensor, Text
from feedline.schema.columns import Column, Indices, gather


class Columns(HasTransients):
    """Turns rows into these columns, and their faults into errors.

    A column has a `Reading` of the files' cells, or comes from the folders that they lie in.
    """

    _transients = ("_parsers",)

    def __init__(
        self,
        order: Sequence[str],
        readings: Mapping[str, Reading],
        positions: dict[tuple[str, ...], Positions],
        partitions: Mapping[str, PartitionColumn],
        inferred: Sequence[str] = (),
    ):
        self.inferred = inferred
        """The columns whose types the user did not declare."""
        self.readings, self._positions, self.partitions = readings, positions, partitions
        self._outputs: dict[str, str | Stacking] = {name: name for name in order}
        self.schema = Schema({n: (partitions.get(n) or readings[n]).feature for n in order})
        self._lacking = {
            name for own in positions.values() for name in readings.keys() - own.keys()
        }
        self._begin()

    def _begin(self) -> None:
        self._parsers: dict[object, RowParser] = {}

    def check(self, header: Header) -> None:
        """Raise now if a column cannot be read as it is declared."""
        try:
            self.parser(header, list(self.schema))  # Most passes go on to use this one.
        except (DataError, TypeError):
            self._check_each(self.readings, header)
            raise
        self._check_each(self._lacking, header)

    def _check_each(self, names: Iterable[str], header: Header) -> None:
        for name in names:
            try:
                self.readings[name].check(header.layout.dialect)
                if name in self._lacking:
                    _gap_as_column(self.readings[name])
            except (DataError, TypeError) as error:
                raise type(error)(f"column {name!r}: {error}") from None

    def as_text(self) -> "Columns":
        """Return the same columns, with each cell as it is written."""
        readings = dict.fromkeys(self.readings, Reading(Text()))
        return Columns(list(self.schema), readings, self._positions, self.partitions)

    def stacked(self, stacking: Stacking) -> "Columns | None":
        for name in stacking.columns:
            is_plain = self._outputs.get(name) == name  # It may be a matrix already.
            is_in_all_files = name in self.readings and name not in self._lacking
            if not (
                is_plain and is_in_all_files and self.readings[name].can_store_as(stacking.dtype)
            ):
                return None
        columns = copy.copy(self)
        columns._parsers = {}  # They go by name, and a name may now stand for a matrix.
        columns._outputs = stacking.placed(self._outputs, stacking)
        matrix = Tensor((len(stacking.columns),), stacking.dtype)
        columns.schema = Schema(stacking.placed(self.schema, matrix))
        return columns

    def parser(self, header: Header, names: Sequence[str]) -> RowParser:
        """Return the parser for those of the columns that files with this header have."""
        key = header.names, header.layout, tuple(names)
        if (parser := self._parsers.get(key)) is None:
            positions = self._positions[header.names]
            outputs: dict[str, Field | Matrix] = {}
            for name in names:
                if not isinstance(output := self._outputs[name], str):
                    fields = tuple(Field(positions[n], self.readings[n]) for n in output.columns)
                    outputs[name] = Matrix(fields, output.dtype, output.rounding)
                elif name in positions:
                    outputs[name] = Field(positions[name], self.readings[name])
            parser = self._parsers[key] = RowParser(header.layout, outputs, text_as_bytes=True)
        return parser

    def completed(self, parsed: Block, names: Sequence[str], files: Indices) -> Block:
        """Add the columns that no cell holds. `files` has the number of each row's file."""
        block = {}
        for name in names:
            if name in parsed:
                block[name] = parsed[name]
            elif name in self.partitions:
                block[name] = gather(self.partitions[name].values, files)
            else:
                block[name] = gather(_gap_as_column(self.readings[name]), np.zeros_like(files))
        return block

    def name_at(self, header: Header, position: int) -> str:
        return next(name for name, own in self._positions[header.names].items() if own == position)

    def error(
        self, section: Section, fault: Fault, line: int | None = None, is_skipped: bool = False
    ) -> CsvError:
        """Return the error for a row. Its fix is tried on the others, unless it `is_skipped`."""
        if fault.position < 0:
            return section.broken(fault, line)
        header = section.file.header
        name = self.name_at(header, fault.position)
        cell = section.cells(fault.row)[fault.position]
        reading = self.readings[name]
        dtype = reading.feature.dtype
        for output in self._outputs.values():
            if (
                isinstance(output, Stacking)
                and name in output.columns
                and fault.problem == Problem.OUT_OF_RANGE
            ):
                dtype = output.dtype
        fixes = None
        if not header.for_tensorflow:
            cells = [cell] if is_skipped else [cell, *section.column(fault.position)]
            fixes = Fixes(name, list(dict.fromkeys(cells)), reading, header.layout.dialect)
        problem = bad_cell(fault.problem, cell, reading, dtype, fixes)
        line = line or section.line_at(section.starts[fault.row])
        return csv_error(problem, section.file.input.name, line, name, readable(cell))


@lru_cache(maxsize=256)
def _gap_as_column(reading: Reading) -> Column:
    """Return one row of what a column holds in the files that lack it."""
    layout = Layout(Dialect(keep_blank_lines=True), 1, 1)
    parser = RowParser(layout, {"": Field(0, reading)}, text_as_bytes=True)
    block, faults = parser.parse(Rows([b"\n"], np.array([0]), np.array([1])))
    if faults:
        raise DataError(
            f"some files lack it, and {reading.feature!r} has no place for a gap. "
            "Give it a value in defaults=."
        )
    return block[""]
