"""The commands and their arguments. The work is imported when it starts, so that help is quick."""

import atexit
import gc
import os
import signal
from collections.abc import Callable
from functools import reduce, wraps
from typing import Any

from click import Choice, Context, FloatRange, Group, IntRange, argument, group, option

from feedline.cli._failure import reported

Command = Callable[..., None]
Reading = dict[str, Any]

_as_json = option("--json", "as_json", is_flag=True, help="Print JSON.")
_READING = [
    option("--format", help="The plugin to read with, whatever the name."),
    option("--columns", "-c", metavar="A,B", help="Read only these columns."),
    option("--delimiter", help=r"CSV: one character, or \t."),
    option("--header/--no-header", default=None, help="CSV: whether the first row holds names."),
    option("--skip-rows", type=IntRange(0), help="CSV: lines above the header."),
    option("--encoding", help="CSV: such as cp1252."),
    option(
        "--option",
        "-o",
        multiple=True,
        metavar="NAME=VALUE",
        help="Any option of the reader, as in Python: -o \"types={'zip': str}\".",
    ),
]
_WRITING = [
    argument("out"),
    option("--to", metavar="FORMAT", help="The format of OUT, whatever its name."),
    option("--label", metavar="COLUMN", help="RecordIO: the label of each record."),
    option("--dtype", help="NPY, RecordIO: the matrix's dtype, such as float32."),
    option(
        "--formulas",
        type=Choice(["keep", "escape"]),
        help="CSV: what to do with text that a spreadsheet would run.",
    ),
]


def _with_parameters(command: Command, parameters: list[Any]) -> Command:
    return reduce(lambda inner, parameter: parameter(inner), reversed(parameters), command)


def _reads(command: Command) -> Command:
    """Give a command the options for reading, which it gets as one dict, `reading`."""

    @wraps(command)
    def with_reading(columns: str | None, option: tuple[str, ...], **arguments: Any) -> None:
        from feedline.cli._values import names_in, option_of

        names = "format", "delimiter", "header", "skip_rows", "encoding"
        given = {name: value for name in names if (value := arguments.pop(name)) is not None}
        if given.get("delimiter") == r"\t":
            given["delimiter"] = "\t"
        if columns is not None:
            given["columns"] = names_in(columns)
        command(reading=given | dict(map(option_of, option)), **arguments)

    return _with_parameters(with_reading, _READING)


def _writes(command: Command) -> Command:
    return _with_parameters(command, _WRITING)


class _Commands(Group):
    def invoke(self, ctx: Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # click would print a line, and report an ordinary failure.
            ctx.exit(128 + signal.SIGINT)


@group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
def app() -> None:
    """Look at data, convert it, fake it and time it."""


@app.command()
@argument("path")
@_as_json
@_reads
def inspect(reading: Reading, path: str, as_json: bool) -> None:
    """Summarise each column, and show the call that reads the data.

    PATH is a file, folder, quoted pattern or URL.
    """
    from feedline.cli._inspect import inspect_data

    inspect_data(path, reading, as_json)


@app.command()
@argument("path")
@option("--rows", "-n", type=IntRange(0), default=10, help="How many rows.")
@option("--json", "as_json", is_flag=True, help="Print whole rows as JSON Lines.")
@option(
    "--image", metavar="OUT.png", help="Write the rows' images and labels as one picture instead."
)
@_reads
def head(reading: Reading, path: str, rows: int, as_json: bool, image: str | None) -> None:
    """Show the first rows.

    PATH is a file, folder, quoted pattern or URL.
    """
    from feedline.cli._head import show_head, write_contact_sheet

    if image is None:
        show_head(path, reading, rows, as_json)
    else:
        write_contact_sheet(path, reading, rows, image)


@app.command()
@argument("path", metavar="IN")
@_writes
@_reads
def convert(reading: Reading, path: str, out: str, to: str | None, **options: Any) -> None:
    """Write the data as CSV, NPY, RecordIO, Parquet, a cache and more.

    IN is a file, folder, quoted pattern or URL. The suffix of OUT gives the format. Without one
    it is a cache.
    """
    from feedline.cli._convert import convert_data

    convert_data(path, reading, out, to, options)


@app.command()
@argument("schema")
@option("--rows", "-n", type=IntRange(0), default=1000, help="How many rows.")
@option("--seed", default=0, help="The same seed gives the same rows.")
@option("--missing", type=FloatRange(0, 1), default=0.0, help="The share of gaps.")
@_writes
@_reads
def fake(
    reading: Reading,
    schema: str,
    out: str,
    rows: int,
    seed: int,
    missing: float,
    to: str | None,
    **options: Any,
) -> None:
    """Write random rows that fit a schema.

    SCHEMA is a JSON file of types, or data whose types to copy. OUT is as for convert.
    """
    from feedline.cli._convert import write_fake

    write_fake(schema, reading, rows, seed, missing, out, to, options)


@app.command()
@argument("path")
@option("--batch-size", "-b", type=IntRange(1), default=1024, help="Rows in each.")
@option("--shuffle/--no-shuffle", default=True, help="Whether to shuffle all rows.")
@option("--epochs", type=IntRange(1), default=1, help="How many passes to time.")
@_as_json
@_reads
def bench(
    reading: Reading, path: str, batch_size: int, shuffle: bool, epochs: int, as_json: bool
) -> None:
    """Time reading the data into batches, stage by stage.

    PATH is a file, folder, quoted pattern or URL.
    """
    from feedline.cli._bench import run_bench

    run_bench(path, reading, batch_size, shuffle, epochs, as_json)


@app.command()
@option("--check", is_flag=True, help="Import each, and fail if any is broken.")
@_as_json
def plugins(check: bool, as_json: bool) -> None:
    """List the installed sources, writers, datasets and codecs, and the JPEG decoder."""
    from feedline.cli._plugins import list_plugins

    list_plugins(check, as_json)


def main() -> None:
    """Run the `feedline` command with the arguments in `sys.argv`, and exit with its status."""
    # Searching modules for garbage, as they load and again at exit, takes a fifth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # No command multiplies matrices, and each thread that NumPy starts for that spins for a while.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with reported():
        app(prog_name="feedline")
