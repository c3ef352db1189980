"""Rows of CSV text to a block of typed columns."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline.parse._cells import Problem, Rows, Tile
from feedline.parse._convert import Converter
from feedline.parse._dialect import Dialect
from feedline.parse._fields import Finisher, Reading, converter
from feedline.parse._fill import Filler, Job
from feedline.parse._numbers import Marks
from feedline.parse._survey import Kind, Surveyor
from feedline.schema import Block, Text, TextColumn
from feedline.schema.columns import materialize


class Layout(NamedTuple):
    """The shape of a text's rows.

    Args:
        dialect: How the text is written.
        width: The number of fields in each row.
        filled_width: How many of the first fields may hold anything. The others must be blank.
    """

    dialect: Dialect
    width: int
    filled_width: int


class Field(NamedTuple):
    """An output column.

    Args:
        position: Which field of each row it is made from, counted from 0.
        reading: How those cells become values.
    """

    position: int
    reading: Reading


class Matrix(NamedTuple):
    """An output matrix of several fields.

    Args:
        fields: Its columns. Each must pass `Reading.can_store_as(dtype)`.
        dtype: The dtype of the matrix.
        rounding: Whether an integer may become the nearest float.
    """

    fields: tuple[Field, ...]
    dtype: np.dtype[Any]
    rounding: bool = True


class Fault(NamedTuple):
    """A bad row.

    Args:
        row: Its number among the rows that were given.
        position: Its first bad field, or -1 if the row could not be split.
        problem: What is wrong with it.
    """

    row: int
    position: int
    problem: Problem


class RowParser:
    """Converts rows of one layout. It can be used from many threads, and releases the GIL.

    Args:
        layout: The shape of the rows.
        outputs: What each column of a block is made from.
        text_as_bytes: Whether `Text` columns are `TextColumn`, in place of StringDType arrays.

    Example:
        >>> import numpy as np
        >>> from feedline.parse import Dialect, Field, Layout, Reading, RowParser, Rows
        >>> from feedline.schema import Tensor
        >>> rows = Rows([b"a,1\\nb,2\\n"], np.array([0, 4]), np.array([4, 8]))
        >>> outputs = {"n": Field(1, Reading(Tensor((), np.int8)))}
        >>> RowParser(Layout(Dialect(), 2, 2), outputs).parse(rows)
        ({'n': array([1, 2], dtype=int8)}, [])
    """

    def __init__(
        self, layout: Layout, outputs: Mapping[str, Field | Matrix], text_as_bytes: bool = False
    ):
        self._layout, self._text_as_bytes = layout, text_as_bytes
        self._names = list(outputs)
        # For each output: its rows past those that are parsed, the shape of a row, and its dtype.
        self._shapes: list[tuple[int, tuple[int, ...], Any]] = []
        self._finishers: list[tuple[str, int, Finisher]] = []
        places: dict[tuple[Converter, str | None], list[tuple[int, int, int, int]]] = {}
        made: dict[object, tuple[Converter, Finisher | None]] = {}
        for number, (name, output) in enumerate(outputs.items()):
            fields, dtype, rounding = (
                output if isinstance(output, Matrix) else ((output,), None, True)
            )
            for column, (position, reading) in enumerate(fields):
                # Columns that are read alike share a job, but each matrix has its own.
                matrix = None if dtype is None else name
                if (key := (id(reading), matrix)) not in made:  # A `Reading` is slow to hash.
                    made[key] = converter(reading, layout.dialect, dtype, rounding)
                convert, finisher = made[key]
                place = position, number, column, len(fields)
                places.setdefault((convert, matrix), []).append(place)
                if finisher:
                    self._finishers.append((name, position, finisher))
            row_shape = () if dtype is None else (len(fields),)
            self._shapes.append((int(convert.writes_text), row_shape, convert.dtype))
        self._jobs = [Job(convert, targets) for (convert, _), targets in places.items()]

    def parse(self, rows: Rows, all_faults: bool = False) -> tuple[Block, list[Fault]]:
        """Convert rows into a block.

        Args:
            rows: Where the rows lie.
            all_faults: Whether to go on after a bad row. Without it, only the first is reported,
                and the block is then of no use.

        Returns:
            The block, and the bad rows, whose values mean nothing.
        """
        count = len(rows)
        arrays = [np.empty((count + more, *shape), dtype) for more, shape, dtype in self._shapes]
        filler = Filler(Tile(rows, *self._layout), self._jobs, arrays)
        found = filler.run(all_faults or bool(self._finishers))
        block: Block = dict(zip(self._names, arrays, strict=True))
        for number, data in filler.take_text().items():
            block[self._names[number]] = TextColumn(data, arrays[number])
        for name, position, finisher in self._finishers:
            block[name], problems = finisher(block[name])
            if problems is not None and (new := (problems > 0) & (filler.problems == 0)).any():
                filler.problems[new], filler.fields[new], found = problems[new], position, True
        if not self._text_as_bytes:
            block = materialize(block)
        if not found:
            return block, []
        if (filler.problems == Problem.NO_MEMORY).any():
            raise MemoryError
        return block, _faults(filler.problems, filler.fields, all_faults)


class Survey(NamedTuple):
    """What kinds of cell some fields hold.

    Args:
        counts: For each field and `Kind`, the number of such cells.
        first_rows: For each field and `Kind`, the first row with such a cell, or -1.
        places: For each field, two sets of bits. Bit `n` of the first says that a number has `n`
            digits after a decimal comma, and of the second that such a number is `PADDED`.
        faults: The first row that could not be split, if any. Such rows are not counted.
    """

    counts: NDArray[np.int64]
    first_rows: NDArray[np.int64]
    places: NDArray[np.int64]
    faults: list[Fault]


def survey(rows: Rows, layout: Layout, fields: Sequence[Field], narrow: bool = False) -> Survey:
    """Count the kinds of cell in some fields, for type inference.

    Args:
        rows: Where the rows lie.
        layout: The shape of the rows.
        fields: The fields to look at. Their gaps count, and their features play no part.
        narrow: Whether to look for numbers that int32 and float32 cannot hold.
    """
    groups: dict[tuple[tuple[str, ...], bool], list[int]] = {}
    for number, (_, reading) in enumerate(fields):
        groups.setdefault((reading.na_values, reading.usual_gaps), []).append(number)
    parts: list[Any] = []
    for gaps, members in groups.items():
        positions = np.array([fields[number].position for number in members], np.int32)
        surveyor = _surveyor(layout.dialect, *gaps, narrow)
        parts.append(surveyor.survey(Tile(rows, *layout), positions))
    if not parts:
        nothing = np.zeros((0, Kind.KINDS), np.int64)
        return Survey(nothing, nothing, nothing[:, :2], [])
    counts, first_rows, places, problems = parts[0]
    if len(parts) > 1:
        order = np.argsort(np.concatenate(list(groups.values())))
        counts, first_rows, places = (
            np.concatenate([part[i] for part in parts])[order] for i in range(3)
        )
    bad = problems.nonzero()[0][:1].tolist()
    faults = [Fault(row, -1, Problem(int(problems[row]))) for row in bad]
    return Survey(counts, first_rows, places, faults)


@lru_cache(maxsize=64)
def _surveyor(
    dialect: Dialect, na_values: tuple[str, ...], usual_gaps: bool, narrow: bool
) -> Surveyor:
    gaps = Reading(Text(), None, na_values, usual_gaps).gaps(dialect)
    return Surveyor(Marks(dialect), gaps, narrow)


def _faults(problems: NDArray[np.uint8], fields: NDArray[Any], every: bool) -> list[Fault]:
    bad = np.flatnonzero(problems)[: None if every else 1].tolist()
    return [Fault(row, int(fields[row]), Problem(int(problems[row]))) for row in bad]
