"""How a CSV text is written."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Dialect:
    """The separators of a CSV text, and which of its empty lines count as rows.

    Args:
        delimiter: The ASCII character between fields. Without quoting it may be the line feed,
            which makes each line one field.
        quoting: Whether a field may be put in double quotes.
        decimal: The decimal mark: `"."` or `","`.
        thousands: The character between groups of digits, if there is one.
        keep_blank_lines: Whether a blank line is a row.
        keep_empty_rows: Whether a line of bare delimiters is a row of gaps.
        doubts_quotes: Whether a row is bad if its lines would each be a row without quoting.
        doubts_points: Whether a number is bad if its point could separate thousands, as in 1.234.
    """

    delimiter: str = ","
    quoting: bool = True
    decimal: str = "."
    thousands: str = ""
    keep_blank_lines: bool = False
    keep_empty_rows: bool = False
    # Doubts change no value, so they stay out of the `repr` that the keys of caches are made from.
    doubts_quotes: bool = field(default=False, repr=False)
    doubts_points: bool = field(default=False, repr=False)

    def __post_init__(self) -> None:
        reserved = '\r\n"' if self.quoting else "\r"
        delimiter = self.delimiter
        if len(delimiter) != 1 or not delimiter.isascii() or delimiter in reserved + "0":
            raise ValueError(
                "the delimiter must be one ASCII character, and no quote or line end: "
                f"{delimiter!r}"
            )
        if self.decimal not in (".", ","):
            raise ValueError(f"decimal must be '.' or ',', got {self.decimal!r}")
        if len(self.thousands) > 1 or self.thousands == self.decimal or self.thousands.isalnum():
            raise ValueError(
                f"thousands must be one character that is no digit and not the decimal mark "
                f"{self.decimal!r}, got {self.thousands!r}"
            )
