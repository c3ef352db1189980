"""The files and splits that a folder of Hugging Face's declares, in its JSON or its README."""

import json
import posixpath
import re
from contextlib import closing, suppress
from typing import Any, NamedTuple

from feedline.core.files._splits import Splits, splits_of
from feedline.core.files._trees import Entry
from feedline.core.files._walking import Walker, only_files
from feedline.schema import DataError
from feedline.schema.errors import excerpt, listing

_MOST_BYTES = 16 << 20
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\r?\n(.*?\n)---[ \t]*(\r?\n|$)", re.DOTALL)


class Declared(NamedTuple):
    """The splits of a folder, and which of them was asked for."""

    splits: Splits
    split: str | None


def declared_splits(walker: Walker, root: Entry, split: str | None) -> Declared | None:
    """Return the splits that a folder declares. `split` may begin with a config, as "en/test"."""
    entries = {entry.name: entry for entry in walker.children(root)}
    if "dataset_dict.json" in entries:
        names = _as_list(_json_of(walker, entries["dataset_dict.json"]).get("splits"))
        present = (entries[name] for name in map(str, names) if name in entries)
        saved = {folder.name: _saved_files(walker, folder) for folder in present}
        return Declared(saved, split) if saved and all(saved.values()) else None
    if split is None and (files := _saved_files(walker, root)):
        return Declared({root.name: files}, None)
    if not (configs := _configs(walker, root)):
        return None
    name, _, split_name = (split or "").rpartition("/")
    config = _chosen_config(configs, name, walker.tree.describe(root.path))
    return Declared(_splits_of_config(walker, root, config), split_name or None)


def declared_data(walker: Walker, root: Entry) -> list[Entry]:
    """Return the files of the first config in a folder's README, which show its format."""
    for config in _configs(walker, root)[:1]:
        with suppress(DataError):
            splits = _splits_of_config(walker, root, config)
            return [file for files in splits.values() for file in files]
    return []


def is_repository(walker: Walker, root: Entry) -> bool:
    """Whether a folder is one of the Hub's, where data that shows no split is "train"."""
    return walker.tree.url(root.path).startswith("hf://") or bool(_front_matter(walker, root))


def _saved_files(walker: Walker, folder: Entry) -> list[Entry]:
    """Return the files that `save_to_disk` wrote last, if it wrote this folder."""
    entries = {e.name: e for e in walker.everything_in(folder)} if folder.kind == "folder" else {}
    if not {"state.json", "dataset_info.json"} <= entries.keys():
        return []
    try:
        listed = _json_of(walker, entries["state.json"])["_data_files"]
        names = [str(file["filename"]) for file in listed]
    except (KeyError, TypeError):
        return []
    return [entries.get(name) or _absent(folder, name) for name in names]


def _absent(folder: Entry, name: str) -> Entry:
    """People download one split of several, so a lack matters only once that split is chosen."""
    return folder.child(name, posixpath.join(folder.path, name), "absent")


def _text_of(walker: Walker, file: Entry) -> str:
    if file.kind != "file":
        return ""
    with closing(walker.tree.input(file.path, "none").pieces(_MOST_BYTES)) as pieces:
        return next(pieces, b"").decode("utf-8-sig", "replace")


def _json_of(walker: Walker, file: Entry) -> dict[str, Any]:
    with suppress(json.JSONDecodeError, RecursionError):
        if isinstance(found := json.loads(_text_of(walker, file)), dict):
            return found
    return {}


def _front_matter(walker: Walker, root: Entry) -> str:
    for entry in walker.children(root):
        if entry.name == "README.md":
            with suppress(PermissionError):
                found = _FRONT_MATTER.match(_text_of(walker, entry))
                return found[1] if found else ""
    return ""


def _configs(walker: Walker, root: Entry) -> list[dict[str, Any]]:
    text = _front_matter(walker, root)
    if not re.search(r"^configs\s*:", text, re.MULTILINE):
        return []
    import yaml

    try:
        configs = yaml.safe_load(text)["configs"] or []
    except (yaml.YAMLError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise _bad_card(walker, root, f"its header is no valid YAML ({error})") from None
    # Older cards list only names here.
    return [each for each in _as_list(configs) if isinstance(each, dict)]


def _chosen_config(configs: list[dict[str, Any]], name: str, place: str) -> dict[str, Any]:
    named = {str(config.get("config_name", "default")): config for config in configs}
    marked = [config for config in configs if config.get("default") is True or len(configs) == 1]
    if chosen := named.get(name) if name else next(iter(marked), named.get("default")):
        return chosen
    problem = f"has no config {name!r}" if name else "has no default config"
    raise DataError(
        f"{place} {problem}. Its README lists {listing(named)}. Name one before the split, as in "
        f"split='{next(iter(named))}/train'."
    )


def _splits_of_config(walker: Walker, root: Entry, config: dict[str, Any]) -> Splits:
    folder = config.get("data_dir") or ""
    if (given := config.get("data_files")) is None:
        files = _matching(walker, root, folder, "**")
        return splits_of(files, False) or {"train": files}
    if isinstance(given, dict):
        given = [{"split": split, "path": path} for split, path in given.items()]
    splits: Splits = {}
    for each in _as_list(given):
        is_split = isinstance(each, dict)
        split, paths = (each.get("split"), each.get("path")) if is_split else ("train", each)
        own = splits.setdefault(str(split), [])
        own += (file for path in _as_list(paths) for file in _matching(walker, root, folder, path))
    return {split: list(dict.fromkeys(files)) for split, files in splits.items()}


def _matching(walker: Walker, root: Entry, folder: Any, pattern: Any) -> list[Entry]:
    if not isinstance(folder, str) or not isinstance(pattern, str):
        raise _bad_card(walker, root, "a path in it is no text")
    parts = posixpath.normpath(posixpath.join(folder, pattern)).split("/")
    if parts[0] in ("", "..") or "://" in pattern:  # A stranger's card must not choose our files.
        raise _bad_card(walker, root, f"{excerpt(pattern)} lies outside the folder")
    return only_files(walker.match(root, parts)) or [_absent(root, "/".join(parts))]


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _bad_card(walker: Walker, root: Entry, problem: str) -> DataError:
    return DataError(
        f"{walker.tree.describe(root.path)}: the configs of README.md cannot be followed, since "
        f"{problem}. Name the files with a pattern."
    )
