"""Tables and progress. All text goes through `printable`, and rich parses none of it."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from feedline.cli._failure import printable

GAP = 2


def console(stderr: bool = False) -> Console:
    """A pipe gets neither styles nor cut lines, whatever the environment asks for."""
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(
        stderr=stderr,
        force_terminal=is_terminal,
        width=None if is_terminal else sys.maxsize,
        markup=False,
        emoji=False,
        highlight=False,
    )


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
    to_right, out = set(right), console()
    for number, line in enumerate(lines):
        padded = []
        for position, (cell, width) in enumerate(zip(line, widths, strict=True)):
            padding = " " * (width - cell_len(cell))
            padded.append(padding + cell if position in to_right else cell + padding)
        text = (" " * GAP).join(padded).rstrip()
        if out.is_terminal:
            out.print(Text(text, "" if number else "bold"), no_wrap=True, overflow="ellipsis")
        else:
            print(text)


Advance = Callable[[int], None]


@contextmanager
def progress(what: str, total: int | None = None) -> Iterator[Advance]:
    """Gives the function that counts rows. The display is on a terminal only, and is wiped."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[rows]}", markup=False),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=console(True), transient=True, redirect_stdout=False) as bar:
        task, done = bar.add_task(shortened(what, 40), total=total, rows=""), 0

        def advance(rows: int) -> None:
            nonlocal done
            done += rows
            bar.update(task, completed=done, rows=f"{done:,} rows")

        yield advance
