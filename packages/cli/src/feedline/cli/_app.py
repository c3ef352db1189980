"""The commands and their arguments. The work is imported when it starts, so that help is quick."""

import inspect
from collections.abc import Callable
from enum import StrEnum
from functools import wraps
from typing import Annotated, Any

from typer import Argument, Option, Typer

from feedline.cli._failure import reported

app = Typer(
    help="Look at data, convert it, fake it and time it.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


class Formulas(StrEnum):
    keep = "keep"
    escape = "escape"


Source = Annotated[str, Argument(metavar="PATH", help="A file, folder, quoted pattern or URL.")]
Output = Annotated[
    str, Argument(metavar="OUT", help="Its suffix gives the format. Without one it is a cache.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
To = Annotated[str | None, Option(metavar="FORMAT", help="The format of OUT, whatever its name.")]
Label = Annotated[str | None, Option(metavar="COLUMN", help="RecordIO: the label of each record.")]
Dtype = Annotated[str | None, Option(help="NPY, RecordIO: the matrix's dtype, such as float32.")]
Reading = dict[str, Any]


def reading_options(
    format: Annotated[
        str | None, Option(help="The plugin to read with, whatever the name.")
    ] = None,
    columns: Annotated[
        str | None, Option("--columns", "-c", metavar="A,B", help="Read only these columns.")
    ] = None,
    delimiter: Annotated[str | None, Option(help=r"CSV: one character, or \t.")] = None,
    header: Annotated[bool | None, Option(help="CSV: whether the first row holds names.")] = None,
    skip_rows: Annotated[int | None, Option(min=0, help="CSV: lines above the header.")] = None,
    encoding: Annotated[str | None, Option(help="CSV: such as cp1252.")] = None,
    option: Annotated[
        list[str] | None,
        Option(
            "--option",
            "-o",
            metavar="NAME=VALUE",
            help="Any option of the reader, as in Python: -o \"types={'zip': str}\".",
        ),
    ] = None,
) -> Reading:
    from feedline.cli._values import names_in, option_of

    given = {
        "format": format,
        "columns": None if columns is None else names_in(columns),
        "delimiter": "\t" if delimiter == r"\t" else delimiter,
        "header": header,
        "skip_rows": skip_rows,
        "encoding": encoding,
    }
    return {k: v for k, v in given.items() if v is not None} | dict(map(option_of, option or ()))


def reads(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the arguments of `reading_options` in place of its parameter `reading`."""
    shared, own = (inspect.signature(f).parameters for f in (reading_options, command))

    @wraps(command)
    def with_options(**arguments: Any) -> None:
        reading = reading_options(**{name: arguments.pop(name) for name in shared})
        command(reading=reading, **arguments)

    parameters = [p for p in (*own.values(), *shared.values()) if p.name != "reading"]
    vars(with_options)["__signature__"] = inspect.Signature(parameters)
    with_options.__annotations__ = {p.name: p.annotation for p in parameters}
    return with_options


@app.command("inspect")
@reads
def inspect_command(reading: Reading, path: Source, as_json: AsJson = False) -> None:
    """Summarise each column, and show the call that reads the data."""
    from feedline.cli._inspect import inspect_data

    inspect_data(path, reading, as_json)


@app.command()
@reads
def head(
    reading: Reading,
    path: Source,
    rows: Annotated[int, Option("--rows", "-n", min=0, help="How many rows.")] = 10,
    as_json: Annotated[bool, Option("--json", help="Print whole rows as JSON Lines.")] = False,
    image: Annotated[
        str | None,
        Option(metavar="OUT.png", help="Write the rows' images and labels as one picture instead."),
    ] = None,
) -> None:
    """Show the first rows."""
    from feedline.cli._head import show_head, write_contact_sheet

    if image is None:
        show_head(path, reading, rows, as_json)
    else:
        write_contact_sheet(path, reading, rows, image)


@app.command()
@reads
def convert(
    reading: Reading,
    path: Annotated[str, Argument(metavar="IN", help="A file, folder, quoted pattern or URL.")],
    out: Output,
    to: To = None,
    label: Label = None,
    dtype: Dtype = None,
    formulas: Annotated[
        Formulas | None, Option(help="CSV: what to do with text that a spreadsheet would run.")
    ] = None,
) -> None:
    """Write the data as CSV, NPY, RecordIO, Parquet, a cache and more."""
    from feedline.cli._convert import convert_data

    convert_data(path, reading, out, to, {"label": label, "dtype": dtype, "formulas": formulas})


@app.command()
@reads
def fake(
    reading: Reading,
    schema: Annotated[
        str, Argument(metavar="SCHEMA", help="A JSON file of types, or data whose types to copy.")
    ],
    out: Output,
    rows: Annotated[int, Option("--rows", "-n", min=0, help="How many rows.")] = 1000,
    seed: Annotated[int, Option(help="The same seed gives the same rows.")] = 0,
    missing: Annotated[float, Option(min=0, max=1, help="The share of gaps.")] = 0.0,
    to: To = None,
    label: Label = None,
    dtype: Dtype = None,
    formulas: Annotated[Formulas | None, Option(help="CSV: as for convert.")] = None,
) -> None:
    """Write random rows that fit a schema."""
    from feedline.cli._convert import write_fake

    options = {"label": label, "dtype": dtype, "formulas": formulas}
    write_fake(schema, reading, rows, seed, missing, out, to, options)


@app.command()
@reads
def bench(
    reading: Reading,
    path: Source,
    batch_size: Annotated[int, Option("--batch-size", "-b", min=1, help="Rows in each.")] = 1024,
    shuffle: Annotated[bool, Option(help="Whether to shuffle all rows.")] = True,
    epochs: Annotated[int, Option(min=1, help="How many passes to time.")] = 1,
    as_json: AsJson = False,
) -> None:
    """Time reading the data into batches, stage by stage."""
    from feedline.cli._bench import run_bench

    run_bench(path, reading, batch_size, shuffle, epochs, as_json)


@app.command()
def plugins(
    check: Annotated[
        bool, Option("--check", help="Import each, and fail if any is broken.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """List the installed sources, writers, datasets and codecs, and the JPEG decoder."""
    from feedline.cli._plugins import list_plugins

    list_plugins(check, as_json)


def main() -> None:
    """Run the `feedline` command with the arguments in `sys.argv`, and exit with its status."""
    with reported():
        app(prog_name="feedline")
