"""`features.json`, in its three spellings, and the label and vocabulary files beside it."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from feedline.records.examples import Storage
from feedline.schema import (
    Audio,
    BBox,
    Bytes,
    ByteText,
    ClassLabel,
    DataError,
    EncodedText,
    Feature,
    Image,
    LabeledImage,
    Schema,
    Sequence,
    Tensor,
    Text,
)
from feedline.schema.errors import excerpt
from feedline.schema.trees import leaves

Keys = tuple[str, ...]
Body = dict[str, Any]

_KIND_OF_CLASS = {
    "Audio": "audio",
    "BBoxFeature": "bounding_box",
    "ClassLabel": "class_label",
    "Dataset": "sequence",
    "FeaturesDict": "features_dict",
    "Image": "image",
    "LabeledImage": "image",
    "Scalar": "tensor",
    "Sequence": "sequence",
    "Tensor": "tensor",
    "Text": "text",
    "Translation": "translation",
    "TranslationVariableLanguages": "translation",
    "Video": "video",
}
_MOST_NUMBERED_CLASSES = 1 << 20


class FeatureReader:
    def __init__(self, folder: Path):
        self._folder = folder
        self.storage: dict[Keys, Storage] = {}

    def schema(self, root: Body) -> Schema:
        feature = self._feature(root, ())
        fields = feature.fields() if isinstance(feature, Sequence) else feature
        if not isinstance(fields, Schema) or not fields:
            raise DataError("the features have no names")
        return fields

    def _feature(self, node: Body, path: Keys) -> Feature:
        node = _snake_keys(node)
        name = str(node.get("python_class_name") or node.get("type")).rpartition(".")[2]
        kind = _KIND_OF_CLASS.get(name)
        if "json_feature" in node:
            body, oldest = node["json_feature"]["json"], True
        elif "content" in node:
            body, oldest = node["content"], not node.get("proto_cls")
        else:  # A subclass that TFDS saved as its base is read as that.
            kind = next((each for each in _KIND_OF_CLASS.values() if each in node), None)
            body, oldest = node.get(kind or ""), False
        if kind is None:
            raise DataError(
                f"{'/'.join(path)!r} is a {excerpt(name)}, which only its own code reads"
            )
        body = json.loads(body) if isinstance(body, str) else body
        if kind == "features_dict":
            children = body if oldest else body.get("features", {})
            fields = {
                name: self._feature(children[name], (*path, name)) for name in sorted(children)
            }
            # An empty dict, as episodes without metadata have, holds no rows to make a column of.
            return Schema({name: field for name, field in fields.items() if any(leaves(field))})
        body = _snake_keys(body)
        if name == "TranslationVariableLanguages":
            body["variable_languages_per_example"] = True
        feature: Feature = getattr(self, f"_{kind}")(body, path)
        return feature

    def _tensor(self, body: Body, path: Keys) -> Feature:
        encoding = str(body.get("encoding") or "none").lower()
        if encoding not in ("none", "bytes", "zlib"):
            raise DataError(f"{'/'.join(path)!r} has the unknown encoding {excerpt(encoding)}")
        self.storage[path] = Storage(encoding, bool(body.get("optional")))
        shape, name = _shape(body), body["dtype"]
        if name in ("string", "str", "bytes", "object"):
            return Tensor(shape, bytes) if shape else Bytes()
        # NumPy has no bfloat16, and a list of floats holds it as float32 anyway.
        dtype = np.dtype("float32" if (name, encoding) == ("bfloat16", "none") else name)
        if dtype.kind not in "biuf":
            raise DataError(f"{'/'.join(path)!r} has the dtype {dtype}, which no Example holds")
        return Tensor(shape, dtype)

    def _audio(self, body: Body, path: Keys) -> Feature:
        if body.get("lazy_decode"):
            return Bytes()
        samples = self._tensor({"shape": [None], "dtype": "int64"} | body, path)
        return Audio(samples.shape, samples.dtype, int(body.get("sample_rate") or 0) or None)

    def _bounding_box(self, body: Body, path: Keys) -> Feature:
        return BBox(str(body.get("bbox_format") or "REL_YXYX").upper())

    def _class_label(self, body: Body, path: Keys) -> Feature:
        count, names = int(body.get("num_classes") or 0), self._lines(path, "labels.txt")
        if names and count not in (0, len(names)):
            file = self._file(path, "labels.txt").name
            raise DataError(f"{file} has {len(names)} names for {count} classes")
        count = count or len(names)
        if not count:
            return Tensor((), np.int64)
        if not names and count <= _MOST_NUMBERED_CLASSES:
            names = list(map(str, range(count)))
        return ClassLabel(names if len(set(names)) == count else None, count)

    def _image(self, body: Body, path: Keys) -> Feature:
        shape, dtype = _shape(body) or (None, None, 3), body.get("dtype") or "uint8"
        labels = body.get("labels")
        count = _snake_keys(body.get("label") or {}).get("num_classes")
        count = count or (len(labels) if isinstance(labels, list) else labels)
        if isinstance(label := self._class_label({"num_classes": count}, path), ClassLabel):
            return LabeledImage(shape, dtype, label.names, label.num_classes)
        return Image(shape, dtype)

    def _video(self, body: Body, path: Keys) -> Feature:
        frames, *shape = _shape(body)
        return Sequence(Image(shape, body.get("dtype") or "uint8"), frames)

    def _sequence(self, body: Body, path: Keys) -> Feature:
        length = body.get("length")
        return Sequence(
            self._feature(body["feature"], path), None if length is None else int(length)
        )

    def _text(self, body: Body, path: Keys) -> Feature:
        if not body.get("use_encoder"):
            self.storage[path] = Storage(optional=True)  # The file does not say which are.
            return Text()
        # Ids start at 1. Bytes and subwords fall back on 256 ids, and words on their buckets.
        for suffix in ("text.bytes", "text.subwords", "text.tokens"):
            if lines := self._lines(path, suffix):
                settings = json.loads(lines[1].removeprefix("### Metadata:"))
                rest = settings["oov_buckets"] if suffix == "text.tokens" else 256
                plain = suffix == "text.bytes" and len(lines) == 2
                return ByteText() if plain else EncodedText(1 + len(lines[2:]) + rest)
        return Tensor((None,), np.int64)

    def _translation(self, body: Body, path: Keys) -> Feature:
        if body.get("variable_languages_per_example"):
            return Sequence({"language": Text(), "translation": Text()})
        return Schema({name: self._text(body, (*path, name)) for name in sorted(body["languages"])})

    def _file(self, path: Keys, suffix: str) -> Path:
        return self._folder / f"{'-'.join(name.replace('/', '.') for name in path)}.{suffix}"

    def _lines(self, path: Keys, suffix: str) -> list[str]:
        if not (file := self._file(path, suffix)).is_file():
            return []
        try:
            return list(filter(None, map(str.strip, file.read_text("utf-8-sig").split("\n"))))
        except UnicodeError as error:
            raise DataError(f"{file.name} is not UTF-8 text: {error}") from error


def _snake_keys(node: Body) -> Body:
    return {re.sub("(?=[A-Z])", "_", key).lower(): value for key, value in node.items()}


def _shape(body: Body) -> tuple[int | None, ...]:
    shape = body.get("shape") or ()
    sizes = shape.get("dimensions", ()) if isinstance(shape, dict) else shape
    return tuple(None if size is None or int(size) == -1 else int(size) for size in sizes)
