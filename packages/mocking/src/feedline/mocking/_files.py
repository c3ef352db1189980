"""Fake rows in the place of the files that match a pattern."""

import os
import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any

from feedline.catalog import DatasetInfo, Splits
from feedline.catalog.assembly import assemble
from feedline.catalog.tables import RowRange, SplitProvider
from feedline.core import Dataset
from feedline.mocking._fake import fake
from feedline.mocking._mock import Mock
from feedline.mocking._rows import FakeRows, seed_of
from feedline.schema import ClassLabel, Image, Schema, as_feature
from feedline.schema.errors import NameFinder, listing, unknown_column

_IMAGE_OPTIONS = ("shape", "classes", "decoders", "as_supervised")


def fake_files(mock: Mock, paths: Any, options: Mapping[str, Any]) -> Dataset | None:
    """Return what a reader with these options gives for `paths`, if the mock covers them."""
    given = paths if isinstance(paths, list | tuple | set) else [paths]
    names = [os.fsdecode(path) for path in given if isinstance(path, str | os.PathLike)]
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
            "For rows of your own, write them to a real file. For random ones, pass schemas= to "
            "a mock_data of its own, around or inside this one."
        )
    count, seed = _count_and_seed(mock.num_examples, path, patterns[path], options.get("split"))
    if any(options.get(name) for name in _IMAGE_OPTIONS) or options.get("dtype") is not None:
        images = _Images(_as_images(schema, options, path), path, count, seed)
        return assemble(images, "all", options.get("decoders"), bool(options.get("as_supervised")))
    return _as_read(schema, options, path, count, seed)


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


class _Images(SplitProvider):
    def __init__(self, schema: Schema, path: str, count: int, seed: int):
        supervised = ("image", "label") if "image" in schema and "label" in schema else None
        self.info = DatasetInfo(f"read_images({path!r})", None, "", schema, Splits(), supervised)
        self._rows = FakeRows(schema, count, seed)

    def row_ranges(self, split: str, wanted: Schema) -> list[RowRange]:
        return [RowRange(self._rows, 0, len(self._rows))]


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
    schema: Schema, options: Mapping[str, Any], path: str, count: int, seed: int
) -> Dataset:
    """Apply the reader's `name`, `names`, `types` and `columns` as they would apply to a file."""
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
            schema = Schema({name: schema[name] for name in names})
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
            find(name)  # Fake rows have no gaps, but a wrong name must still raise.
    dataset = fake(features, count, seed)
    if columns is not None:
        dataset = dataset.select(map(find, [columns] if isinstance(columns, str) else columns))
    renamed = {old: new for old, new in spelling.items() if old != new and old in dataset.schema}
    return dataset.rename(renamed) if renamed else dataset
