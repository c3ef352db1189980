"""However the command ends, it leaves one line that says why, and no temporary files."""

import os
import re
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def printable(text: str) -> str:
    """The text with control, direction and other invisible characters spelled as escapes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def note(kind: str, message: object) -> None:
    line = printable(re.sub(r"\n\s*", " ", str(message).strip()))
    print(f"{kind}: {line}", file=sys.stderr)


@contextmanager
def reported() -> Iterator[None]:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    warnings.showwarning = lambda message, *_, **__: note("warning", _for_the_shell(str(message)))
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _unwind)
    try:
        yield
    except Exception as error:
        if os.environ.get("FEEDLINE_TRACEBACK"):
            raise
        note("error", _for_the_shell(describe(error)))
        sys.exit(1)


def _unwind(number: int, frame: Any) -> None:
    sys.exit(128 + number)


def describe(error: BaseException) -> str:
    from feedline.schema import FeedlineError

    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    is_worded = isinstance(error, FeedlineError | ValueError | TypeError | OSError | ImportError)
    return str(error) if is_worded and str(error) else f"{type(error).__name__}: {error}"


def _for_the_shell(message: str) -> str:
    """The library's advice names Python options."""
    advice = r"\b(?:[Pp]ass|with|in) (?:the [\w' ]+, such as |read\(path, )?([a-z_]+)="
    if option := re.search(advice, message):
        if option[1] in ("dtype", "formulas", "label") and sys.argv[1:2] in (["convert"], ["fake"]):
            return f"{message} (Here that is --{option[1]}.)"
        return f'{message} (Here that is -o "{option[1]}=...".)'
    return message
