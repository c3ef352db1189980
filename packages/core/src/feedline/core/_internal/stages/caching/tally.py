"""What a build finds out about its rows on the way."""

import zlib
from dataclasses import dataclass, field

import numpy as np

from feedline.core._internal.engine.driver import Span
from feedline.core._internal.plan.chunk import Chunk
from feedline.core._internal.plan.fingerprint import digest_of_json
from feedline.core._internal.plan.form import Form
from feedline.core._internal.plan.reader import ResumePoint
from feedline.core._internal.store.samples import Start

_MOST_STARTS = 16
_ZEROS_AT_ONCE = 1 << 20


@dataclass
class Tally:
    """Those of consecutive sections add up to that of one pass over them all."""

    form: Form
    length: int = 0
    row_numbers: int = 0
    """A CRC of each element's row number in its source."""
    last_resume_point: ResumePoint = None
    counts: list[int] = field(default_factory=list)
    """How many elements each filter and `flat_map` has given, from the last stage to the first."""
    starts: list[Start] = field(default_factory=list)
    """Some positions, spread over the pass, from which it could be resumed."""

    def add(self, chunk: Chunk, span: Span) -> None:
        if self.needs_start(span.start):
            self.starts.append((span.start, span.resume_points(span.start)))
        self.form, self.length = chunk.form, self.length + len(chunk)
        self.row_numbers = zlib.crc32(np.ascontiguousarray(chunk.rows).data, self.row_numbers)

    def needs_start(self, position: int) -> bool:
        return not self.starts or position - self.starts[-1][0] > position // _MOST_STARTS

    def extend(self, later: "Tally") -> None:
        """Add the tally of the next section."""
        before = self.counts or [0] * len(later.counts)
        if later.length:
            self.form = later.form
            self.last_resume_point = _shifted(later.last_resume_point, before)
        self.row_numbers = _joined_crc(self.row_numbers, later.row_numbers, 8 * later.length)
        self.length += later.length
        self.counts = [a + b for a, b in zip(before, later.counts, strict=True)]

    def notes(self) -> dict[str, str]:
        """Which rows it holds: their number, their places in the source, and a generator's hash."""
        return {"rows": digest_of_json([self.length, self.row_numbers, self.last_resume_point])}


def _shifted(point: ResumePoint, counts: list[int]) -> ResumePoint:
    """In a section each filter counts from 0, and in a whole pass from `counts`."""
    if not counts:
        return point
    first, position, waiting, parents = point
    position += counts[1] if len(counts) > 1 else 0
    return [first + counts[0], position, waiting, _shifted(parents, counts[1:])]


def _joined_crc(first: int, second: int, second_bytes: int) -> int:
    """Return the CRC of two texts end to end. A CRC is affine, so zeros stand for the second."""
    with_first, alone = first, 0
    for done in range(0, second_bytes, _ZEROS_AT_ONCE):
        zeros = bytes(min(_ZEROS_AT_ONCE, second_bytes - done))
        with_first, alone = zlib.crc32(zeros, with_first), zlib.crc32(zeros, alone)
    return with_first ^ alone ^ second
