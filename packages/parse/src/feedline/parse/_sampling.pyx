"""Looks at a few rows of CSV text, to work out how it is written or what is wrong with it."""

from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memchr

from feedline.parse._scan cimport Syntax, syntax_of


cdef Py_ssize_t field_end(
    const uint8_t[::1] text, Py_ssize_t at, Syntax syntax, Py_ssize_t* quote_end
) noexcept:
    """Where the field at `at` ends. `quote_end` is set to the end of its quoted part."""
    cdef Py_ssize_t size = text.shape[0]
    while syntax.quoting and at < size and text[at] == c'"':
        at += 1
        while at < size and text[at] != c'"':
            at += 1
        at += at < size
    quote_end[0] = at
    while at < size and text[at] != syntax.delimiter and text[at] not in b"\r\n":
        at += 1
    return at


def split_row(const uint8_t[::1] text, dialect):
    """Return the cells of one row as bytes, for headers and error messages.

    Args:
        text: Bytes that start with the row.
        dialect: How the text is written.

    Example:
        >>> from feedline.parse import Dialect, split_row
        >>> split_row(b'a,"b,c"', Dialect())
        [b'a', b'b,c']
    """
    cdef Syntax syntax = syntax_of(dialect)
    cdef Py_ssize_t start = 0, quote_end, end
    cells = []
    while True:
        end = field_end(text, start, syntax, &quote_end)
        cell = (<const char*>&text[start])[:end - start] if end > start else b""
        if quote_end > start and not cell[quote_end - start:].strip(b" "):
            cell = cell[1:quote_end - start].removesuffix(b'"').replace(b'""', b'"')
        cells.append(cell)
        if end == text.shape[0] or text[end] != syntax.delimiter:
            return cells
        start = end + 1


def last_field(const uint8_t[::1] text, dialect):
    """Return the number of a row's last field, and the offset at which that field starts.

    Args:
        text: Bytes that start with the row.
        dialect: How the text is written.
    """
    cdef Syntax syntax = syntax_of(dialect)
    cdef Py_ssize_t position = 0, start = 0, quote_end, end
    while True:
        end = field_end(text, start, syntax, &quote_end)
        if end == text.shape[0] or text[end] != syntax.delimiter:
            return position, start
        position, start = position + 1, end + 1


def measure_rows(const uint8_t[::1] text, dialect, const int64_t[::1] starts, size_t most_cells):
    """Count the fields of some rows, without making their cells.

    Args:
        text: Bytes of CSV.
        dialect: How the text is written.
        starts: The offset of each row.
        most_cells: After this many cells, and at least nine rows, the other rows are left out.

    Returns:
        The number of fields in each row; the number up to each row's last field that is not
        blank; and how many fields have a quote that does not enclose them.
    """
    cdef Syntax syntax = syntax_of(dialect)
    cdef Py_ssize_t size = text.shape[0], row, at, quote_end
    cdef size_t cells = 0, strays = 0, width, filled
    cdef bint is_quoted, has_stray
    cdef uint8_t byte
    widths, filled_widths = [], []
    for row in range(starts.shape[0]):
        at, width, filled = starts[row], 0, 0
        if not 0 <= at <= size:
            raise ValueError(f"row {row} lies outside the text")
        while True:
            width, has_stray = width + 1, False
            is_quoted = syntax.quoting and at < size and text[at] == c'"'
            if is_quoted:
                field_end(text, at, syntax, &quote_end)
                filled = width if quote_end - at > 2 else filled
                at = quote_end
            while at < size and (byte := text[at]) != syntax.delimiter and byte not in b"\r\n":
                if byte > c" ":
                    filled = width
                    has_stray |= is_quoted or byte == c'"'
                at += 1
            strays += has_stray
            if at == size or text[at] != syntax.delimiter:
                break
            at += 1
        widths.append(width)
        filled_widths.append(filled)
        cells += width
        if cells > most_cells and row >= 8:
            break
    return widths, filled_widths, strays


def find_quoted_line(const uint8_t[::1] text, dialect, Py_ssize_t start):
    """Return the offset of the first line in which a field begins with a quote, or -1.

    Args:
        text: Bytes of CSV.
        dialect: How the text is written.
        start: The offset of the line at which to begin.
    """
    cdef uint8_t delimiter = ord(dialect.delimiter)
    if not 0 <= start < text.shape[0]:
        return -1
    cdef const uint8_t* first = &text[start]
    cdef const uint8_t* end = &text[0] + text.shape[0]
    cdef const uint8_t* at
    with nogil:
        at = <const uint8_t*>memchr(first, c'"', end - first)
        while at and at > first and (at - 1)[0] != delimiter and (at - 1)[0] not in b"\r\n":
            at = <const uint8_t*>memchr(at + 1, c'"', end - at - 1)
        while at and at > first and (at - 1)[0] not in b"\r\n":
            at -= 1
    return start + (at - first) if at else -1
