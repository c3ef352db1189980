"""The `index=` option of the readers."""

import os

from feedline.core.files._trees import is_url
from feedline.core.files._urls import redacted


def index_path(index: str | os.PathLike[str] | None) -> str | None:
    """Return the absolute path of an index's folder, which a change of directory does not move.

    Args:
        index: The option as it was given. `None` stays `None`.

    Raises:
        ValueError: It is a URL.
    """
    if index is None:
        return None
    if not isinstance(index, str | os.PathLike):
        raise TypeError(f"index is the path of a folder, got {index!r}")
    if is_url(path := os.fspath(index)):
        raise ValueError(f"index is a folder on a local or shared disk, got {redacted(path)!r}")
    return os.path.abspath(os.path.expanduser(path.removeprefix("file://")))
