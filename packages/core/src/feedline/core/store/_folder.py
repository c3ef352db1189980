"""Writing a table to a folder so that no reader ever sees a part of it, and opening it again."""

import json
import math
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from feedline.core.engine.chunk import Chunk, Form
from feedline.core.files import MappedFile
from feedline.core.store._spool import HEADER_BYTES
from feedline.core.store._table import StoredTable
from feedline.core.store._writer import Description, Writer
from feedline.samplers.keys import blake2b
from feedline.schema import DataError, Feature, Schema

FORMAT, VERSION = "feedline.cache", 1
MEMORY_LIMIT = 1 << 30
_WRITE_BUFFER = 32 << 20
_DATA_FOLDER = re.compile(r"data-[0-9a-f]{16}")


def hold(chunks: Iterable[Chunk], schema: Schema | None, expected_rows: int = 0) -> StoredTable:
    """A table of the chunks: in memory, or past `MEMORY_LIMIT` in unlinked temporary files."""
    import tempfile

    with tempfile.TemporaryDirectory(prefix="feedline-") as name:
        folder = Path(name)
        writer, form, spilled = _collect(chunks, folder, MEMORY_LIMIT, expected_rows)
        description = writer.describe()
        if spilled:
            return _MappedTable(
                folder, _finish_files(writer, folder, False), description, schema, form
            )
    arrays = {s.name: s.in_memory(writer.shapes[s.name]) for s in writer.spools}
    return StoredTable(description, arrays, schema, form)


class Store:
    """A folder with `manifest.json`, which names the one complete data folder beside it."""

    def __init__(self, path: str | os.PathLike[str]):
        self.path = Path(path).expanduser().absolute()
        self._manifest = self.path / "manifest.json"
        if file := next(filter(Path.is_file, [self.path, *self.path.parents]), None):
            raise NotADirectoryError(
                f"{file} is a file, but a cache or an index is a folder. Name a new one."
            )

    def open(self, accept: Callable[[Any], bool] = lambda _: True) -> StoredTable | None:
        """The table, unless it is absent or damaged or `accept` turns down its notes."""
        try:
            manifest = json.loads(self._manifest.read_bytes())
        except (FileNotFoundError, ValueError, RecursionError):
            return None
        if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
            raise DataError(
                f"{self._manifest} is not feedline's; give the cache a folder of its own"
            )
        if manifest.get("version") != VERSION:
            raise DataError(
                f"{self.path} has format version {manifest.get('version')!r}; upgrade feedline"
            )
        if manifest.pop("check", None) != _check(manifest):
            return None
        try:
            if not accept(manifest["notes"]) or not _DATA_FOLDER.fullmatch(manifest["folder"]):
                return None
            kind, label = manifest["form"]
            table = _MappedTable(
                self.path / manifest["folder"],
                manifest["files"],
                manifest["columns"],
                _known_features(manifest["schema"]),
                Form(kind, label if isinstance(label, str) else tuple(label)),
            )
        except (FileNotFoundError, AttributeError, KeyError, TypeError, ValueError):
            return None
        return table if len(table) == manifest["rows"] else None

    def open_or_write(
        self,
        accept: Callable[[Any], bool],
        chunks: Iterable[Chunk],
        schema: Schema | None,
        notes: Callable[[], Any],
    ) -> StoredTable:
        """Of several processes that find no table, one writes it and the others wait."""
        if (table := self.open(accept)) is None:
            with self.locked():
                if (table := self.open(accept)) is None:
                    table = self.write(_with_progress(chunks, self.path), schema, notes)
        return table

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other writers out. The lock ends with its process, however that ends."""
        from filelock import FileLock

        self.path.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path / "lock"):
            yield

    def write(
        self, chunks: Iterable[Chunk], schema: Schema | None, notes: Callable[[], Any]
    ) -> StoredTable:
        """Replace the contents. Call it within `locked`; `notes` is asked for JSON at the end."""
        folder = self.path / f"data-{os.urandom(8).hex()}"
        self._remove_data(keep=self._current_folder())
        folder.mkdir()
        try:
            writer, form, _ = _collect(chunks, folder, _WRITE_BUFFER)
            columns = writer.describe()
            files = _finish_files(writer, folder, True)
            table = _MappedTable(folder, files, columns, schema, form)
            manifest = {
                "format": FORMAT,
                "version": VERSION,
                "rows": len(table),
                "schema": json.loads(table.schema.to_json()),
                "form": form,
                "folder": folder.name,
                "files": files,
                "columns": columns,
                "notes": notes(),
            }
            with (folder / "manifest.json").open("w") as file:
                json.dump(manifest | {"check": _check(manifest)}, file)
                file.flush()
                os.fsync(file.fileno())
            (folder / "manifest.json").replace(self._manifest)
        finally:
            self._remove_data(keep=self._current_folder())
        return table

    def _current_folder(self) -> object:
        try:
            return json.loads(self._manifest.read_bytes())["folder"]
        except (FileNotFoundError, KeyError, ValueError, RecursionError):
            return None

    def _remove_data(self, keep: object) -> None:
        """Readers that have mapped older files keep them until they are done."""
        for entry in self.path.iterdir():
            if _DATA_FOLDER.fullmatch(entry.name) and entry.name != keep:
                shutil.rmtree(entry, ignore_errors=True)


def _known_features(saved: dict[str, Any]) -> Schema:
    """Values are stored decoded, so they can be read without the class of a user's feature."""
    schema = Schema()
    for name, description in saved["columns"]:
        with suppress(DataError):
            schema.add_column(name, Feature.from_dict(description))
    return schema


def _check(manifest: dict[str, Any]) -> str:
    """One damaged letter, as in "<i8" for "<f8", would otherwise change a column's values."""
    return blake2b(json.dumps(manifest).encode(), digest_size=8).hexdigest()


def _with_progress(rows: Iterable[Chunk], path: Path) -> Iterator[Chunk]:
    if not (sys.stderr and sys.stderr.isatty()):
        yield from rows
        return
    from tqdm import tqdm

    with tqdm(desc=f"writing {path}", unit=" rows", unit_scale=True, leave=False) as bar:
        for chunk in rows:
            bar.update(len(chunk))
            yield chunk


def _collect(
    chunks: Iterable[Chunk], folder: Path, limit: int, expected_rows: int = 0
) -> tuple[Writer, Form, bool]:
    writer, form, spilled, rows = Writer(), Form(), False, 0
    for chunk in chunks:
        try:
            writer.root.add(chunk.block)
        except DataError as error:
            raise DataError(f"cache, near row {chunk.rows[0]}: {error}") from None
        form, rows = chunk.form, rows + len(chunk)
        held = sum(spool.pending_bytes for spool in writer.spools)
        for spool in writer.spools:
            # Room for all the rows at once spares copying them. Later ones may be a little longer.
            spool.growth = max(min(1.125 * expected_rows / max(rows, 1), limit / max(held, 1)), 2)
        if held > limit:
            for spool in writer.spools:
                spool.flush(folder)
            limit, spilled = min(limit, _WRITE_BUFFER), True
    return writer, form, spilled


def _finish_files(writer: Writer, folder: Path, durable: bool) -> dict[str, Any]:
    for spool in writer.spools:
        spool.on_disk(folder, writer.shapes[spool.name], durable)
    return {s.name: [np.dtype(s.dtype).str, writer.shapes[s.name]] for s in writer.spools}


class _MappedTable(StoredTable):
    """A copy maps the same files."""

    def __init__(
        self,
        folder: Path,
        files: dict[str, Any],
        columns: Description,
        schema: Schema | None,
        form: Form,
    ):
        self._arguments = folder, files, columns, schema, form
        mapped, arrays = [], {}
        for name, (dtype, shape) in files.items():
            file = MappedFile(folder / Path(name).name, immutable=True)
            if file.size != HEADER_BYTES + math.prod(shape) * np.dtype(dtype).itemsize:
                raise DataError(f"{file.name} has the wrong size")
            arrays[name] = np.frombuffer(file.view()[HEADER_BYTES:], dtype).reshape(shape)
            mapped.append(file)
        with MappedFile.reading(mapped):
            super().__init__(columns, arrays, schema, form, mapped)

    def __reduce__(self) -> tuple[Any, ...]:
        return _MappedTable, self._arguments
