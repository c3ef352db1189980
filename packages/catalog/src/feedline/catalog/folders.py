"""A data folder: `NAME[/CONFIG]/X.Y.Z/` for each dataset, whether feedline or TFDS prepared it."""

import json
import os
import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from feedline.schema import DataError

NAME, CONFIG, VERSION = r"\w[\w-]*", r"[\w+=-][\w.+=,-]*", r"\d+\.\d+\.\d+"
OWN_INFO, TFDS_INFO = "feedline_dataset.json", "dataset_info.json"
_MOST_JSON_BYTES = 64 << 20


def data_root(data_dir: str | os.PathLike[str] | None) -> Path:
    given = data_dir or os.environ.get("FEEDLINE_DATA_DIR")
    if not given:
        from platformdirs import user_cache_path

        return user_cache_path("feedline") / "datasets"
    return local_path(given)


def local_path(path: str | os.PathLike[str]) -> Path:
    text = os.fsdecode(path).removeprefix("file://")
    if scheme := re.match(r"[a-zA-Z][\w+.-]+://", text):
        raise ValueError(f"datasets are read in place, so copy this one from {scheme[0]} to a disk")
    return Path(text).expanduser().absolute()


def is_dataset(folder: Path) -> bool:
    return (folder / OWN_INFO).is_file() or (folder / TFDS_INFO).is_file()


def names_in(folder: Path) -> list[str]:
    """Return what a folder holds, which is nothing if it is absent or may not be read."""
    try:
        return sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []


def subfolders(folder: Path) -> list[Path]:
    visible = (folder / name for name in names_in(folder) if not name.startswith("."))
    return list(filter(Path.is_dir, visible))


def versions(folder: Path, pattern: str | None = None) -> list[Path]:
    """Return the version folders that match, highest first."""
    found = [
        child
        for child in subfolders(folder)
        if re.fullmatch(VERSION, child.name) and matches(child.name, pattern) and is_dataset(child)
    ]
    return sorted(found, key=lambda child: [*map(int, child.name.split("."))], reverse=True)


def matches(version: str, pattern: str | None) -> bool:
    return fnmatchcase(version, pattern or "*")


def configs(folder: Path) -> list[str]:
    return [child.name for child in subfolders(folder) if versions(child)]


def default_config(folder: Path) -> str | None:
    """Return the config that TFDS recorded as the default, or else the only one there is."""
    if (file := folder / ".config" / "metadata.json").is_file():
        name = read_json(file).get("default_config_name")
        if isinstance(name, str) and re.fullmatch(CONFIG, name):
            return name
    present = configs(folder)
    return present[0] if len(present) == 1 else None


def read_json(file: Path) -> dict[str, Any]:
    if file.stat().st_size > _MOST_JSON_BYTES:
        raise DataError(
            f"{file} is larger than the {_MOST_JSON_BYTES >> 20} MiB that metadata may be"
        )
    try:
        value = json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise DataError(f"{file} is not valid JSON: {error}") from error
    if not isinstance(value, dict):
        raise DataError(f"{file} does not hold a JSON object")
    return value
