"""Choosing the converter for a feature."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.parse._cells import Problem
from feedline.parse._convert import (
    BoolConverter,
    Converter,
    Gaps,
    HashConverter,
    LabelConverter,
    TextConverter,
)
from feedline.parse._dialect import Dialect
from feedline.parse._numbers import Marks, NumberConverter
from feedline.parse._timestamps import DIRECTIVES, UNIX_FORMATS, TimestampConverter
from feedline.schema import (
    Bytes,
    ClassLabel,
    DataError,
    Feature,
    Hashed,
    Json,
    JsonColumn,
    Tensor,
    Text,
    TextColumn,
    Timestamp,
)
from feedline.schema.columns import Column, dump_json, to_byte_strings

Finisher = Callable[[Any], tuple[Column, NDArray[np.uint8] | None]]
"""Turns what a converter wrote into the final column, with a `Problem` per row if any is bad."""


@dataclass(frozen=True)
class Reading:
    """How the cells of one column become values. A gap is a cell that stands for no value.

    Args:
        feature: The type of the values.
        default: What a gap becomes. Without it: NaN, NaT or empty where the type has those, and
            else an error.
        na_values: The words that are gaps, besides the empty cell.
        usual_gaps: Whether NA, NaN, null and the like are gaps where the type is not text.
        required: Whether a gap is an error in any type.
        guessed: Whether the type was inferred from a sample, so that a cell which would be
            rounded is bad.
        keeps_codes: Whether in a guessed type, a number with a leading zero is bad too.
        truths: Whether a float takes true and false as 1 and 0.
        zoned: Whether each time is ISO 8601 with an offset, or each is without. `None` allows any.
    """

    feature: Feature
    default: Any = None
    na_values: tuple[str, ...] = ()
    usual_gaps: bool = True
    required: bool = False
    guessed: bool = False
    keeps_codes: bool = True
    truths: bool = False
    zoned: bool | None = None

    def check(self, dialect: Dialect) -> None:
        """Raise now if cells cannot be read this way.

        Args:
            dialect: How the text is written.

        Raises:
            TypeError: If a cell cannot hold the feature.
            DataError: If the default does not fit the feature.
        """
        converter(self, dialect)

    def gaps(self, dialect: Dialect, among_text: bool = False) -> Gaps:
        """Return the converters' test for cells that are gaps.

        Args:
            dialect: How the text is written.
            among_text: Whether the column is text, where only the exact `na_values` count.
        """
        words = [word.encode() for word in self.na_values]
        if among_text:
            return Gaps(words)
        numbers = []
        for word in self.na_values:
            with suppress(ValueError):
                numbers.append(float(word.replace(dialect.decimal, ".")))
        return Gaps(words, numbers, self.usual_gaps)

    def gap_value(self, otherwise: object = None) -> Any:
        """Return the stored form of what a gap becomes, or `None` if a gap is an error.

        Args:
            otherwise: What a gap becomes if there is no default.
        """
        value = otherwise if self.default is None else self.default
        return None if self.required or value is None else self.feature.encode_example(value)

    def can_store_as(self, dtype: np.dtype[Any]) -> bool:
        """Return whether the values can be written straight into a matrix.

        Args:
            dtype: The dtype of the matrix.
        """
        own = self.feature.dtype
        if _is_plain(self.feature) and own.char in _INTEGERS + "fd":
            return dtype.char in (_INTEGERS + "fd" if own.kind in "iu" else "fd")
        return own == dtype and (isinstance(self.feature, Hashed | ClassLabel) or own.kind == "b")


_INTEGERS = "bBhHiIlLqQ"


def converter(
    reading: Reading, dialect: Dialect, dtype: np.dtype[Any] | None = None, rounding: bool = True
) -> tuple[Converter, Finisher | None]:
    """Return the converter for a column, and the step that must follow it, if any.

    A converter never changes, so equal arguments share one. Users' own features do not, since
    their code can differ although they compare equal.
    """
    is_built_in = type(reading.feature).__module__.startswith("feedline.")
    make = _converter if is_built_in else _converter.__wrapped__
    return make(reading, dialect, dtype, rounding, repr(reading.default))


@lru_cache(maxsize=256)
def _converter(
    reading: Reading, dialect: Dialect, dtype: np.dtype[Any] | None, rounding: bool, _default: str
) -> tuple[Converter, Finisher | None]:
    """The last argument tells defaults apart that compare equal, as 1, 1.0 and True do."""
    feature = reading.feature
    gaps, text_gaps = reading.gaps(dialect), reading.gaps(dialect, among_text=True)
    if isinstance(feature, Hashed):
        return HashConverter(feature.buckets, text_gaps, reading.gap_value("")), None
    if isinstance(feature, Text):
        default = reading.gap_value("")
        return TextConverter(text_gaps, default if default is None else default.encode()), None
    if isinstance(feature, Bytes):
        return TextConverter(text_gaps, reading.gap_value(b""), raw=True), _to_bytes
    if isinstance(feature, Json):
        default = b"null" if reading.default is None else dump_json(reading.default)
        return TextConverter(text_gaps, None if reading.required else default), _to_json
    if isinstance(feature, ClassLabel) and feature.names:
        return LabelConverter(map(str.encode, feature.names), gaps, reading.gap_value()), None
    if isinstance(feature, Timestamp) and _kernel_reads(feature.format or ""):
        gap = reading.gap_value("")
        return TimestampConverter(feature.dtype, feature.format, gaps, gap, reading.zoned), None
    if _is_plain(feature) and feature.dtype.kind == "b":
        return BoolConverter(gaps, reading.gap_value()), None
    if isinstance(feature, ClassLabel) or (_is_plain(feature) and feature.dtype.kind in "iuf"):
        return _number_converter(
            reading, dialect, feature.dtype if dtype is None else dtype, rounding
        )
    if isinstance(feature, Tensor) or feature.shape:
        raise TypeError(
            f"a CSV cell cannot hold {feature!r}. Read single numbers and combine them with "
            "stack()."
        )
    return TextConverter(gaps), partial(_encode_each, reading)


def _kernel_reads(format: str) -> bool:
    return format in UNIX_FORMATS or not re.search(f"%(?![{DIRECTIVES}])", format)


def _is_plain(feature: Feature) -> bool:
    return isinstance(feature, Tensor) and not feature.shape


def _number_converter(
    reading: Reading, dialect: Dialect, dtype: np.dtype[Any], rounding: bool
) -> tuple[Converter, Finisher | None]:
    feature, declared = reading.feature, reading.feature.dtype
    finisher = None
    if declared == np.float16:
        declared = dtype = np.dtype(np.float64)
        finisher = _to_float16
    limits = None
    if isinstance(feature, ClassLabel):
        limits = 0, feature.num_classes - 1
    elif declared.kind in "iu" and dtype.kind == "f" and not rounding:
        exact = 2 ** (np.finfo(dtype).nmant + 1)
        limits = -exact, exact
    default = reading.gap_value(np.nan if declared.kind == "f" else None)
    if default is not None:
        default = Tensor((), dtype).encode_example(default)
    marks, gaps = Marks(dialect), reading.gaps(dialect)
    rules = reading.guessed, reading.guessed and reading.keeps_codes, reading.truths
    return NumberConverter(declared, dtype, marks, gaps, default, limits, *rules), finisher


def _to_bytes(raw: TextColumn) -> tuple[Column, None]:
    return to_byte_strings(raw.data, raw.offsets), None


def _to_json(texts: TextColumn) -> tuple[Column, NDArray[np.uint8] | None]:
    column = JsonColumn(texts.data, texts.offsets)
    with suppress(DataError):
        column.tolist()
        return column, None
    problems = np.zeros(len(column), np.uint8)
    for row in range(len(column)):
        try:
            column[row]
        except DataError:
            problems[row] = Problem.WRONG_TYPE
    cells = ["null" if problem else text for text, problem in zip(texts, problems, strict=True)]
    return JsonColumn.join([cell.encode() for cell in cells]), problems


def _to_float16(wide: NDArray[Any]) -> tuple[Column, NDArray[np.uint8]]:
    with np.errstate(all="ignore"):
        narrow = wide.astype(np.float16)
    return narrow, (np.isinf(narrow) & np.isfinite(wide)) * np.uint8(Problem.OUT_OF_RANGE)


def _encode_each(reading: Reading, texts: TextColumn) -> tuple[Column, NDArray[np.uint8]]:
    """Any other scalar feature encodes each distinct text itself."""
    cells = texts.tolist()
    values = np.zeros(len(cells), reading.feature.dtype)
    problems = np.zeros(len(cells), np.uint8)
    known: dict[str, Any] = {}
    for row, cell in enumerate(cells):
        try:
            if cell not in known:
                stored = reading.feature.encode_example(cell) if cell else reading.gap_value("")
                known[cell] = reading.feature.decode_example(stored)
            values[row] = known[cell]
        except DataError:
            problems[row] = Problem.WRONG_TYPE if cell else Problem.GAP
    return values, problems
