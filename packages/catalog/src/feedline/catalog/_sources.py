"""The files that a builder starts from: fetched or found, and checked."""

import hashlib
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from feedline.catalog.errors import DatasetNotFoundError, DownloadError
from feedline.core.files import download, redacted
from feedline.schema import DataError


@dataclass(frozen=True)
class Download:
    """A builder's source at an HTTP or HTTPS address.

    Args:
        url: The address. Its password and query are sent, and never shown or stored.
        sha256: The file's checksum, in hexadecimal. Without it, the download raises an error
            that gives it.
        unpack: Whether the builder gets the contents of the archive or compressed file.
    """

    url: str
    sha256: str | None = None
    unpack: bool = False

    def __post_init__(self) -> None:
        if not self.url.startswith(("http://", "https://")):
            raise ValueError(f"{redacted(self.url)!r} is not an HTTP address; see Manual")
        _check_digest(self.sha256)

    def __repr__(self) -> str:
        return f"Download(url={redacted(self.url)!r}, sha256={self.sha256!r}, unpack={self.unpack})"

    @property
    def file_name(self) -> str:
        from urllib.parse import urlsplit

        return re.sub(r"[^\w.-]|^\.", "_", urlsplit(self.url).path.split("/")[-1])[-200:] or "file"


@dataclass(frozen=True)
class Manual:
    """A builder's source that users fetch themselves.

    Args:
        file_name: Its name in the folder `manual_dir`.
        sha256: Its checksum, in hexadecimal. Without it, the file is not checked.
        unpack: Whether the builder gets the contents of the archive or compressed file.
        instructions: How to get it. They are shown when it is missing.
    """

    file_name: str
    sha256: str | None = None
    unpack: bool = False
    instructions: str = ""

    def __post_init__(self) -> None:
        _check_digest(self.sha256)


def _check_digest(sha256: str | None) -> None:
    if sha256 is not None and not re.fullmatch(r"[0-9a-fA-F]{64}", sha256):
        raise ValueError(f"sha256 is 64 hexadecimal digits, got {sha256!r}")


class Fetcher:
    """Gets sources. A file in the manual folder takes the place of a download of that name."""

    def __init__(self, data_dir: Path, manual_dir: str | os.PathLike[str] | None, verify: bool):
        self._downloads, self._verify = data_dir / "downloads", verify
        self._manual = Path(manual_dir).expanduser() if manual_dir else self._downloads / "manual"

    def can_get(self, source: Download | Manual) -> bool:
        return isinstance(source, Download) or (self._manual / source.file_name).exists()

    def require(self, sources: list[Download | Manual]) -> None:
        """Name all that is missing before any work begins."""
        missing = [s for s in sources if isinstance(s, Manual) and not self.can_get(s)]
        if missing:
            names = ", ".join(source.file_name for source in missing)
            advice = " ".join(dict.fromkeys(source.instructions for source in missing))
            raise DatasetNotFoundError(
                f"put {names} in {self._manual}, or pass their folder as manual_dir=. {advice}"
            )

    def get(self, source: Download | Manual) -> Path:
        path = self._manual / source.file_name
        if isinstance(source, Download) and not path.exists():
            return self._download(source)
        if source.sha256:
            self._check(path, source.sha256, str(path))
        return path

    def _download(self, source: Download) -> Path:
        from filelock import FileLock

        folder = self._downloads / hashlib.sha256(source.url.encode()).hexdigest()[:16]
        path, partial = folder / source.file_name, folder / ".partial"
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):
            if path.exists() and source.sha256 and _digest_of(path) == source.sha256.lower():
                return path
            try:
                _fetch(source.url, partial, has_checksum=self._verify)
                self._check(partial, source.sha256, redacted(source.url))
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
        return path

    def _check(self, path: Path, expected: str | None, name: str) -> None:
        if not self._verify or (found := _digest_of(path)) == (expected or "").lower():
            return
        if expected is None:
            raise DownloadError(f"{name} has no checksum. If you trust it, give sha256={found!r}.")
        raise DownloadError(
            f"{name} has the wrong checksum: its {path.stat().st_size:,} bytes have SHA-256 "
            f"{found}, not {expected}. It is damaged or has changed. To use it all the same, "
            "pass verify=False."
        )


def _fetch(url: str, target: Path, has_checksum: bool) -> None:
    name = redacted(url)
    with target.open("wb") as file, progress(name.split("/")[-1], "B") as bar:

        def show(done: int, total: int | None) -> None:
            bar.total = total
            bar.update(done - bar.n)

        try:
            download(url, file, has_checksum=has_checksum, progress=show)
        except DataError as error:
            reason = str(getattr(error, "reason", "it changed on the way")).rstrip(".")
            raise DownloadError(
                f"{name} could not be downloaded ({reason}). If you can fetch it another way, "
                "pass its folder as manual_dir=."
            ) from None


def _digest_of(path: Path) -> str:
    digest = hashlib.sha256()
    with (
        path.open("rb") as file,
        progress(f"checking {path.name}", "B", path.stat().st_size) as bar,
    ):
        while piece := file.read(1 << 20):
            digest.update(piece)
            bar.update(len(piece))
    return digest.hexdigest()


@contextmanager
def progress(label: str, unit: str, total: int | None = None) -> Iterator[Any]:
    """Show a bar in terminals and notebooks, and keep it out of logs."""
    from tqdm import tqdm

    shown = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
    with tqdm(
        desc=label, total=total, unit=unit, unit_scale=True, leave=False, disable=not shown
    ) as bar:
        yield bar
