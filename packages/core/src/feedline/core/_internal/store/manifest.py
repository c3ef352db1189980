"""The JSON that says what a cache's folder holds."""

import hashlib
import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from feedline.core._internal.plan.form import Form
from feedline.core._internal.store.checksums import DamagedError
from feedline.core._internal.store.table import MappedPart, StoredTable
from feedline.core.files import MappedFile
from feedline.schema import DataError, Feature, Schema

FORMAT, VERSIONS = "feedline.cache", (1, 2, 3)
MANIFEST, CHECKSUMS = "manifest.json", "checksums.bin"
DATA_FOLDER = re.compile(r"data-[0-9a-f]{16}")

Manifest = dict[str, Any]


def manifest_text(table: StoredTable, parts: list[dict[str, Any]]) -> str:
    manifest = {
        "format": FORMAT,
        # Only `Json` columns need version 3, and earlier releases can read all other caches.
        "version": 3 if '"kind": "json"' in json.dumps(parts) else 2,
        "rows": len(table),
        "schema": json.loads(table.schema.to_json()),
        "form": table.form,
        "parts": parts,
        "notes": table.notes,
    }
    return json.dumps(manifest | {"check": _checksum(manifest)})


def read_manifest(folder: Path) -> Manifest | None:
    """Return it as the present version has it, or `None` if it is absent or damaged."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except (FileNotFoundError, ValueError, RecursionError):
        return None
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise DataError(
            f"{folder / MANIFEST} is not feedline's; give the cache a folder of its own"
        )
    if (version := manifest.get("version")) not in VERSIONS:
        raise DataError(f"{folder} has format version {version!r}; upgrade feedline")
    if manifest.pop("check", None) != _checksum(manifest):
        return None
    if version == 1:  # It has one part, without checksums.
        part = {key: manifest.get(key) for key in ("folder", "rows", "files", "columns")}
        manifest["parts"] = [part | {"checksums": None}]
    return manifest


def _checksum(manifest: Manifest) -> str:
    """One damaged letter, as in "<i8" for "<f8", would otherwise change a column's values."""
    text = json.dumps(manifest).encode()
    return hashlib.blake2b(text, digest_size=8, usedforsecurity=False).hexdigest()


def open_table(folder: Path, manifest: Manifest) -> StoredTable:
    kind, label = manifest["form"]
    form = Form(kind, label if isinstance(label, str) else tuple(label))
    parts = [open_part(folder, part) for part in manifest["parts"]]
    table = StoredTable(parts, _known_features(manifest["schema"]), form, manifest["notes"])
    if len(table) != manifest["rows"]:
        raise DamagedError(f"{folder} does not have the rows that it should")
    return table


def open_part(folder: Path, part: dict[str, Any]) -> MappedPart:
    if not DATA_FOLDER.fullmatch(part["folder"]):
        raise DamagedError(f"{folder} names a part that is not its own")

    def mapped(name: str) -> MappedFile:
        path = os.path.join(folder, part["folder"], os.path.basename(name))
        return MappedFile(path, immutable=True)

    files = {name: mapped(name) for name in part["files"]}
    checksums = mapped(part["checksums"]) if part["checksums"] else None
    return MappedPart(part["columns"], part["files"], files, checksums)


def _known_features(saved: dict[str, Any]) -> Schema:
    """Values are stored decoded, so they can be read without the class of a user's feature."""
    schema = Schema()
    for name, description in saved["columns"]:
        with suppress(DataError):
            schema.add_column(name, Feature.from_dict(description))
    return schema


def is_cache(folder: str) -> bool:
    """Return whether a folder holds a cache.

    Args:
        folder: Its path, which need not exist.
    """
    with suppress(OSError, ValueError), open(os.path.join(folder, MANIFEST), "rb") as file:
        return f'"{FORMAT}"'.encode() in file.read(1 << 20)
    return False
