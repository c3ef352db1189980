"""Tables for a terminal or a pipe. All text goes through `printable`."""

import json
import shutil
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from click import style
from rich.cells import cell_len, set_cell_size

from feedline.cli._failure import printable

GAP = 2


def line_width() -> int:
    """A pipe gets whole lines, whatever the environment asks for."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize


def print_json(value: Any, indent: int | None = 2) -> None:
    print(json.dumps(value, indent=indent, allow_nan=False))


def with_count(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def shortened(text: str, width: int) -> str:
    shown = printable(text[: width + 1])
    fits = len(text) <= width and cell_len(shown) <= width
    return shown if fits else set_cell_size(shown, width - 1) + "…"


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], right: Iterable[int] = ()
) -> None:
    """Aligned columns. On a terminal, a line that is too long is cut."""
    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    to_right, longest = set(right), line_width()
    for number, line in enumerate(lines):
        padded = []
        for position, (cell, width) in enumerate(zip(line, widths, strict=True)):
            padding = " " * (width - cell_len(cell))
            padded.append(padding + cell if position in to_right else cell + padding)
        text = (" " * GAP).join(padded).rstrip()
        if cell_len(text) > longest:
            text = set_cell_size(text, longest - 1) + "…"
        print(style(text, bold=True) if not number and sys.stdout.isatty() else text)
