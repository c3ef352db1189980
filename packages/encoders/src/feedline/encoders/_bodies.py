"""Request bodies as text or bytes."""

import codecs
from typing import TypeAlias

from feedline.encoders.errors import ClientError
from feedline.schema.errors import excerpt

Binary: TypeAlias = bytes | bytearray | memoryview
Body: TypeAlias = str | Binary

# Python counts these as text encodings, but they are no charsets, and some take quadratic time.
_NOT_CHARSETS = ("idna", "punycode", "raw-unicode-escape", "undefined", "unicode-escape")


def codec_of(charset: str) -> str:
    """Python's name for a charset."""
    try:
        name = codecs.lookup(charset).name
        if name not in _NOT_CHARSETS and isinstance("".encode(name), bytes):
            return name
    except (LookupError, ValueError):
        pass
    raise ClientError(f"{excerpt(charset)} is not a known charset")


def as_text(body: Body, codec: str = "utf-8") -> str:
    """The body's text, without a byte-order mark."""
    try:
        text = body if isinstance(body, str) else str(as_bytes(body), codec)
    except UnicodeError as error:
        raise ClientError(
            f"the body is not {codec} text ({error}). Name its charset in the content type, as in "
            "'text/csv; charset=cp1252'."
        ) from None
    return text.removeprefix("\ufeff")


def as_bytes(body: Body) -> bytes | memoryview:
    """The bytes of any buffer, without a copy where they are contiguous."""
    if isinstance(body, bytes):
        return body
    if isinstance(body, str):
        raise ClientError("this format is binary, but the body is a str. Pass its bytes.")
    view = memoryview(body)
    return view.cast("B") if view.c_contiguous and view.nbytes else view.tobytes()


def as_text_or_bytes(body: Body) -> str | bytes | memoryview:
    """UTF-8 text in the form that it came in, without a byte-order mark."""
    if isinstance(body, str):
        return body.removeprefix("\ufeff")
    data = as_bytes(body)
    return memoryview(data)[3:] if data[:3] == codecs.BOM_UTF8 else data
