"""Split strings such as `train[:80%]+test`, with the rounding of TensorFlow Datasets."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from feedline.catalog.errors import SplitError, suggestion
from feedline.schema.errors import excerpt, listing

NAME = r"[\w-]+"
_BOUND = r"(?:(-?\d[\d_]{0,30}(?:\.\d{1,30})?)(%|shard)?)?"


class Slice(NamedTuple):
    """One term of a split string. `unit` is "%", "shard", or empty for rows."""

    split: str
    start: float | None = None
    stop: float | None = None
    unit: str = ""


class SplitRange(NamedTuple):
    """Consecutive rows of one split."""

    split: str
    start: int
    stop: int


def parse(text: str, names: Collection[str]) -> list[Slice]:
    if not isinstance(text, str):
        raise TypeError(f"a split is a string such as 'train[:80%]', got {excerpt(text)}")
    slices: list[Slice] = []
    for term in [text] if text in names else map(str.strip, text.split("+")):
        slices += map(Slice, names) if term == "all" else [_term(term, names)]
    return slices


def _term(term: str, names: Collection[str]) -> Slice:
    # A folder of images can have any name.
    name_pattern = "|".join([*map(re.escape, names), NAME])
    match = re.fullmatch(rf"({name_pattern})(\[{_BOUND}(?:(:){_BOUND})?\])?", term)
    if not match:
        raise _malformed(term)
    name, sliced, start, start_unit, colon, stop, stop_unit = match.groups()
    if name == "all":
        raise SplitError("'all' cannot be sliced; slice each split, as in 'train[:5%]+test[:5%]'")
    if name not in names:
        raise SplitError(
            f"there is no split {excerpt(name)}.{suggestion(name, names)} "
            f"The splits are {listing(names)}."
        )
    if not sliced:
        return Slice(name)
    unit = start_unit or stop_unit or ""
    if not (start or stop) or stop_unit not in (None, unit) or not (colon or unit == "shard"):
        raise _malformed(term)
    number = float if unit == "%" else int
    try:
        first, last = (number(bound) if bound else None for bound in (start, stop))
    except ValueError:
        raise _malformed(term) from None
    if unit == "%" and max(abs(first or 0), abs(last or 0)) > 100:
        raise SplitError(f"{term}: a percentage lies between -100 and 100")
    if not colon:  # One shard. The last, -1, reaches to the end.
        last = None if first == -1 else (first or 0) + 1
    return Slice(name, first, last, unit)


def _malformed(term: str) -> SplitError:
    return SplitError(
        f"{excerpt(term)} is not a split. Write it like 'train', 'train[:80%]', 'train[100:200]', "
        "'train[2shard]' or 'train+test'."
    )


def resolve(
    text: str, names: Collection[str], shard_lengths: Callable[[str], Sequence[int]]
) -> list[SplitRange]:
    """Return the ranges of rows that a split string stands for, in its order."""
    return [rows_of(term, shard_lengths(term.split)) for term in parse(text, names)]


def rows_of(term: Slice, shard_lengths: Sequence[int], clamp: bool = False) -> SplitRange:
    size = len(shard_lengths) if term.unit == "shard" else sum(shard_lengths)

    def position(bound: float | None, default: int) -> int:
        if bound is None:
            return default
        number = round(bound * size / 100) if term.unit == "%" else int(bound)
        if abs(number) > size and not clamp:
            things = "shards" if term.unit == "shard" else "rows"
            raise SplitError(f"{number} lies outside {term.split!r}, which has {size:,} {things}")
        return max(number + size, 0) if number < 0 else min(number, size)

    start, stop = position(term.start, 0), position(term.stop, size)
    if term.unit == "shard":
        start, stop = sum(shard_lengths[:start]), sum(shard_lengths[:stop])
    return SplitRange(term.split, start, max(start, stop))
