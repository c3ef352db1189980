"""Choosing the types of `read_csv`'s undeclared columns from the cells that they hold."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from feedline.core.files import MappedFile
from feedline.csv._bad_cells import GROUPED_FIX, grouped_number
from feedline.csv._files import CsvFile, with_decimal
from feedline.csv._findings import BASIC, NUMBERS, Findings, LimitedSections
from feedline.csv._fixes import FLOAT
from feedline.csv._kept import Kept, described
from feedline.csv._marks import shown_decimal
from feedline.csv._opened import OpenedFiles
from feedline.csv._text_columns import explain_text_columns
from feedline.parse import Kind, Reading
from feedline.schema import Feature, Tensor, Text, Timestamp

WHOLE_INFERENCE_BYTES = 4 << 30
SAMPLED_TABLE_BYTES = 256 << 20
SAMPLED_STREAM_BYTES = 64 << 20
_MOST_SPELLINGS = 1 << 18

# Columns that share a feature share a converter, and no two features have to be compared.
TEXT, _INTEGER, _BOOL = Text(), Tensor((), np.int64), Tensor((), np.bool_)
_TIME, _FINE_TIME = Timestamp(), Timestamp(unit="ns")
_FEATURES = TEXT, _INTEGER, FLOAT, _BOOL, _TIME, _FINE_TIME
"""An index keeps a feature as its place here."""


def infer(
    opened: OpenedFiles, readings: dict[str, Reading], decimal_is_given: bool, kept: Kept
) -> dict[str, Reading]:
    """Return the readings with their features. This may settle the files' decimal mark."""
    if not kept:
        return _surveyed(opened, readings, decimal_is_given)

    def find() -> list[Any]:
        found = _surveyed(opened, readings, decimal_is_given).values()
        columns = [[_FEATURES.index(r.feature), r.guessed, r.truths, r.zoned] for r in found]
        return [described(opened.files), columns]

    asked = [[name, repr(r.default), r.na_values] for name, r in readings.items()]
    settings = ["CSV types", described(opened.files), asked, decimal_is_given, opened.skips]
    files, columns = kept.fact(settings, find)
    opened.files = kept.files_from(files)
    return {
        name: replace(
            readings[name], feature=_FEATURES[kind], guessed=guessed, truths=truths, zoned=zoned
        )
        for name, (kind, guessed, truths, zoned) in zip(readings, columns, strict=True)
    }


def _surveyed(
    opened: OpenedFiles, readings: dict[str, Reading], decimal_is_given: bool
) -> dict[str, Reading]:
    sections = _sections(opened)
    found = opened.survey(sections, readings)
    with MappedFile.reading([file.mapped for file in opened.files if file.mapped]):
        if _has_late_decimal_commas(opened.files, found):
            opened.files = with_decimal(opened.files, ",")
            return _surveyed(opened, readings, decimal_is_given)
        inferred, guessed = {}, not sections.complete
        made: dict[object, Reading] = {}
        for name, reading in readings.items():
            findings = found[name]
            if (key := (id(reading), findings.kinds)) not in made:
                made[key] = _typed(reading, findings, guessed)
            inferred[name] = made[key]
            may_be_text = made[key].feature is FLOAT and not decimal_is_given
            if may_be_text and _may_be_lists(opened, name, findings):
                inferred[name] = replace(made[key], feature=TEXT, truths=False)
        _settle_points(opened, {n: found[n] for n in found if inferred[n].feature is FLOAT})
        explain_text_columns(
            {name: (found[name], own) for name, own in inferred.items() if own.feature is TEXT},
            opened,
        )
    return inferred


def _sections(opened: OpenedFiles) -> LimitedSections:
    limit: float = SAMPLED_STREAM_BYTES
    if opened.in_place:
        limit = np.inf if opened.mapped_bytes <= WHOLE_INFERENCE_BYTES else SAMPLED_TABLE_BYTES
    return LimitedSections(opened.sections(), most_bytes=limit)


def _typed(reading: Reading, findings: Findings, guessed: bool) -> Reading:
    feature = _choose_feature(findings, reading.default)
    truths = feature is FLOAT and Kind.BOOL in findings.kinds
    zoned = Kind.ZONED_TIME in findings.kinds if feature.dtype.kind == "M" else None
    return Reading(
        feature, reading.default, reading.na_values, guessed=guessed, truths=truths, zoned=zoned
    )


def _choose_feature(findings: Findings, default: Any) -> Feature:
    """Return the narrowest of int64, float64, bool, timestamp and text that changes no value."""
    kinds = findings.kinds
    basic = kinds & BASIC
    # Only such a default can fill the gaps of integers or truth values, and keep their type.
    has_gaps = Kind.GAP in kinds and not isinstance(default, int | np.integer | np.bool_)
    if basic and basic <= NUMBERS and Kind.CODE not in kinds:
        if Kind.REAL not in basic and not has_gaps and Kind.PAST_INT64 not in kinds:
            return _INTEGER
        if Kind.PAST_DOUBLES not in kinds:
            return FLOAT
    if basic == {Kind.BOOL} and not (has_gaps and isinstance(default, str)):
        return FLOAT if has_gaps else _BOOL
    if basic in ({Kind.LOCAL_TIME}, {Kind.ZONED_TIME}):
        return _FINE_TIME if Kind.NANOSECONDS in kinds else _TIME
    return TEXT


def _has_late_decimal_commas(files: list[CsvFile], found: Mapping[str, Findings]) -> bool:
    """Whether the first rows showed no decimal mark, and later ones show only commas."""
    if any(f.header.decimal_is_known or f.header.layout.dialect.delimiter == "," for f in files):
        return False
    numeric = [f for f in found.values() if f.counts[Kind.TEXT] == f.counts[Kind.PUNCTUATED]]
    marked = [f.example(Kind.PUNCTUATED).cell().strip() for f in numeric if f.counts[Kind.TEXT]]
    has_points = any(f.counts[Kind.REAL] > f.counts[Kind.GROUPED] for f in numeric)
    return not has_points and any(shown_decimal([cell]) == "," for cell in marked)


def _settle_points(opened: OpenedFiles, floats: Mapping[str, Findings]) -> None:
    """Raise for a number such as 1.234 between semicolons, unless another shows a decimal point."""
    if not any(file.header.layout.dialect.doubts_points for file in opened.files):
        return
    dialects = {file.header.layout.dialect for file in opened.files}
    are_alike = all((d.delimiter, d.decimal) == (";", ".") for d in dialects)
    if are_alike and any(f.counts[Kind.REAL] > f.counts[Kind.GROUPED] for f in floats.values()):
        opened.files = with_decimal(opened.files, ".")
        return
    for name, findings in floats.items():
        if Kind.GROUPED in findings.kinds:
            example = findings.example(Kind.GROUPED)
            raise example.error(f"{grouped_number(example.cell())} {GROUPED_FIX}", name)


def _may_be_lists(opened: OpenedFiles, name: str, findings: Findings) -> bool:
    """Whether cells such as `1,20` and `1,2` may be lists, which as numbers would be equal.

    A program writes all numbers with as many decimals, or each with as few as it needs.
    """
    places, padded = findings.places
    if not padded:
        return False
    is_uneven = padded.bit_length() > (places & -places).bit_length()
    if is_uneven and any(file.header.layout.dialect.delimiter != ";" for file in opened.files):
        return True
    if not is_uneven and not (padded & 1 << 1 and Kind.INTEGER in findings.kinds):  # 1,0 and 1
        return False
    # People do type such numbers, so it takes two cells that would really become equal.
    spellings: dict[bytes, bytes] = {}
    for cell in map(bytes.strip, opened.cells(name, _sections(opened))):
        shortest = cell.rstrip(b"0").removesuffix(b",") if b"," in cell else cell
        if spellings.setdefault(shortest, cell) != cell:
            return True
        if len(spellings) > _MOST_SPELLINGS:
            break
    return False
