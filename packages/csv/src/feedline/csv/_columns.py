"""The columns that a CSV source gives: where each lies in each file, and how it is read."""

import copy
from collections.abc import Mapping, Sequence

from feedline.core import Stacking
from feedline.core.extend import HasTransients
from feedline.csv._faults import CsvError, bad_cell, csv_error, readable
from feedline.csv._files import CsvFile, Section
from feedline.csv._header import Header
from feedline.parse import Fault, Field, Matrix, Problem, Reading, RowParser
from feedline.schema import Schema, Tensor
from feedline.schema.errors import NameFinder, listing

Positions = dict[str, int]


def find_positions(
    files: list[CsvFile], names: Sequence[str], all_columns: bool
) -> dict[tuple[str, ...], Positions]:
    """Return where the wanted `names` stand, for each list of names that some file has."""
    found: dict[tuple[str, ...], Positions] = {}
    for file in files:
        if (own := file.header.names) in found:
            continue
        finder, numbers = NameFinder(own), {name: i for i, name in enumerate(own)}
        matches = {name: finder.find(name) for name in names}
        missing = [name for name, match in matches.items() if match is None]
        extra = sorted(set(own) - set(matches.values()), key=numbers.__getitem__)
        if missing or (all_columns and extra):
            problem = f"{'lacks' if missing else 'has'} the column {listing(missing or extra)}"
            raise csv_error(
                f"it {problem}, unlike {files[0].input.name}. Name the columns that all files "
                "have with columns=.",
                file.input.name,
            )
        found[own] = {name: numbers[match] for name, match in matches.items() if match is not None}
    return found


class Columns(HasTransients):
    """Makes the parsers that turn rows into these columns, and the errors for their faults."""

    _transients = ("_parsers",)

    def __init__(
        self, readings: Mapping[str, Reading], positions: dict[tuple[str, ...], Positions]
    ):
        self.readings, self._positions = readings, positions
        self._outputs: dict[str, str | Stacking] = {name: name for name in readings}
        self.schema = Schema({name: reading.feature for name, reading in readings.items()})
        self._begin()

    def _begin(self) -> None:
        self._parsers: dict[object, RowParser] = {}

    def stacked(self, stacking: Stacking) -> "Columns | None":
        for name in stacking.columns:
            is_plain = self._outputs.get(name) == name  # It may be a matrix already.
            if not is_plain or not self.readings[name].can_store_as(stacking.dtype):
                return None
        columns = copy.copy(self)
        columns._parsers = {}  # They go by name, and a name may now stand for a matrix.
        columns._outputs = stacking.placed(self._outputs, stacking)
        matrix = Tensor((len(stacking.columns),), stacking.dtype)
        columns.schema = Schema(stacking.placed(self.schema, matrix))
        return columns

    def parser(self, header: Header, names: Sequence[str]) -> RowParser:
        key = header.names, header.layout, tuple(names)
        if key not in self._parsers:
            positions = self._positions[header.names]
            outputs: dict[str, Field | Matrix] = {}
            for name in names:
                if isinstance(output := self._outputs[name], str):
                    outputs[name] = Field(positions[output], self.readings[output])
                else:
                    fields = tuple(Field(positions[n], self.readings[n]) for n in output.columns)
                    outputs[name] = Matrix(fields, output.dtype, output.rounding)
            self._parsers[key] = RowParser(header.layout, outputs, text_as_bytes=True)
        return self._parsers[key]

    def name_at(self, header: Header, position: int) -> str:
        return next(name for name, own in self._positions[header.names].items() if own == position)

    def error(self, section: Section, fault: Fault, line: int | None = None) -> CsvError:
        if fault.position < 0:
            return section.broken(fault, line)
        name = self.name_at(section.file.header, fault.position)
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
        problem = bad_cell(fault.problem, cell, name, reading, dtype)
        line = line or section.line_at(section.starts[fault.row])
        return csv_error(problem, section.file.input.name, line, name, readable(cell))
