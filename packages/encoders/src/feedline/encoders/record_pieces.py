"""Pieces of a RecordIO file: reading them in turn, and what they must have in common."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from numpy.typing import NDArray

from feedline.encoders.errors import ClientError
from feedline.parse.record_reader import RecordError, find_records, read_records
from feedline.schema import SparseRows

Features: TypeAlias = NDArray[Any] | SparseRows
Piece: TypeAlias = tuple[Features, NDArray[Any] | None]


def read_pieces(read: Callable[[int], bytes], name: str, piece_bytes: int) -> Iterator[Piece]:
    pending, done, layout, final = bytearray(), 0, None, False
    while not final:
        # Doubling keeps the time for a long record linear, even if reads come back short.
        wanted = len(pending) + max(piece_bytes, len(pending))
        while not final and len(pending) < wanted:
            more = read(wanted - len(pending))
            pending += more
            final = not more
        try:
            starts, end = find_records(pending, final)
            piece = read_records(pending, starts)
        except RecordError as error:
            raise record_error(name, done + error.row, error.problem) from None
        if len(starts):
            if layout not in (None, found := describe(piece)):
                raise record_error(name, done, f"has {found}, but others have {layout}")
            layout, done = found, done + len(starts)
            del pending[:end]
            yield piece


def record_error(name: str, row: int, problem: str) -> ClientError:
    return ClientError(f"{name}: record {row + 1} {problem}")


def describe(piece: Piece) -> str:
    """Describe what all the pieces of one file must have in common."""
    features, labels = piece
    kind = "sparse" if isinstance(features, SparseRows) else "dense"
    label = "no label"
    if labels is not None:
        label = f"a label of {'x'.join(map(str, labels.shape[1:])) or 1} {labels.dtype}"
    return f"{kind} {features.dtype} features of shape {features.shape[1:]} and {label}"
