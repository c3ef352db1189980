"""The features that Hugging Face's `datasets` notes in a schema, beyond what its types say."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pyarrow import types

from feedline.arrow._file import File
from feedline.schema import (
    ClassLabel,
    DataError,
    Feature,
    Image,
    Json,
    Schema,
    Tensor,
    Text,
)
from feedline.schema import Sequence as SequenceFeature
from feedline.schema.coercion import item_feature
from feedline.schema.errors import excerpt

_CHANNELS = {"1": 1, "L": 1, "LA": 2, "RGBA": 4}
_LISTS = ("List", "LargeList", "Sequence")


def descriptions(files: Sequence[File]) -> list[tuple[File, dict[str, Any]]]:
    """Return each different description of the columns, with the first file that has it."""
    found: dict[bytes, File] = {}
    for file in files:
        if text := file.metadata.get(b"huggingface"):
            found.setdefault(text, file)
    return [(file, _features_in(text)) for text, file in found.items()]


def _features_in(text: bytes) -> dict[str, Any]:
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        return dict(json.loads(text)["info"]["features"])
    return {}


def described(feature: Feature, name: str, known: list[tuple[File, dict[str, Any]]]) -> Feature:
    """Return what the files' descriptions make of the feature that a column's type gave."""
    results = [(file, _refined(feature, own[name])) for file, own in known if name in own]
    for file, result in results[1:]:
        if result != results[0][1]:
            raise DataError(
                f"it is {results[0][1]!r} in {results[0][0].input.name}, but {result!r} in "
                f"{file.input.name}. To read the stored values anyway, declare them with types=."
            )
    return results[0][1] if results else feature


def _refined(feature: Feature, description: Any) -> Feature:
    """Other programs keep the description when they change a column, so it must fit the type."""
    if isinstance(description, list) and len(description) == 1:
        description = {"_type": "List", "feature": description[0]}
    if not isinstance(description, dict):
        return feature
    kind = description.get("_type")
    if not isinstance(kind, str):
        return _fields(feature, description)
    if kind in _LISTS:
        return _items(feature, description.get("feature"))
    with suppress(TypeError, ValueError, KeyError):
        return _leaf(feature, kind, description)
    return feature


def _fields(feature: Feature, description: dict[str, Any]) -> Feature:
    if not isinstance(feature, Schema):
        return feature
    return Schema({name: _refined(part, description.get(name)) for name, part in feature.items()})


def _items(feature: Feature, description: Any) -> Feature:
    if isinstance(feature, Schema) and isinstance(description, dict):
        # Before version 4, a Sequence of dicts was stored as a dict of lists.
        return _fields(feature, {name: [own] for name, own in description.items()})
    if (item := item_feature(feature)) is None or (refined := _refined(item, description)) == item:
        return feature
    if isinstance(refined, Tensor) and None not in refined.shape:
        return Tensor((feature.shape[0], *refined.shape), refined.dtype)
    return SequenceFeature(refined, feature.shape[0])


def _leaf(feature: Feature, kind: str, description: dict[str, Any]) -> Feature:
    if kind == "ClassLabel" and feature.dtype.kind == "i" and not feature.shape:
        names = description.get("names") or []
        if names and len(set(names)) == len(names):
            return ClassLabel(names)
        return ClassLabel(num_classes=len(names) or description["num_classes"])
    if kind == "Image" and isinstance(feature, Schema) and "bytes" in feature:
        if description.get("decode", True):
            return Image((None, None, _CHANNELS.get(description.get("mode", ""), 3)), upright=True)
    elif kind == "Json" and isinstance(feature, Text):
        return Json()
    elif kind.startswith("Array") and len(description["shape"]) == len(feature.shape):
        return Tensor(description["shape"], feature.dtype)
    return feature


def is_embedded_file(kind: Any) -> bool:
    """Whether an Arrow type is the one that Hugging Face stores images and sound as."""
    return types.is_struct(kind) and [field.name for field in kind] == ["bytes", "path"]


def lacks_files(field: Any) -> bool:
    """Whether some rows of such a column are null or have only a path, and so have no pixels."""
    return is_embedded_file(field.type) and field.nullable


def embedded_files(parts: dict[str, Any]) -> Any:
    """Return the bytes of Hugging Face's images. A path in data is never opened."""
    if parts["bytes"].null_count:
        for path in parts["path"].filter(parts["bytes"].is_null()).drop_null()[:1]:
            raise DataError(
                f"it has only the path {excerpt(path.as_py())}, and not the file's bytes. To read "
                "the paths, declare the column as {'path': str} with types=."
            )
    return parts["bytes"]
