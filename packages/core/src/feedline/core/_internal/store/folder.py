"""Writing a table to a folder so that no reader ever sees a part of it, and opening it again."""

import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from feedline.core._internal.plan.form import DICT, Form
from feedline.core._internal.store.checksums import checksums_of
from feedline.core._internal.store.manifest import (
    CHECKSUMS,
    DATA_FOLDER,
    MANIFEST,
    manifest_text,
    open_part,
    open_table,
    read_manifest,
)
from feedline.core._internal.store.table import DAMAGE_NOTICE, StoredTable
from feedline.core._internal.store.writer import WRITE_BUFFER, Writer
from feedline.core._progress import progress_bar
from feedline.core.files import MappedFile, allowed_mode
from feedline.core.files._local import files_in
from feedline.schema import Block, DataError, Schema
from feedline.schema.columns import row_count


class WrittenPart(NamedTuple):
    """Complete files, which no manifest names yet."""

    folder: Path
    entry: dict[str, Any]
    mode: int


class Store:
    """A folder in the format of caches. Its manifest names the complete data folders beside it.

    Args:
        path: The folder, which need not exist.
        is_durable: Whether writing waits until the files are on the disk.
    """

    def __init__(self, path: str | os.PathLike[str], is_durable: bool = True):
        self._sync = _sync if is_durable else _flush
        self.path = Path(path).expanduser().absolute()
        if file := next(filter(Path.is_file, [self.path, *self.path.parents]), None):
            raise NotADirectoryError(
                f"{file} is a file, but a cache or an index is a folder. Name a new one."
            )

    def open(self) -> StoredTable | None:
        """Return the table, unless it is absent or is seen at once to be damaged."""
        manifest = read_manifest(self.path)
        with suppress(FileNotFoundError, AttributeError, LookupError, TypeError, ValueError):
            return None if manifest is None else open_table(self.path, manifest)
        return None

    def open_or_write(
        self,
        accept: Callable[[Any], bool],
        blocks: Iterable[Block],
        schema: Schema | None,
        notes: Callable[[], Any],
        sources: object = (),
        form: Callable[[], Form] = lambda: DICT,
    ) -> StoredTable:
        """Return the table. Of several processes that find none, one writes it and the rest wait.

        Args:
            accept: It gets the notes of a table that is there, and says whether that will do.
            blocks: As for `write`. They are not touched unless they are needed.
            schema: As for `write`.
            notes: As for `write`.
            sources: As for `write`.
            form: As for `write`.
        """
        if (table := self.reusable(accept)) is None:
            with self.locked():
                if (table := self.reusable(accept)) is None:
                    blocks = _with_progress(blocks, self.path)
                    return self.write(blocks, schema, notes, sources, form)
        self.keep_private(sources)
        return table

    def keep_private(self, sources: object) -> None:
        """Make the table no more readable than its sources are by now.

        Args:
            sources: As for `write`.
        """
        with suppress(OSError):  # It is someone else's, or on a disk that cannot be written.
            for path in (self.path / name for name in [*self._current_folders(), MANIFEST]):
                mode = allowed_mode((file.path for file in files_in(sources)), path) | 0o7000
                if (own := stat.S_IMODE(path.stat().st_mode)) & ~mode:
                    path.chmod(own & mode)

    def reusable(self, accept: Callable[[Any], bool]) -> StoredTable | None:
        """Return the table, unless it is absent, known to be damaged, or not accepted.

        Args:
            accept: As for `open_or_write`.
        """
        manifest = read_manifest(self.path)
        if manifest is None or not accept(manifest["notes"]):
            return None
        if any((self.path / name / DAMAGE_NOTICE).exists() for name in self._current_folders()):
            return None
        table = self.open()
        # Another process may have replaced it while `accept` ran.
        return table if table is not None and table.notes == manifest["notes"] else None

    @contextmanager
    def locked(self, blocking: bool = True) -> Iterator[None]:
        """Keep other writers out. The lock ends with its process, however that ends.

        Args:
            blocking: Whether to wait for another writer, and not to raise `TimeoutError`.
        """
        from filelock import FileLock

        self.path.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path / "lock").acquire(blocking=blocking):
            yield

    def write(
        self,
        blocks: Iterable[Block],
        schema: Schema | None,
        notes: Callable[[], Any],
        sources: object = (),
        form: Callable[[], Form] = lambda: DICT,
    ) -> StoredTable:
        """Replace the contents, and return them as a table. Call it within `locked`.

        Args:
            blocks: The rows.
            schema: Their features, or `None` for those of the arrays.
            notes: It is called after the last block, and returns JSON to keep with the table.
            sources: The `identity()` of the inputs. The table is no more readable than they are.
            form: It is called after the last block, and says how a row is handed to users.
        """
        with self.tidied():
            part = self.write_part(blocks, sources)
            return self.publish(part, schema, notes(), form())

    def write_part(
        self, blocks: Iterable[Block], sources: object, place: str = "cache"
    ) -> WrittenPart:
        """Do the first half of `write`: put the rows into a new data folder.

        Args:
            blocks: As for `write`.
            sources: As for `write`.
            place: What messages call the rows.
        """
        folder = self.path / f"data-{os.urandom(8).hex()}"
        self._remove_unused_data()
        folder.mkdir()
        try:
            mode = allowed_mode((file.path for file in files_in(sources)), folder)
            folder.chmod(folder.stat().st_mode & (mode | 0o7000))
            return WrittenPart(folder, self._write_files(folder, blocks, mode, place), mode)
        except BaseException:
            self._remove_unused_data()
            raise

    def _write_files(
        self, folder: Path, blocks: Iterable[Block], mode: int, place: str
    ) -> dict[str, Any]:
        """Return their entry in the manifest."""
        with Writer(lambda name: _new_file(folder / name, mode), WRITE_BUFFER) as writer:
            columns = writer.collect(blocks, place)
            with _new_file(folder / CHECKSUMS, mode) as checksums:
                for name, file in writer.files().items():
                    self._sync(file)
                    checksums.write(checksums_of(MappedFile(folder / name)))
                self._sync(checksums)
            return {
                "folder": folder.name,
                "rows": writer.rows,
                "files": writer.file_types(),
                "columns": columns,
                "checksums": CHECKSUMS,
            }

    def publish(
        self, part: WrittenPart, schema: Schema | None, notes: Any, form: Form
    ) -> StoredTable:
        """Do the second half of `write`: make the part the contents.

        Args:
            part: What `write_part` returned, of this store or another on the same disk.
            schema: As for `write`.
            notes: JSON to keep with the table.
            form: How a row is handed to users.
        """
        folder = part.folder.replace(self.path / part.folder.name)
        table = StoredTable([open_part(self.path, part.entry)], schema, form, notes)
        with _new_file(folder / MANIFEST, part.mode) as file:
            file.write(manifest_text(table, [part.entry]).encode())
            self._sync(file)
        (folder / MANIFEST).replace(self.path / MANIFEST)
        return table

    @contextmanager
    def tidied(self) -> Iterator[None]:
        """Remove afterwards the data that the manifest does not name."""
        try:
            yield
        finally:
            self._remove_unused_data()

    def _current_folders(self) -> list[str]:
        with suppress(DataError, LookupError, TypeError):
            return [part["folder"] for part in (read_manifest(self.path) or {})["parts"]]
        return []

    def _remove_unused_data(self) -> None:
        """Readers that have mapped older files keep them until they are done."""
        current = self._current_folders()
        for entry in self.path.iterdir():
            if DATA_FOLDER.fullmatch(entry.name) and entry.name not in current:
                shutil.rmtree(entry, ignore_errors=True)


def _new_file(path: Path, mode: int) -> IO[bytes]:
    path.unlink(missing_ok=True)
    return open(path, "x+b", opener=lambda name, flags: os.open(name, flags, mode & 0o666))


def _flush(file: IO[bytes]) -> None:
    file.flush()


def _sync(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())


def _with_progress(blocks: Iterable[Block], path: Path) -> Iterator[Block]:
    with progress_bar(f"writing {path}", " rows") as advance:
        for block in blocks:
            advance(row_count(block))
            yield block
