"""An `HttpFile` as an fsspec file system, so that it can end a chain such as "zip://a::http://"."""

import os
from functools import cache
from typing import Any

from feedline.core.files._http import HttpFile

PROTOCOL = "feedline-http"


@cache
def register_http_filesystem() -> None:
    """Teach fsspec `PROTOCOL`. Its own "http" stays as it is for other libraries."""
    import fsspec

    class RangeFile(fsspec.spec.AbstractBufferedFile):  # type: ignore[misc]
        def _fetch_range(self, start: int, end: int) -> bytes:
            file: HttpFile = self.fs.http_file
            with file.open() as stream:
                stream.seek(start)
                return stream.read(max(end - start, 0))

    class HttpFileSystem(fsspec.AbstractFileSystem):  # type: ignore[misc]
        """Holds one file, whatever the path. So no path, which caches store, needs a secret."""

        protocol, cachable = PROTOCOL, False

        def __init__(self, http_file: HttpFile, **options: Any):
            super().__init__(**options)
            self.http_file = http_file

        def unstrip_protocol(self, name: str) -> str:
            return self.http_file.name

        def info(self, path: str, **options: Any) -> dict[str, Any]:
            size, identity = self.http_file.version.stated_size, self.http_file.identity()
            return {"name": path, "type": "file", "size": size, "ETag": identity}

        def ls(self, path: str, detail: bool = True, **options: Any) -> list[Any]:
            return [self.info(path) if detail else path]

        def _open(self, path: str, mode: str = "rb", **options: Any) -> Any:
            self.http_file.probe(seekable=True)
            with self.http_file.open() as stream:
                options["size"] = stream.seek(0, os.SEEK_END)
            return RangeFile(self, path, mode, **options)

    fsspec.register_implementation(PROTOCOL, HttpFileSystem, clobber=True)
