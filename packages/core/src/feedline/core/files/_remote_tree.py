"""The folders and files behind a URL."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from feedline.core.files._failures import without_secrets
from feedline.core.files._inputs import Input
from feedline.core.files._remote import open_url
from feedline.core.files._remote_input import RemoteInput
from feedline.core.files._stored import Version, allows_threads, current_version
from feedline.core.files._trees import Entry, Kind, Tree, has_wildcard

T = TypeVar("T")

_REQUESTS_AT_ONCE = 16
_KINDS: dict[str, Kind] = {"file": "file", "directory": "folder"}


def open_remote_tree(url: str, storage_options: Mapping[str, Any]) -> tuple[Tree, str]:
    filesystem, path = open_url(url, storage_options)
    filesystem.invalidate_cache()  # fsspec shares file systems, and with them their old listings.
    return RemoteTree(filesystem), path


class RemoteTree(Tree):
    """An fsspec file system. Paths are its own, so hosts and chained URLs need no parsing here."""

    is_local = False

    def __init__(self, filesystem: Any):
        self._filesystem = filesystem
        self._listed: dict[str, Version] = {}
        self._trusts_listing: bool | None = None

    def kind(self, path: str) -> Kind | None:
        # A web server has no listing that could be trusted to be whole.
        if path.lower().startswith(("http://", "https://")):
            return "file"
        if not path.strip("/"):
            return "folder"
        with without_secrets(self.url(path)):
            try:
                details = self._filesystem.info(path)
            except FileNotFoundError:
                return None
            except OSError:
                if has_wildcard(path):  # Some stores refuse such a name.
                    return None
                raise
        return _KINDS.get(details["type"], "file")

    def children(self, folder: Entry) -> list[Entry]:
        entries = []
        with without_secrets(self.url(folder.path)):
            found = self._filesystem.ls(folder.path, detail=True)
        for details in found:
            path = details["name"].rstrip("/")
            if path.strip("/") == folder.path.strip("/"):  # Object stores list a folder's marker.
                continue
            kind = _KINDS.get(details["type"]) or self.kind(path) or "dangling link"
            entries.append(folder.child(path.rpartition("/")[2], path, kind))
            if details["type"] == "file":
                self._listed[path] = Version.of(details)
        return list(dict.fromkeys(entries))

    def for_each(self, function: Callable[[Entry], T], folders: Iterable[Entry]) -> list[T]:
        if not allows_threads(self._filesystem):
            return super().for_each(function, folders)
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            return list(pool.map(function, folders))

    def absolute(self, path: str) -> str:
        return path.rstrip("/")

    def url(self, path: str) -> str:
        return str(self._filesystem.unstrip_protocol(path))

    def input(self, path: str, compression: str | None) -> Input:
        return RemoteInput(self._filesystem, path, compression, self._listed_version(path))

    def _listed_version(self, path: str) -> Version | None:
        """Spare a request for each file, if `ls` and `info` spell the first one's version alike."""
        listed = self._listed.get(path)
        if listed is not None and self._trusts_listing is None:
            with without_secrets(self.url(path)):
                self._trusts_listing = listed == current_version(self._filesystem, path)
        return listed if self._trusts_listing else None
