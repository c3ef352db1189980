"""The format that the name of a file calls for."""

import os
from collections.abc import Container

from feedline.core.files import COMPRESSION_SUFFIXES
from feedline.core.files._names import SHARD_NUMBER


def format_of_name(name: str, known: Container[str]) -> str | None:
    """Return the format of a file's name: `A.CSV.gz` and `a.csv-00000-of-00002` give "csv".

    Args:
        name: The file's name or path.
        known: The formats to choose among.
    """
    parts = SHARD_NUMBER.sub("", os.path.basename(name).lower()).split(".")[1:]
    # The longest suffix wins, so that a plugin can claim "nii.gz" or "tar.gz" whole.
    suffixes = [".".join(parts[start:]) for start in range(len(parts))]
    if len(parts) > 1 and f".{parts[-1]}" in COMPRESSION_SUFFIXES:
        suffixes[-1:-1] = (".".join(parts[start:-1]) for start in range(len(parts) - 1))
    return next((suffix for suffix in suffixes if suffix in known), None)
