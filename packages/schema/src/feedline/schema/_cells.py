"""What one cell means under a feature without dimensions, for a whole column of cells."""

import math
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from feedline.schema._base_feature import Feature
from feedline.schema._categories import ClassLabel, Hashed
from feedline.schema._features import Bytes, Tensor, Text
from feedline.schema._text import TextColumn, flatten_text, to_byte_strings
from feedline.schema._text_cells import parse_cells
from feedline.schema._timestamp import Timestamp
from feedline.schema._usual_cells import usual_column
from feedline.schema.casting import NUMBER_KINDS, as_array, cast
from feedline.schema.errors import DataError, excerpt
from feedline.schema.gaps import GapRule, is_null_type

Mask: TypeAlias = NDArray[np.bool_] | None
Cells: TypeAlias = NDArray[Any] | TextColumn | Sequence[Any]

_GAPS = {"f": math.nan, "c": math.nan, "T": "", "O": b""}


class CellOptions(NamedTuple):
    """The arguments of `coerce` that hold for every cell of a column."""

    parser: Any
    rule: GapRule
    rounding: bool
    holds_ids: bool
    strict: bool


def convert_cells(
    cells: Cells, feature: Feature, missing: Mask, options: CellOptions
) -> NDArray[Any]:
    """Return a flat array of the feature's dtype."""
    if missing is None or not missing.any():
        return np.asarray(_convert(cells, feature, options))
    if isinstance(cells, np.ndarray) and cells.dtype.kind != "O" and _is_cast(cells, feature):
        cells[missing] = np.zeros((), cells.dtype)
        values = _convert(cells, feature, options)
    elif isinstance(cells, TextColumn) and takes_text(feature):
        values = _convert(cells, feature, options)
    else:
        rows = np.flatnonzero(~missing)
        values = np.zeros(len(missing), feature.dtype)
        values[rows] = _convert(_take(cells, rows), feature, options)
    values[missing] = gap_value(feature, options.rule.default)
    return np.asarray(values)


def gap_value(feature: Feature, default: Any = None) -> Any:
    """Return what a missing value becomes: the default, or else NaN, NaT or empty text."""
    if isinstance(default, np.ndarray):
        return default
    if default is None:
        kind = "T" if isinstance(feature, Hashed) else feature.dtype.kind
        if kind in "mM":
            return np.array("NaT", feature.dtype)
        if kind not in _GAPS:
            raise no_place_for_gap(feature)
        default = _GAPS[kind]
    return feature.decode_example(feature.encode_example(default))


class GapError(DataError):
    """A value is missing from a column whose type cannot say so."""


def no_place_for_gap(feature: Feature) -> GapError:
    return GapError(f"the value is missing, and {_name(feature)} has no place for a gap")


def takes_text(feature: Feature) -> bool:
    """Whether the feature's values are made from text as it is, with no parsing."""
    is_string = isinstance(feature, Tensor) and feature.dtype.kind in "TO"
    return is_string or isinstance(feature, Text | Bytes | Hashed)


def as_text(value: Any, feature: Feature) -> str | None:
    """Return a JSON value as the text that it counts as. `None` stands for a gap."""
    if isinstance(feature, Hashed) and isinstance(value, float):  # Gaps make floats of ids.
        if math.isnan(value):
            return None
        if value.is_integer() and abs(value) < 2**53:
            return str(int(value))
    if value is None or isinstance(value, str):
        return value
    import json

    return json.dumps(value, ensure_ascii=False)


def _is_cast(cells: NDArray[Any], feature: Feature) -> bool:
    if isinstance(feature, Timestamp):
        return cells.dtype.kind == "M"
    return isinstance(feature, Tensor) and cells.dtype.kind in NUMBER_KINDS + "mM"


def _take(cells: Cells, rows: NDArray[np.int64]) -> Cells:
    if isinstance(cells, np.ndarray | TextColumn):
        return cells.take(rows)
    return [cells[row] for row in rows.tolist()]


def _convert(cells: Cells, feature: Feature, options: CellOptions) -> Any:
    if not len(cells):
        return np.empty(0, feature.dtype)
    if isinstance(cells, TextColumn):
        return _from_text(cells, feature, options)
    if not isinstance(cells, np.ndarray):
        return _from_objects(cells, feature, options)
    if cells.dtype.kind in "TU":
        return _from_text(TextColumn.from_array(cells), feature, options)
    if cells.dtype.kind in "OS":
        return _from_objects(cells.tolist(), feature, options)
    if not _is_built_in(feature) or (takes_text(feature) and not isinstance(feature, Hashed)):
        return _from_objects(list(cells), feature, options)
    return _from_numbers(cells, feature, options)


def _is_built_in(feature: Feature) -> bool:
    return isinstance(feature, Tensor | Timestamp | ClassLabel) or takes_text(feature)


def _from_objects(cells: Sequence[Any], feature: Feature, options: CellOptions) -> Any:
    """The values of each Python type are converted apart, so that none depends on the others."""
    fills_gaps = options.rule.default is not None
    if (usual := usual_column(cells, feature, options.rounding, fills_gaps)) is not None:
        return usual
    kinds = set(map(type, cells))
    if len(kinds) == 1:
        return _from_one_type(cells, kinds.pop(), feature, options)
    values = np.zeros(len(cells), feature.dtype)
    for kind in kinds:
        rows = [row for row, cell in enumerate(cells) if type(cell) is kind]
        values[rows] = _from_one_type([cells[row] for row in rows], kind, feature, options)
    return values


def _from_one_type(cells: Sequence[Any], kind: type, feature: Feature, options: CellOptions) -> Any:
    if is_null_type(kind):
        values = np.empty(len(cells), feature.dtype)
        values[:] = gap_value(feature, options.rule.default)
        return values
    if not _is_built_in(feature):
        return feature.collate(list(map(feature.encode_example, cells)))
    if issubclass(kind, bytes) and isinstance(feature, Hashed):
        return feature.encode_column(cells)
    if issubclass(kind, bytes) and feature.dtype.kind == "O":
        return np.fromiter(cells, object, len(cells))
    if issubclass(kind, str | bytes):
        return _from_text(_text_column(cells), feature, options)
    if takes_text(feature):
        return _from_objects([_spelled(cell, feature, options) for cell in cells], feature, options)
    if options.strict and kind is float and feature.dtype.kind in "iu":
        for cell in cells:
            if 2**53 <= abs(cell) < math.inf:
                raise DataError(f"{cell} is a float that may be rounded; send it as an integer")
    if issubclass(kind, int | float | np.number | np.bool_):
        return _from_numbers(_number_array(cells), feature, options)
    if kind.__name__ == "Decimal":  # Its digits are exact, and a float gets the nearest.
        if feature.dtype.kind == "f":
            return _from_numbers(np.array(cells, np.float64), feature, options)
        return _from_text(_text_column(list(map(str, cells))), feature, options)
    if issubclass(kind, timedelta):
        return _from_numbers(np.array(list(map(np.timedelta64, cells))), feature, options)
    return feature.collate(list(map(feature.encode_example, cells)))


def _text_column(cells: Sequence[Any]) -> TextColumn:
    with suppress(DataError, UnicodeError):
        return TextColumn.from_array(cells)
    return TextColumn.from_array(list(map(Text().encode_example, cells)))


def _number_array(cells: Sequence[Any]) -> NDArray[Any]:
    if not isinstance(cells[0], int) or isinstance(cells[0], bool):
        return as_array(cells)
    for dtype in (np.int64, np.uint64):
        with suppress(OverflowError):
            return np.array(cells, dtype)
    return np.array(cells, object)


def _spelled(value: Any, feature: Feature, options: CellOptions) -> str | None:
    """Return the text for a value of another type, in a column of text or of its hashes."""
    if isinstance(value, np.floating):
        value = float(value if value.is_integer() else str(value))  # 0.1 in float32 is "0.1".
    elif isinstance(value, np.integer | np.bool_) and not isinstance(value, np.timedelta64):
        value = value.item()
    is_json = isinstance(value, int | float | list | dict)
    if not is_json or (options.strict and not isinstance(feature, Hashed)):
        raise DataError(f"{excerpt(value)} is not text")
    if options.strict and isinstance(value, float) and not 1e-4 <= abs(value) < 1e10:
        # Formats spell such a float in different ways, so this raises unless it is an id.
        feature.encode_example(value)
    return as_text(value, feature)


def _from_numbers(cells: NDArray[Any], feature: Feature, options: CellOptions) -> Any:
    """Convert numbers, truth values or times."""
    if isinstance(feature, Hashed):
        is_id = cells.dtype.kind in "iu" or (
            cells.dtype.kind == "f" and (np.isnan(cells) | (cells == np.floor(cells))).all()
        )
        if is_id:
            return feature.encode_column(cells)
        return _from_objects(list(cells), feature, options)
    if isinstance(feature, Timestamp) and cells.dtype.kind in "iuf":
        return feature.from_numbers(cells)
    if not isinstance(feature, ClassLabel):
        return _cast(cells, feature.dtype, options.rounding)
    if feature.ids_by_value and not options.holds_ids:
        distinct, places = np.unique(cells, return_inverse=True)
        cells = np.array(list(map(feature.id_in_data, distinct)))[places]
    ids = cast(cells, feature.dtype)
    # -1 marks a row without a label, as in TFDS.
    for outside in ids[(ids < -1) | (ids >= feature.num_classes)][:1]:
        feature.encode_example(outside)
    return ids


def _cast(cells: NDArray[Any], dtype: np.dtype[Any], rounding: bool) -> NDArray[Any]:
    try:
        return cast(cells, dtype, rounding=rounding)
    except DataError as error:
        if rounding or cells.dtype.kind not in "iu" or dtype.kind != "f":
            raise
        raise DataError(f"{error}: it is too large to share a column with gaps or floats") from None


def _from_text(texts: TextColumn, feature: Feature, options: CellOptions) -> Any:
    if isinstance(feature, Hashed):
        return feature.encode_column(texts)
    if takes_text(feature):
        is_text = feature.dtype.kind == "T"
        return texts.to_array() if is_text else to_byte_strings(*flatten_text(texts))
    if not _is_built_in(feature):
        return _from_objects(texts.tolist(), feature, options)
    is_parsed = isinstance(feature, Timestamp) or feature.dtype.kind in "biuf"
    if options.parser is None or not is_parsed:
        for text in filter(None, texts):
            wanted = "a time" if feature.dtype.kind in "mM" else "a number"
            raise DataError(f"{excerpt(text)} is not {wanted}, but text")
        return np.full(len(texts), gap_value(feature, options.rule.default), feature.dtype)
    values, problems = parse_cells(options.parser, texts, feature, options.rule)
    for row, problem in problems.items():
        values[row] = _refused_cell(texts[row], problem, feature)
    return values


def _refused_cell(text: str, problem: str, feature: Feature) -> Any:
    """Read one of the rarer forms of ISO 8601, which the kernels leave out, or raise."""
    if problem == "GAP":
        raise no_place_for_gap(feature)
    if isinstance(feature, Timestamp) or (isinstance(feature, ClassLabel) and feature.names):
        return feature.encode_example(text)
    verdict = "is not a valid" if problem == "WRONG_TYPE" else "does not fit"
    raise DataError(f"{excerpt(text)} {verdict} {_name(feature)}")


def _name(feature: Feature) -> str:
    return feature.dtype.name if isinstance(feature, Tensor) else repr(feature)
