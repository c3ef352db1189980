"""Telling titles, the header and data apart. Where a person could not be sure, it raises."""

import re
from collections.abc import Collection

from feedline.csv._faults import csv_error
from feedline.csv._header_rule import Verdict, judge
from feedline.csv._options import FormatOptions
from feedline.csv._sample import Sample, is_value, is_word, is_year
from feedline.schema.errors import listing

_MOST_TITLE_ROWS = 30


class FirstRows:
    """Judges the first rows of a sample. `top` is the number of the table's first row."""

    def __init__(self, sample: Sample, name: str, given: FormatOptions):
        self._sample, self._name, self._given = sample, name, given
        self._filled = sample.filled_widths

    def title_rows(self) -> int:
        """Return how many rows stand above the table."""
        given = self._given
        if given.skip_rows is not None or given.header is False:
            return 0
        if self._has_names(0, given.known_names) or self.has_row_names(0):
            return 0
        if (top := self._first_full_row_below_titles()) and self._heads_the_table(top):
            return top
        if self._second_row_names_numbers():
            raise self._unsure_of_header(1)
        return 0

    def _is_title(self, row: int) -> bool:
        return self._filled[row] == 1 or self._is_comment(row)

    def _is_comment(self, row: int) -> bool:
        return self._sample.row(row)[0].startswith(b"#")

    def _first_full_row_below_titles(self) -> int | None:
        sample = self._sample
        for top in range(1, min(len(sample), _MOST_TITLE_ROWS)):
            if not self._is_title(top - 1) and sample.widths[top - 1] == sample.width:
                break
            named = sum(map(bool, sample.row(top)))
            is_full = sample.widths[top] == sample.width and named >= max(2, self._filled[top] - 1)
            if is_full and not self._is_comment(top):
                return top
        return None

    def _heads_the_table(self, top: int) -> bool:
        """Whether this row is a header, so that the rows above it are no part of the table."""
        sample = self._sample
        named = [cell for cell in sample.row(top) if cell]
        if len(set(named)) < len(named):
            return False
        if values := list(filter(is_value, named)):
            could_be_names = all(map(is_year, values)) or judge(sample, top) is Verdict.NAMES
            if could_be_names and self._filled[top - 1] == 1 and is_word(named[0]):
                raise self._unsure_of_header(top)
            return False
        if self._has_names(top, self._given.known_names):
            return True
        if judge(sample, top) is Verdict.NAMES:
            # A "#" line as wide as the table may be the header itself.
            if self._filled[top - 1] == sample.width:
                raise self._unsure_of_header(top)
            if all(map(self._is_title, range(top))):
                return True
        if top + 1 < len(sample) and self._filled[top] > self._filled[0]:
            raise self._unsure_of_header(top)
        return False

    def _second_row_names_numbers(self) -> bool:
        """Whether it has a word of its own above every column of numbers, as a header has."""
        sample = self._sample
        if len(sample) <= 4 or sample.widths[1] != sample.width:
            return False
        row = sample.row(1)
        if any(is_value(row[i]) for i in sample.number_columns(1)):
            return False
        cells = [row[i] for i in sample.value_columns(2)]
        after_a_blank_line = sample.line(1) > sample.line(0) + 1
        return len(set(filter(is_word, cells))) == len(cells) >= (1 if after_a_blank_line else 2)

    def lacks_a_name(self, top: int) -> bool:
        """Whether each row below this one has one more cell."""
        widths = self._sample.widths
        return (
            widths[top] + 1 == self._sample.width
            and set(widths[top + 1 :]) == {self._sample.width}
            and max(self._filled[top + 1 :]) == self._sample.width
        )

    def has_row_names(self, top: int) -> bool:
        """Whether the header has no name for a first column that names the rows, as R writes it."""
        sample = self._sample
        if self._given.for_tensorflow or not self.lacks_a_name(top):
            return False
        rows = sample.rows(top + 1)
        names = [row[0] for row in rows]
        if len(set(names)) < len(names) or not all(names):
            return False
        counts = any(names == [b"%d" % (i + first) for i in range(len(rows))] for first in (0, 1))
        has_numbers = any(sample.value_columns(top + 1))  # The first column has the position 0.
        if all(sample.text[offset] == ord('"') for offset in sample.offsets[top:-1]):
            return counts or has_numbers
        # Without R's quotes, the extra cell may be a last column or follow a delimiter in a cell.
        if sample.widths[top] == 1 or len(rows) == 1:
            return False
        if counts:
            return not re.search(rb"(?i)(\b|_)(id|no|nr|index|row)\b|^#", sample.row(top)[0])
        is_cut_text = sample.written_row(top + 1)[1].startswith(b" ")
        return has_numbers and all(map(is_word, names)) and not is_cut_text

    def is_header(self, top: int) -> bool:
        """Whether this row, the first of the table, holds names."""
        given = self._given
        if self._has_names(top, given.names or given.known_names):
            return True
        if self.lacks_a_name(top) and not any(map(is_value, self._sample.row(top))):
            return True
        verdict = judge(self._sample, top)
        if not given.names and verdict in (Verdict.NAMES, Verdict.NO_EVIDENCE):
            return True
        # Whoever gives names most often has a file without any.
        if given.names and verdict is not Verdict.NAMES and not self._has_word_above_values(top):
            return False
        if verdict is Verdict.DATA:
            return False
        raise csv_error(
            f"the first row, {self._show(top)}, could be names or data. Pass header=True or "
            "header=False.",
            self._name,
            self._sample.line(top),
        )

    def _has_word_above_values(self, top: int) -> bool:
        row = self._sample.row(top)
        return any(is_word(row[i]) for i in self._sample.value_columns(top + 1) if i < len(row))

    def _has_names(self, row: int, names: Collection[str]) -> bool:
        if not names:
            return False
        cells = {cell.decode(errors="replace").casefold() for cell in self._sample.row(row)}
        return all(name.casefold() in cells for name in names)

    def _show(self, row: int) -> str:
        return listing((cell.decode(errors="replace") for cell in self._sample.row(row)), 5)

    def _unsure_of_header(self, top: int) -> Exception:
        sample, line = self._sample, self._sample.line(top)
        hint_lines = 1 if b"sep=" in sample.text[:8].lower() else 0  # skip_rows begins below.
        fix = f"If it is, pass skip_rows={line - 1 - hint_lines}, header=True"
        if sample.widths[0] == sample.width:
            fix += "; if the first row is, pass skip_rows=0, header=True"
        elif self.lacks_a_name(0) and sample.widths[0] > 1:
            fix += "; if the first row is, give names= for all columns, and skip_rows=0"
        return csv_error(
            f"{self._show(top)} looks like a header, below {self._show(0)}. {fix}.",
            self._name,
            line,
        )
