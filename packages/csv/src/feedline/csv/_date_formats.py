"""The `strptime` patterns that a date might have been written with."""

import re
from datetime import datetime
from itertools import product

_TIME = re.compile(
    r"\d{1,2}:\d\d(?P<seconds>:\d\d(?:(?P<mark>[.,])\d+)?)?(?:(?P<gap> ?)(?P<half>[AP]M))?"
    r"(?:(?P<space> ?)(?P<zone>Z\b|[+-]\d\d:?\d\d))?",
    re.IGNORECASE,
)
_TOKEN = re.compile(r"%.|\d+|[A-Za-z]+|.")
_ORDERS = {"dmy": "the day", "mdy": "the month", "ymd": "the year"}


def date_formats(text: str) -> dict[str, str]:
    """Return the patterns that have the form of `text`, each with what it puts first.

    `03/04/2024` gives `%d/%m/%Y` and `%m/%d/%Y`. Nothing checks here that the date exists.
    """
    if len(text) > 60:
        return {}
    tokens = _TOKEN.findall(_TIME.sub(_time_format, text.replace("%", "%%"), count=1))
    formats: dict[str, str] = {}
    for order, first in _ORDERS.items():
        for parts in product(*_choices(tokens, order)):
            formats.setdefault("".join(parts), first)
    return formats


def _time_format(time: re.Match[str]) -> str:
    parts = ["%I:%M" if time["half"] else "%H:%M"]
    if time["seconds"]:
        parts.append(":%S")
    if time["mark"]:
        parts.append(f"{time['mark']}%f")
    if time["half"]:
        parts.append(f"{time['gap']}%p")
    if time["zone"]:
        parts.append(f"{time['space']}%z")
    return "".join(parts)


def _choices(tokens: list[str], order: str) -> list[list[str]]:
    """Return what each token may stand for, if the date's fields come in this order."""
    words = [_directives_of(token) for token in tokens]
    has_month = [bool({"%b", "%B"}.intersection(found)) for found in words]
    fields = [i for i, token in enumerate(tokens) if token.isdigit() or has_month[i]]
    choices = [found or [token] for token, found in zip(tokens, words, strict=True)]
    if len(fields) == 1 and (digits := tokens[fields[0]]).isdigit():
        compact = {4: "%Y", 6: "%Y%m", 8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
        choices[fields[0]] = [compact[len(digits)]] if len(digits) in compact else []
        return choices
    if len(fields) not in (2, 3):
        return [[]]
    for position, field in zip(
        fields, order if len(fields) == 3 else order.replace("d", ""), strict=True
    ):
        size = len(tokens[position])
        if has_month[position]:
            choices[position] = choices[position] if field == "m" else []
        elif field == "y":
            choices[position] = {2: ["%y"], 4: ["%Y"]}.get(size, [])
        else:
            choices[position] = [f"%{field}"] if size <= 2 else []
    return choices


def _directives_of(word: str) -> list[str]:
    if not word.isalpha():
        return []
    return [directive for directive in ("%b", "%B", "%a", "%A") if _is_read_by(directive, word)]


def _is_read_by(directive: str, word: str) -> bool:
    try:
        datetime.strptime(word, directive)
    except ValueError:
        return False
    return True
