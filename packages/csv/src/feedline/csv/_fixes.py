"""The options that would make a column readable. Each is tried on its cells before it is named."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from feedline.csv._date_formats import date_formats
from feedline.parse import Dialect, Field, Layout, Problem, Reading, RowParser, Rows
from feedline.schema import ClassLabel, Feature, Tensor, Timestamp

_MOST_GAP_WORDS, _LONGEST_GAP_WORD = 5, 30
_MOST_SLOW_CELLS = 2000
_SEPARATORS = ",. '\u2019\u00a0\u202f"
_UNITS = ("D", "s", "ms", "us", "ns")
FLOAT = Tensor((), np.float64)


class Fixes:
    """Sentences that name fixes for the column `name`. Each is empty if there is no such fix.

    `cells` are some of its distinct cells, and the first is the one that a message is about.
    """

    def __init__(self, name: str, cells: Sequence[bytes], reading: Reading, dialect: Dialect):
        self._name, self._cells = name, cells
        self._reading = replace(reading, guessed=False, zoned=None)
        self._dialect = replace(dialect, delimiter="\x1f", quoting=False, keep_blank_lines=True)
        self._text = cells[0].decode(errors="replace").strip()

    def _of_first_cell(self) -> "Fixes":
        return Fixes(self._name, self._cells[:1], self._reading, self._dialect)

    def declare(self, kind: object) -> str:
        return f"types={{{self._name!r}: {kind}}}"

    def fill(self, feature: Feature) -> str:
        """Return the option that gives gaps a value."""
        value: object = {"b": False, "i": -1}.get(feature.dtype.kind, 0)
        if isinstance(feature, ClassLabel):
            value = feature.names[0] if feature.names else 0
        return f"defaults={{{self._name!r}: {value!r}}}"

    def misfits(self, feature: Feature, dialect: Dialect | None = None) -> list[bytes]:
        """Return the cells that are neither gaps nor values of `feature`."""
        cells = self._cells
        if isinstance(feature, Timestamp) and re.search("%[a-ceIBApz]", feature.format or ""):
            cells = cells[:: len(cells) // _MOST_SLOW_CELLS + 1]  # Python reads these one by one.
        lines = [cell.replace(b"\n", b"?").replace(b"\r", b"?") + b"\n" for cell in cells]
        offsets = np.array([0, *accumulate(map(len, lines))])
        reading = Reading(feature, na_values=self._reading.na_values, truths=True)
        parser = RowParser(Layout(dialect or self._dialect, 1, 1), {"": Field(0, reading)})
        faults = parser.parse(Rows([b"".join(lines)], offsets[:-1], offsets[1:]), True)[1]
        return [cells[fault.row] for fault in faults if fault.problem != Problem.GAP]

    def gap_words(self, misfits: list[bytes]) -> str:
        """Return the option that makes gaps of these cells, if they are few and short."""
        if not 0 < len(misfits) <= _MOST_GAP_WORDS or max(map(len, misfits)) > _LONGEST_GAP_WORD:
            return ""
        try:
            words = {cell.strip(b" \t").decode() for cell in misfits}
        except UnicodeDecodeError:
            return ""
        return f"na_values={sorted(words.union(self._reading.na_values))}"

    def gaps_or_text(self, feature: Feature) -> str:
        if not (option := self.gap_words(self.misfits(feature))):
            return f"Pass {self.declare('str')} to keep it as text."
        if feature.dtype.kind in "biu" and self._reading.default is None:
            option += f", {self.fill(feature)}"
        return f"If it stands for a gap, pass {option}; or else pass {self.declare('str')}."

    def marks(self, feature: Feature) -> str:
        """Name the decimal mark and the thousands separator that make numbers of the cells."""
        options, plain = [], replace(self._dialect, thousands="", doubts_points=False)
        for thousands in [mark for mark in _SEPARATORS if mark in self._text] + [""]:
            for decimal in ".,".replace(thousands, ""):
                dialect = replace(plain, decimal=decimal, thousands=thousands)
                if self._of_first_cell().misfits(feature, dialect):
                    continue
                misfits = self.misfits(feature, dialect)
                words = self.gap_words(misfits) if feature.dtype.kind == "f" else ""
                if misfits and (not words or re.search(rb"\d", b"".join(misfits))):
                    continue
                parts = [f"{thousands=}" if thousands else "", words]
                if decimal == "," or plain.decimal == "," or not thousands:
                    parts.insert(1, f"{decimal=}")
                options.append(", ".join(filter(None, parts)))
                break
        return f"If it is a number, pass {' or '.join(options)}." if options else ""

    def wider_number(self, feature: Feature) -> str:
        """Name the first type that holds all cells exactly, or else text."""
        kinds = ["float"] if feature.dtype.kind == "f" else ["int", "'uint64'", "float"]
        for kind in kinds:
            wider = Tensor((), kind.strip("'"))
            is_rounded = kind == "float" and re.fullmatch(r"[+-]?\d{16,}", self._text)
            if not is_rounded and not self.misfits(wider):
                return f"Pass {self.declare(kind)}."
        return ""

    def time_format(self, declared: Timestamp | None = None) -> str:
        """Name the `Timestamp` that reads the cells, or each one if their order is open."""
        formats: dict[str | None, str] = {None: ""}
        formats.update(date_formats(self._text).items())
        if re.fullmatch(r"[+-]?\d+(\.\d*)?", self._text):
            formats |= {"%s": "seconds", "%Q": "milliseconds"}
        units = _UNITS[_UNITS.index(declared.unit) :] if declared else _UNITS[3:]
        tried = [(Timestamp(f, unit), first) for f, first in formats.items() for unit in units]
        on_first = self._of_first_cell()
        found = [(t, first, self.misfits(t)) for t, first in tried if not on_first.misfits(t)]
        fewest = min((len(misfits) for _, _, misfits in found), default=0)
        options: dict[str, str] = {}
        for feature, first, misfits in found:
            words = self.gap_words(misfits)
            has_dates = any(re.search(rb"[1-9]", cell) for cell in misfits)
            if len(misfits) == fewest and (not misfits or (words and not has_dates)):
                option = ", ".join(filter(None, [self.declare(_call(feature)), words]))
                options.setdefault(first, option)
        if len(options) == 1 or options.keys() & {"", "seconds"}:  # The first is the likeliest.
            return f"Pass {next(iter(options.values()))}."
        orders = [f"if {first} comes first, pass {option}" for first, option in options.items()]
        return f"Its order is open: {'; '.join(orders)}." if orders else ""


def _call(feature: Timestamp) -> str:
    arguments = [repr(feature.format)] if feature.format else []
    if feature.unit != "us":
        arguments.append(f"unit={feature.unit!r}")
    return f"Timestamp({', '.join(arguments)})"
