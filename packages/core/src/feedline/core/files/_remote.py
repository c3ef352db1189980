"""From a URL to the fsspec file system that holds its files."""

from collections.abc import Mapping
from typing import Any

from feedline.core.files._failures import without_secrets
from feedline.core.files._http import HttpFile
from feedline.core.files._http_filesystem import PROTOCOL, register_http_filesystem
from feedline.core.files._urls import redacted, split_http


def open_url(url: str, options: Mapping[str, Any]) -> tuple[Any, str]:
    """Return the file system and the path in it, as `fsspec.url_to_fs` does.

    An HTTP address is one file, whatever its characters. At the end of a chain, it gets the same
    retries and checks as on its own.

    Args:
        url: A URL, or a chain of them.
        options: The file system's, or in a chain a dict of them for each protocol.
    """
    chain, address = split_http(url)
    try:
        import fsspec

        if address:
            import aiohttp  # noqa: F401
    except ImportError as error:
        raise ImportError(
            f"reading {redacted(url)} needs {error.name}: pip install 'fsspec[http]'"
        ) from error
    if not address:
        if "cache::" in url:  # A shared instance would hold copies of files that have changed.
            options = {"skip_instance_cache": True, **options}
        with without_secrets(url):
            filesystem, path = fsspec.url_to_fs(url, **options)
        return filesystem, path

    others = {key: value for key, value in options.items() if key not in ("http", "https")}
    own = options.get(address.partition(":")[0].lower(), {})
    if not chain:
        return fsspec.filesystem("http", **own, **others), address
    register_http_filesystem()
    file = HttpFile(address, own)
    others |= {PROTOCOL: {"http_file": file}, "skip_instance_cache": True}
    # A cache names its copy after the path, so that has to differ with the query.
    last_part = "".join(c for c in file.name.rpartition("/")[2] if c not in "*[]:")
    with without_secrets(url):
        filesystem, path = fsspec.url_to_fs(f"{chain}{PROTOCOL}://{file.key}/{last_part}", **others)
    return filesystem, path
