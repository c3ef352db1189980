"""What a byte-order mark says of a text."""

import codecs

# The mark of little-endian UTF-32 begins with that of UTF-16, so it is tried first.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}


def marked_encoding(start: bytes) -> str | None:
    """Return the encoding that a byte-order mark shows, or `None` if there is no mark.

    Args:
        start: The first four bytes of a text, or more.

    Example:
        >>> from feedline.parse import marked_encoding
        >>> marked_encoding("a,b".encode("utf-32")), marked_encoding(b"a,b")
        ('utf-32', None)
    """
    return next((name for mark, name in _BYTE_ORDER_MARKS.items() if start.startswith(mark)), None)
