"""What travels between stages: chunks of rows, and tasks that will give one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from feedline.schema import Block, DataError, Ragged, SparseRows
from feedline.schema.columns import Column, Indices, collate, concatenate, gather, slice_rows
from feedline.schema.errors import listing, unknown_column


class Form(NamedTuple):
    """How the columns of a row are handed to users."""

    kind: Literal["dict", "tuple", "pair", "value", "labelled"] = "dict"
    """A "pair" is a tuple that `map` passes whole, as arguments, and not just its first column."""
    label: str | tuple[str, ...] = ()

    @property
    def labels(self) -> tuple[str, ...]:
        return (self.label,) if isinstance(self.label, str) else self.label

    def arrange(self, columns: dict[str, Any]) -> Any:
        if self.kind == "labelled":
            labels = pick(columns, self.labels, "with_label")
            features = {name: column for name, column in columns.items() if name not in labels}
            return features, labels[self.label] if isinstance(self.label, str) else labels
        if self.kind == "dict":
            return columns
        values = tuple(columns.values())
        return values[0] if self.kind == "value" and len(values) == 1 else values


@dataclass(slots=True, eq=False, repr=False)
class Chunk:
    """Consecutive elements of a pass. After `batch`, each item of a column is a batch."""

    block: Block
    rows: Indices
    """Each element's row number in its source, for error messages."""
    form: Form = Form()  # noqa: RUF009
    error: Exception | None = None
    """What stopped the next element from being made; the ones here are still delivered."""

    def __len__(self) -> int:
        return len(self.rows)

    def with_block(self, block: Block) -> "Chunk":
        return Chunk(block, self.rows, self.form, self.error)

    def slice(self, start: int, stop: int) -> "Chunk":
        return Chunk(slice_rows(self.block, start, stop), self.rows[start:stop], self.form)

    def gather(self, indices: Indices) -> "Chunk":
        return Chunk(gather(self.block, indices), self.rows[indices], self.form)

    def whole(self) -> "Chunk":
        """This chunk, for callers that have no use for a part of it."""
        if self.error:
            raise self.error
        return self


def join(chunks: Sequence[Chunk]) -> Chunk:
    """The chunks end to end, as far as the first error."""
    failed = next((i for i, chunk in enumerate(chunks) if chunk.error), len(chunks) - 1)
    parts = [chunk for chunk in chunks[: failed + 1] if len(chunk)] or [chunks[0]]
    first, error = parts[0], chunks[failed].error
    if len(parts) == 1:
        return replace(first, error=error)
    for part in parts:
        if part.block.keys() != first.block.keys():
            raise DataError(
                f"row {first.rows[0]} has the columns {listing(first.block)}, "
                f"but row {part.rows[0]} has {listing(part.block)}"
            )
    block = concatenate([part.block for part in parts])
    return Chunk(block, np.concatenate([part.rows for part in parts]), first.form, error)


def pick(block: dict[str, Any], names: Sequence[str], stage: str) -> dict[str, Any]:
    for name in names:
        if name not in block:
            raise unknown_column(name, block, stage)
    return {name: block[name] for name in names}


def collated(column: Column, name: str = "") -> Column:
    """The column, or block, with any lists of rows turned into arrays."""
    if isinstance(column, dict):
        return {key: collated(part, key) for key, part in column.items()}
    try:
        return collate(column) if isinstance(column, list) else column
    except DataError as error:
        raise DataError(f"column {name!r}: {error}") from error


def size_in_bytes(value: Any) -> int:
    """Roughly the memory that a block, a column or a row holds."""
    if isinstance(value, dict | list | tuple):
        return sum(map(size_in_bytes, value.values() if isinstance(value, dict) else value))
    if isinstance(value, Ragged):
        return size_in_bytes(value.values)
    if isinstance(value, SparseRows):
        return value.data.nbytes + value.indices.nbytes
    if isinstance(value, np.ndarray) and value.dtype.kind in "OT":
        return size_in_bytes(value.reshape(-1).tolist())
    return 48 + len(value) if isinstance(value, str | bytes) else int(getattr(value, "nbytes", 48))


class Task(NamedTuple):
    """A chunk that has been asked for. Any part of the work that runs ahead has begun."""

    result: Callable[[], Chunk]
    """Waits for the chunk and does the rest of the work. It is called once."""
    detached: bool = True
    """Whether any thread may call `result`: true unless it runs user code, which expects the
    consumer's thread and the rows in order."""

    @classmethod
    def done(cls, chunk: Chunk) -> "Task":
        return cls(lambda: chunk)

    @classmethod
    def combine(cls, tasks: Sequence["Task"], merge: Callable[[list[Chunk]], Chunk]) -> "Task":
        return cls(lambda: merge([t.result() for t in tasks]), all(t.detached for t in tasks))

    def then(self, step: Callable[[Chunk], Chunk], user_code: bool = False) -> "Task":
        def result() -> Chunk:
            chunk = self.result()
            return step(chunk) if len(chunk) else chunk

        return Task(result, self.detached and not user_code)
