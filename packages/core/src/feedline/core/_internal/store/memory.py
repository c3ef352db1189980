"""A cache that lasts as long as its dataset."""

from collections.abc import Iterable

from feedline.core._internal.store.table import MappedPart, Part
from feedline.core._internal.store.writer import WRITE_BUFFER, Writer
from feedline.core.files import MappedFile
from feedline.core.files._local import UnnamedFile
from feedline.schema import Block

MEMORY_LIMIT = 1 << 30


def hold(blocks: Iterable[Block], expected_rows: int = 0, spills: bool = False) -> Part:
    """Return the blocks in memory, or past `MEMORY_LIMIT` in temporary files without names.

    If the caller knows that they are too large, it `spills` them from the start.
    """
    import tempfile

    limit = min(WRITE_BUFFER, MEMORY_LIMIT) if spills else MEMORY_LIMIT
    with Writer(lambda _: tempfile.TemporaryFile(), limit, expected_rows) as writer:
        description = writer.collect(blocks)
        if not writer.has_spilled:
            return Part(description, writer.arrays())
        files: dict[str, MappedFile] = {
            name: UnnamedFile(file, "a cache") for name, file in writer.files().items()
        }
        return MappedPart(description, writer.file_types(), files)
