"""Fake rows, or a test's own, in the place of the files that match a pattern."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from feedline.catalog import DatasetInfo, Splits
from feedline.catalog.assembly import assemble
from feedline.catalog.tables import StoredRows
from feedline.core import Dataset
from feedline.mocking._fake import fake
from feedline.mocking._given_rows import GivenRows, OneSplit
from feedline.mocking._mock import Mock
from feedline.mocking._own_files import Cells, OwnFile, joined, own_rows
from feedline.mocking._rows import FakeRows, seed_of
from feedline.schema import ClassLabel, DataError, Image, Schema, Sparse, as_feature
from feedline.schema.errors import NameFinder, listing, unknown_column

_IMAGE_OPTIONS = ("shape", "classes", "decoders", "as_supervised")


def fake_files(mock: Mock, paths: Any, options: Mapping[str, Any]) -> Dataset | None:
    """Return what a reader with these options gives for `paths`, if the mock covers them."""
    given = paths if isinstance(paths, list | tuple | set) else [paths]
    names = [os.fsdecode(path) for path in given if isinstance(path, str | os.PathLike)]
    if own := _own_files(mock, names, options.get("split")):
        declared = _first_match(names[0], mock.schemas) or _first_match(own[0].key, mock.schemas)
        schema = mock.schemas[declared] if declared else Schema()
        cells, schema = joined(own, schema)
        return _own_as_read(cells, schema, options, names[0])
    patterns = {name: _first_match(name, mock.schemas) for name in names}
    if not any(patterns.values()):
        return None
    if uncovered := [name for name, pattern in patterns.items() if pattern is None]:
        raise ValueError(f"schemas= covers some of these files, but not {listing(uncovered)}")
    schema, *others = (mock.schemas[pattern] for pattern in patterns.values() if pattern)
    if any(other != schema for other in others):
        raise ValueError(f"{listing(names)} are read together, but have different schemas")
    path = names[0]
    if mock.as_dataset_fn is not None:
        raise ValueError(
            f"{path} matches schemas=, but as_dataset_fn gives rows only to load and read_tfds. "
            "For rows of your own, pass files=. For random ones, pass schemas= to a mock_data of "
            "its own, around or inside this one."
        )
    count, seed = _count_and_seed(mock.num_examples, path, patterns[path], options.get("split"))
    if _reads_images(schema, options):
        features = _as_images(schema, options, path)
        return _images(FakeRows(features, count, seed), features, options, path)
    return _as_read(schema, options, path, lambda features, _: fake(features, count, seed))


def _own_files(mock: Mock, names: list[str], split: str | None) -> list[OwnFile]:
    """Return the `files` that the names match, or that lie in a named folder or pattern."""
    found = {name: _keys_for(name, sorted(mock.files), split) for name in names}
    if any(found.values()) and (uncovered := [name for name, keys in found.items() if not keys]):
        raise ValueError(f"files= covers some of these files, but not {listing(uncovered)}")
    return [
        OwnFile(
            key, mock.files[key], [f for f in Path(key).parts[:-1] if f not in Path(name).parts]
        )
        for name in names
        for key in found[name]
    ]


def _keys_for(name: str, keys: list[str], split: str | None) -> list[str]:
    if matching := [key for key in keys if _matches(name, key)]:
        # The most specific key wins, so that one file can differ from a pattern around it.
        return [max(matching, key=lambda key: (key == name, len(re.sub(r"[*?]", "", key))))]
    keys = [key for key in keys if _matches(key, name) or _matches(key, f"{name}/*")]
    if not keys or not split:
        return keys
    chosen = [key for key in keys if split in re.split(r"[\W_]", key)]
    if not chosen:
        raise DataError(f"{name} has no split {split!r}: files= has only {listing(keys)}")
    # A word that all paths have is that of a folder around the splits.
    by_name = [key for key in chosen if split in re.split(r"[\W_]", Path(key).name)]
    return by_name if by_name and chosen == keys else chosen


def _own_as_read(cells: Cells, schema: Schema, options: Mapping[str, Any], path: str) -> Dataset:
    if _reads_images(schema, options):
        rows = (dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True))
        features = _as_images(schema, options, path)
        return _images(GivenRows(rows, features, f"the rows for {path}"), features, options, path)

    def make(features: Schema, old_names: list[str]) -> Dataset:
        renamed = {new: cells[old] for new, old in zip(features, old_names, strict=True)}
        return own_rows(renamed, features, options, path)

    return _as_read(schema, options, path, make)


def _count_and_seed(
    counts: int | dict[str, int], path: str, pattern: str | None, split: str | None
) -> tuple[int, int]:
    """A dict of counts goes by the split, else by the schema's pattern, else by its own ones."""
    if not isinstance(counts, dict):
        return counts, 0
    for key in (split, pattern, _first_match(path, counts)):
        if key is not None and key in counts:
            return counts[key], seed_of(key)
    raise ValueError(f"num_examples has no pattern that matches {path!r}")


def _first_match(path: str, patterns: Iterable[str]) -> str | None:
    return next((pattern for pattern in patterns if _matches(path, pattern)), None)


def _matches(path: str, pattern: str) -> bool:
    """A relative pattern matches the end of a path, and `folder/*.csv` matches `folder` too."""
    if path == pattern:
        return True
    if "://" not in pattern:
        pattern = os.path.normpath(os.path.expanduser(pattern))
        pattern = os.path.abspath(pattern) if pattern.startswith("..") else pattern
    if "://" not in path:
        path = os.path.abspath(os.path.expanduser(path))
    forms = {pattern, pattern.replace("**/", "")}
    if not os.path.splitext(path)[1]:
        forms |= {re.sub(r"(?<=[^*])/\*[^/]*$", "", form) for form in forms}
    return any(fnmatchcase(path, form) or fnmatchcase(path, f"*/{form}") for form in forms)


def _reads_images(schema: Schema, options: Mapping[str, Any]) -> bool:
    has_pixel_type = options.get("dtype") is not None and "features" not in schema
    return has_pixel_type or any(options.get(name) for name in _IMAGE_OPTIONS)


def _images(rows: StoredRows, schema: Schema, options: Mapping[str, Any], path: str) -> Dataset:
    supervised = ("image", "label") if "image" in schema and "label" in schema else None
    info = DatasetInfo(f"read_images({path!r})", None, "", schema, Splits(), supervised)
    is_supervised = bool(options.get("as_supervised"))
    return assemble(OneSplit(info, rows), "all", options.get("decoders"), is_supervised)


def _as_images(schema: Schema, options: Mapping[str, Any], path: str) -> Schema:
    """Apply `shape`, `dtype` and `classes` as they would apply to a folder."""
    features, shape, dtype = dict(schema), options.get("shape"), options.get("dtype")
    if shape is not None or dtype is not None:
        if "image" not in schema:
            raise unknown_column("image", schema, path)
        own = schema["image"]
        features["image"] = Image(tuple(shape or own.shape), own.dtype if dtype is None else dtype)
    if options.get("classes") and "label" in schema:
        features["label"] = ClassLabel(options["classes"])
    return Schema(features)


def _as_read(
    schema: Schema,
    options: Mapping[str, Any],
    path: str,
    make: Callable[[Schema, list[str]], Dataset],
) -> Dataset:
    """Apply the reader's `name`, `names`, `types` and `columns` as they would apply to a file.

    `make` gives the rows for some features, with the name that each has in `schema`.
    """
    old_names = list(schema)
    if isinstance(sparse := schema.get("features"), Sparse):  # These are read_libsvm's options.
        size, dtype = options.get("num_features") or sparse.size, options.get("dtype")
        schema = Schema({**schema, "features": Sparse(size, dtype or sparse.dtype)})
    if options.get("name") is not None and len(schema) == 1:
        (feature,) = schema.values()
        schema = Schema({options["name"]: feature})
    if (given := options.get("names")) is not None:
        names = [given] if isinstance(given, str) else list(given)
        if len(names) != len(schema):
            raise ValueError(f"{path}: there are {len(names)} names for {len(schema)} columns")
        if set(names) != set(schema):
            schema = Schema(dict(zip(names, schema.values(), strict=True)))
        else:
            schema, old_names = Schema({name: schema[name] for name in names}), names
    own, finder, spelling = list(schema), NameFinder(schema), {}

    def find(wanted: str | int) -> str:
        if not isinstance(wanted, str) and -len(own) <= wanted < len(own):
            return own[wanted]
        if not isinstance(wanted, str) or (found := finder.find(wanted)) is None:
            raise unknown_column(wanted, own, path)
        spelling[found] = wanted
        return found

    types, columns = options.get("types"), options.get("columns")
    if not isinstance(types, Mapping):
        types = {} if types is None else dict.fromkeys(own, types)
    features = dict(schema) | {find(name): as_feature(kind) for name, kind in types.items()}
    if isinstance(options.get("defaults"), Mapping):
        for name in options["defaults"]:
            find(name)  # A wrong name must raise, even if no row has a gap.
    dataset = make(Schema(features), old_names)
    if columns is not None:
        dataset = dataset.select(map(find, [columns] if isinstance(columns, str) else columns))
    renamed = {old: new for old, new in spelling.items() if old != new and old in dataset.schema}
    return dataset.rename(renamed) if renamed else dataset
