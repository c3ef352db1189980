"""Working out a file's delimiter from its first rows."""

import re

from feedline.csv._faults import csv_error
from feedline.csv._options import FormatOptions
from feedline.csv._sample import Sample
from feedline.parse import Dialect

DELIMITERS = ",;\t|"


def find_delimiter(text: bytes, start: int, final: bool, name: str, given: FormatOptions) -> Sample:
    """Return the sample under the delimiter that splits the header and the rows alike."""
    is_tsv = ".tsv" in name.lower()
    present = [d for d in DELIMITERS if text.find(d.encode(), start) >= 0]
    samples = [sample_under(delimiter, text, start, final, given) for delimiter in present]
    # Further down, a delimiter that the first row lacks counts only if the first row is a title.
    may_have_title = given.skip_rows is None
    tables = [
        s for s in samples if s and (s.widths[0] > 1 or (may_have_title and _is_below_title(s)))
    ]
    if not tables:
        unused = [d for d in DELIMITERS[1:] + "\x1f" if d not in present]
        delimiter = unused[0] if given.decimal == "," else ","
        return sample_under("\t" if is_tsv else delimiter, text, start, final, given)
    if len(tables) == 1:
        return tables[0]
    best = max(map(_fit, tables))
    fitting = [sample for sample in tables if _fit(sample) == best]
    if len(fitting) == 1:
        return fitting[0]
    others = [sample for sample in fitting if sample.dialect.delimiter != ","]
    if len(others) == 1 and _commas_are_within_numbers(others[0]):
        return others[0]
    widest = max(sample.widths[0] for sample in fitting)
    fitting = [sample for sample in fitting if sample.widths[0] == widest]
    by_suffix = [s for s in fitting if s.dialect.delimiter == "\t" and is_tsv]
    if len(by_suffix or fitting) > 1:
        options = " or ".join(f"delimiter={sample.dialect.delimiter!r}" for sample in fitting)
        raise csv_error(f"the rows can be split in several ways. Pass {options}.", name)
    return (by_suffix or fitting)[0]


def sample_under(
    delimiter: str, text: bytes, start: int, final: bool, given: FormatOptions
) -> Sample:
    keeps_empty_rows = given.for_tensorflow and given.header is False
    dialect = Dialect(delimiter, given.quoting is not False, keep_empty_rows=keeps_empty_rows)
    sample = Sample(text, start, final, dialect)
    if delimiter != "\t" or given.quoting is not None or b'"' not in text:
        return sample
    # An open quote can hide the table. Whether the file has quoting is decided later.
    plain = Sample(text, start, final, Dialect(delimiter, quoting=False))
    return plain if plain and (not sample or _fit(plain)[:2] > _fit(sample)[:2]) else sample


def _is_below_title(sample: Sample) -> bool:
    """In one column of text, cells such as `a|b` would not form columns of numbers."""
    if sample.width == 1:
        return False
    first = sample.widths.index(sample.width)
    widths = sample.widths[first:]
    while widths[-1] == 1:  # Notes may follow the table too.
        widths.pop()
    numeric = sample.value_columns(first + 1)
    if not numeric:
        return len(sample) > first + 2 and _share(sample.widths[first:], sample.width) >= 0.9
    has_header = not set(numeric) <= set(sample.value_columns(first))
    return has_header and _share(widths, sample.width) >= 0.9


def _share(widths: list[int], width: int) -> float:
    return widths.count(width) / len(widths)


def _fit(sample: Sample) -> tuple[bool, bool, int, float]:
    """Score how well the sample's delimiter splits the rows. Greater is better."""
    first = sample.widths[0]
    header_fits = sample.width > 1 and sample.filled_widths[0] <= sample.width <= first + 1
    usual = _share(sample.widths, sample.width) if sample.width > 1 else 0
    return (
        (header_fits and first > 1) or _is_below_title(sample),
        usual > 0.5,
        -sample.stray_quotes,
        usual,
    )


def _commas_are_within_numbers(sample: Sample) -> bool:
    body = map(sample.row, range(1, len(sample)) or [0])
    cells = [cell for row in body for cell in row if b"," in cell]
    return all(re.fullmatch(rb"[+-]?[\d.]+,\d+", cell) for cell in cells)
