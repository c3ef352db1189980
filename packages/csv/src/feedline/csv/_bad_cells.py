"""Saying what is wrong with a cell, and what to do about it."""

import numpy as np

from feedline.csv._faults import ENCODING_FIX, readable
from feedline.csv._fixes import FLOAT, Fixes
from feedline.parse import Problem, Reading
from feedline.schema import Bytes, ClassLabel, Json, Timestamp
from feedline.schema.errors import excerpt, listing


def bad_cell(
    problem: Problem,
    cell: bytes,
    reading: Reading,
    dtype: np.dtype[np.generic],
    fixes: Fixes | None,
) -> str:
    """Describe a cell that should have become `dtype`. Without `fixes`, it is TensorFlow's."""
    if isinstance(readable(cell), bytes):
        problem = Problem.NOT_UTF8
    if fixes is None:
        fix = _tensorflow_fix(problem, reading)
    elif dtype != reading.feature.dtype:
        fix = "Give stack() a wider dtype."
    else:
        fix = _fix(problem, reading, fixes)
    text = f"{_description(problem, cell, reading, dtype)} {fix}"
    if reading.guessed:
        text += " (The type was inferred from the start of the data.)"
    return text


def grouped_number(cell: bytes) -> str:
    return f"the point in {excerpt(readable(cell))} may be a decimal mark or separate thousands."


GROUPED_FIX = "Pass decimal='.' or thousands='.', decimal=','."


def _description(
    problem: Problem, cell: bytes, reading: Reading, dtype: np.dtype[np.generic]
) -> str:
    feature, value = reading.feature, excerpt(readable(cell))
    kind = (
        repr(feature) if isinstance(feature, Timestamp | ClassLabel | Bytes | Json) else dtype.name
    )
    if problem == Problem.NOT_UTF8:
        return f"{value} is not valid UTF-8."
    if problem == Problem.GAP:
        return f"the value is missing ({value}), and {kind} has no place for a gap."
    if problem == Problem.GROUPED:
        return grouped_number(cell)
    if problem == Problem.MIXED_ZONES:
        return f"{value} has {'no' if reading.zoned else 'an'} offset, unlike the times above it."
    if problem == Problem.LEADING_ZERO:
        return f"{value} would lose its leading zero as {kind}."
    if isinstance(feature, ClassLabel):
        classes = listing(feature.names or range(feature.num_classes))
        return f"{value} is not one of the classes {classes}."
    if isinstance(feature, Timestamp):
        return f"{value} does not fit {kind}."
    if problem == Problem.WRONG_TYPE:
        return f"{value} is not a valid {feature.dtype.name}."
    return f"{value} does not fit {kind} without changing."


def _fix(problem: Problem, reading: Reading, fixes: Fixes) -> str:
    feature, as_text = reading.feature, f"Pass {fixes.declare('str')}."
    if problem == Problem.NOT_UTF8:
        return f"{ENCODING_FIX} For the raw bytes, pass {fixes.declare('bytes')}."
    if problem == Problem.GROUPED:
        return GROUPED_FIX
    if problem == Problem.MIXED_ZONES:
        return zones_fix(fixes)
    if problem == Problem.LEADING_ZERO:
        return as_text
    if problem == Problem.GAP:
        fix = f"To fill it, pass {fixes.fill(feature)} with a value of your choice"
        if not isinstance(feature, ClassLabel) and not fixes.misfits(FLOAT):
            fix += f"; for NaN, pass {fixes.declare('float')}"
        return f"{fix}."
    if isinstance(feature, ClassLabel):
        return "Add it to the ClassLabel, or mend it."
    if isinstance(feature, Timestamp):
        return fixes.time_format(feature) or fixes.gaps_or_text(feature)
    if feature.dtype.kind not in "biuf":
        return as_text
    if problem != Problem.WRONG_TYPE:
        return fixes.wider_number(feature) or as_text
    return fixes.wider_number(feature) or fixes.marks(feature) or fixes.gaps_or_text(feature)


def zones_fix(fixes: Fixes) -> str:
    return f"If the times without one are in UTC: {fixes.time_format() or 'declare a Timestamp.'}"


def _tensorflow_fix(problem: Problem, reading: Reading) -> str:
    if reading.guessed:
        return "Pass num_rows_for_inference=None."
    change = "a value" if problem == Problem.GAP else "another type"
    return f"Give the column {change} in column_defaults, or pass ignore_errors=True."
