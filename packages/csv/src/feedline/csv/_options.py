"""What the caller of a reader said about how the files are written."""

from dataclasses import dataclass


@dataclass(frozen=True, eq=False, repr=False)
class FormatOptions:
    """An option that is `None` is worked out from each file."""

    names: tuple[str, ...] | None = None
    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    skip_rows: int | None = None
    known_names: frozenset[str] = frozenset()
    """Names that the user expects. A first row that has them all is the header."""
    quoting: bool | None = None
    for_tensorflow: bool = False
    """Whether names and empty rows stay as written, and errors name TensorFlow's options."""
    names_encoding: str = "utf-8"
