"""The hash of sampled rows that saved states hold. It is the same in every release."""

import hashlib
from collections.abc import Iterator, Mapping

import numpy as np

from feedline.schema import JsonColumn, Ragged, SparseRow, SparseRows, TextColumn


def digest_of_rows(rows: object) -> str:
    """Return a hash of some values, for a source's `fingerprint`.

    Args:
        rows: A block, a column or a list of rows.
    """
    digest = hashlib.blake2b(digest_size=16, usedforsecurity=False)
    for part in _parts(rows):
        digest.update(len(part).to_bytes(8, "little") + part)
    return digest.hexdigest()


def _parts(value: object) -> Iterator[bytes]:
    if isinstance(value, Mapping):
        value = list(value.items())
    elif isinstance(value, SparseRow):
        value = [value.indices, value.data]
    elif isinstance(value, int | float | complex | np.number | np.bool_ | np.datetime64):
        value = np.asarray(value)
    if isinstance(value, np.ndarray) and value.dtype.kind in "OTUS":
        value = value.tolist()
    if isinstance(value, np.ndarray):
        yield value.tobytes()
    elif isinstance(value, list | tuple | Ragged | SparseRows | TextColumn | JsonColumn):
        yield b"%d" % len(value)
        for item in value:
            yield from _parts(item)
    elif isinstance(value, bytes):
        yield value
    else:
        yield str(value if isinstance(value, str | int) else "").encode(errors="surrogatepass")
