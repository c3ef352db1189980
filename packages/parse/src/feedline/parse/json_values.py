"""Lines of JSON as columns of values, which stay in their text until they are asked for.

All of a line is checked when it is split. Each further step takes one level of all rows apart.
"""

from collections.abc import Sequence
from copy import copy
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.parse import _json_split as kernels
from feedline.parse._cells import Rows
from feedline.parse._convert import Converter
from feedline.parse._dialect import Dialect
from feedline.parse._fields import Reading, converter
from feedline.parse._json_cells import convert_spans, copy_lines, copy_spans
from feedline.schema import JsonColumn, Tensor, TextColumn
from feedline.schema.columns import Indices

MOST_DEPTH = kernels.MOST_DEPTH
_MARGIN = b"\n" * 128
"""The kernels read a little past both ends of a text."""


class Kind:
    """The kinds of value, as bits."""

    ABSENT, NULL = kernels.ABSENT, kernels.NULL_
    FALSE, TRUE = kernels.FALSE, kernels.TRUE
    INTEGER, REAL, STRING = kernels.INTEGER, kernels.REAL, kernels.STRING
    ARRAY, OBJECT = kernels.ARRAY, kernels.OBJECT
    LONG = kernels.LONG
    """It goes with an integer that has 16 digits or more."""
    SURROGATE = kernels.SURROGATE
    """It goes with a value that holds half of a surrogate pair, and so is not Unicode."""
    GAP, TRUTH, NUMBER = ABSENT | NULL, FALSE | TRUE, INTEGER | REAL | LONG


class Values:
    """Well-formed values, each at `text[starts[i]:ends[i]]`. A gap's span is empty."""

    def __init__(
        self,
        text: NDArray[np.uint8],
        starts: NDArray[np.uint32],
        ends: NDArray[np.uint32],
        kinds: NDArray[np.uint16],
    ):
        self._text, self._starts, self._ends, self.kinds = text, starts, ends, kinds

    def __len__(self) -> int:
        return len(self.kinds)

    def __getitem__(self, key: Any) -> "Values":
        return Values(self._text, self._starts[key], self._ends[key], self.kinds[key])

    @cached_property
    def seen(self) -> int:
        """The kinds of all the values together."""
        return int(np.bitwise_or.reduce(self.kinds, None))

    def are(self, kinds: int) -> bool:
        """Whether all values are gaps or of these kinds."""
        return not self.seen & ~(kinds | Kind.GAP | Kind.SURROGATE)

    def of_kind(self, kinds: int) -> NDArray[np.bool_]:
        found: NDArray[np.bool_] = self.kinds & kinds != 0
        return found

    def text(self, row: int) -> bytes:
        """Return one value as it is written."""
        return self._text[self._starts[row] : self._ends[row]].tobytes()

    def sizes(self) -> NDArray[np.uint32]:
        """Return the length of each value's text."""
        return self._ends - self._starts

    def numbers(
        self,
        dtype: np.dtype[Any],
        gap: Any = None,
        exact: bool = False,
        stored: np.dtype[Any] | None = None,
        rounding: bool = True,
    ) -> NDArray[Any] | None:
        """Return numbers in their shape, or `None` if any does not fit.

        They are read as `dtype` and kept as `stored`. Integers must be held `exact`ly by a float
        `dtype`, if that is asked, and by a float `stored` without `rounding`.
        """
        if not self.are(Kind.NUMBER):
            return None
        is_flat = self.kinds.ndim == 1
        spans = (each[:, None] if is_flat else each for each in (self._starts, self._ends))
        convert = _number_converter(
            dtype, gap, exact, dtype if stored is None else stored, rounding
        )
        values = convert_spans(convert, self._text, *spans)
        return None if values is None else values.reshape(self.kinds.shape)

    def strings(self, gap: str = "") -> TextColumn:
        """Return values that are all strings or gaps as text."""
        if not self.are(Kind.STRING) or self.seen & Kind.SURROGATE:
            raise ValueError("not all values are Unicode text")
        return TextColumn(*copy_spans(self._text, self._starts, self._ends, True, gap.encode()))

    def json(self, gap: bytes = b"null") -> JsonColumn:
        """Return the values as they are written."""
        return JsonColumn(*copy_spans(self._text, self._starts, self._ends, False, gap))

    def items(self) -> tuple["Values", Indices]:
        """Return the items of the arrays among the values, and where each value's items start."""
        *spans, offsets = kernels.split_arrays(self._text, self._starts, self._ends)
        return Values(self._text, *spans), offsets  # type: ignore[arg-type]

    def fields(self, names: Sequence[str]) -> "Objects":
        """Take objects apart. Any other value but a gap is a bad row."""
        return Objects(self._text, self._starts, self._ends, tuple(names), False)


class Objects:
    """Objects whose values have been found. `values` has a column for each of `names`.

    Attributes:
        bad: Which rows are no well-formed object, or have one of `names` twice. They are all gaps.
        others: The other keys that were met, each with its first row.
    """

    def __init__(
        self,
        text: NDArray[np.uint8],
        starts: NDArray[np.uint32],
        ends: NDArray[np.uint32],
        names: tuple[str, ...],
        are_lines: bool,
    ):
        keys, self.positions = _keys(names)
        splitter = kernels.ObjectSplitter(keys, text)
        *spans, self.bad = splitter.split(starts, ends, are_lines)
        self.values = Values(text, *spans)  # type: ignore[arg-type]
        self.others = splitter.others

    @cached_property
    def seen(self) -> list[int]:
        """The kinds of value that each key has."""
        return kernels.kinds_by_key(np.ascontiguousarray(self.values.kinds))

    def __getitem__(self, name: str) -> Values:
        column = self.values[:, self.positions[name]]
        column.seen = self.seen[self.positions[name]]
        return column

    def take(self, rows: Any) -> "Objects":
        taken = copy(self)
        taken.values, taken.bad = self.values[rows], self.bad[rows]
        vars(taken).pop("seen", None)
        return taken

    def matrix(self, names: Sequence[str]) -> Values:
        places = [self.positions[name] for name in names]
        are_neighbours = places == list(range(places[0], places[0] + len(places)))
        matrix = self.values[:, slice(places[0], places[-1] + 1) if are_neighbours else places]
        matrix.seen = int(np.bitwise_or.reduce([self.seen[place] for place in places]))
        return matrix


class Lines:
    """Rows that should each be one JSON object, copied into a text of their own."""

    def __init__(self, rows: Rows):
        self._text, self._starts, self._ends, self._not_utf8 = copy_lines(rows)
        self._spans = self._starts, np.where(self._not_utf8, self._starts, self._ends)

    def __len__(self) -> int:
        return len(self._starts)

    def text(self, row: int) -> bytes:
        return self._text[self._starts[row] : self._ends[row]].tobytes().rstrip()

    def objects(self, names: Sequence[str], rows: Any = slice(None)) -> Objects:
        """Take some or all of the lines apart."""
        starts, ends = (each[rows] for each in self._spans)
        return Objects(self._text, starts, ends, tuple(names), True)


def document(text: bytes) -> Values | None:
    """Return the one value of a UTF-8 text, or None if it is not well formed or is too large."""
    # As the only value of an object on one line, it is checked like any other.
    parts = _MARGIN, b'{"":', text.replace(b"\n", b"\r"), b"}", _MARGIN
    padded = np.frombuffer(b"".join(parts), np.uint8)
    if len(padded) >> 32:
        return None
    starts, ends = np.array([[len(_MARGIN)], [len(padded) - len(_MARGIN)]], np.uint32)
    whole = Objects(padded, starts, ends, ("",), True)
    return None if whole.bad[0] or whole.others else whole[""]


@lru_cache(maxsize=64)
def _keys(names: tuple[str, ...]) -> tuple[kernels.Keys, dict[str, int]]:
    return kernels.Keys(names), {name: place for place, name in enumerate(names)}


@lru_cache(maxsize=256)
def _number_converter(
    dtype: np.dtype[Any], gap: Any, exact: bool, stored: np.dtype[Any], rounding: bool
) -> Converter:
    reading = Reading(Tensor((), dtype), gap, usual_gaps=False, guessed=exact, keeps_codes=False)
    return converter(reading, Dialect(), stored, rounding)[0]
