"""Python values as users type them, and as they are shown. Nothing is ever evaluated."""

import ast
import csv
from collections.abc import Mapping
from typing import Any

import numpy as np

import feedline.schema
from feedline.schema import Bytes, Feature, Schema, Sequence, Tensor, Text, Timestamp

_FEATURES = {
    name: kind
    for name, kind in vars(feedline.schema).items()
    if isinstance(kind, type) and issubclass(kind, Feature)
}
_TYPES = {"str": str, "bytes": bytes, "int": int, "float": float, "bool": bool}
_TYPES |= {name: np.dtype(name).type for name in np.sctypeDict if name[-1].isdigit()}


def names_in(text: str) -> list[str]:
    """Split names at commas. One that holds a comma is quoted, as in CSV."""
    return next(csv.reader([text], skipinitialspace=True))


def option_of(text: str) -> tuple[str, Any]:
    """Parse `NAME=VALUE`. A value that is not Python is text."""
    name, equals, value = text.partition("=")
    if not equals or not (name := name.strip().replace("-", "_")).isidentifier():
        raise ValueError(f"-o takes NAME=VALUE, got {text!r}")
    try:
        return name, value_of(value)
    except SyntaxError as error:
        if value.lstrip().startswith(("{", "[", "(")):
            raise ValueError(f"-o {name}: {value!r} cannot be read: {error.msg}") from None
        return name, {"true": True, "false": False}.get(value, value)


def value_of(text: str) -> Any:
    """Parse a literal, a dtype such as `float32` or `np.float32`, or a feature like `Text()`."""
    return _evaluate(ast.parse(text.strip(), mode="eval").body)


def _evaluate(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value) | ast.UnaryOp(ast.UAdd(), ast.Constant(value)):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
            return -number
        case ast.List(items):
            return list(map(_evaluate, items))
        case ast.Tuple(items):
            return tuple(map(_evaluate, items))
        case ast.Dict(keys, values):
            return dict(zip(map(_evaluate, keys), map(_evaluate, values), strict=True))
        case ast.Name(name) | ast.Attribute(ast.Name("np"), name) if name in _TYPES | _FEATURES:
            return (_TYPES | _FEATURES)[name]
        case ast.Call(ast.Name(name), arguments, keywords) if name in _FEATURES:
            named = {str(keyword.arg): _evaluate(keyword.value) for keyword in keywords}
            return _FEATURES[name](*map(_evaluate, arguments), **named)
    found = ast.unparse(node) if node else "**"
    raise SyntaxError(f"{found} is no literal, type or feature; put text in quotes")


def python_text(value: Any) -> str:
    """Write a value as Python, which `value_of` also reads."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key!r}: {python_text(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(python_text, value))}]"
    if isinstance(value, type):
        return repr(np.dtype(value).name) if issubclass(value, np.generic) else value.__name__
    return _feature_text(value) if isinstance(value, Feature) else repr(value)


def _feature_text(feature: Feature) -> str:
    if isinstance(feature, Sequence):
        return f"Sequence({python_text(feature.feature)}, {feature.length})"
    if type(feature) in (Text, Bytes):
        return "str" if isinstance(feature, Text) else "bytes"
    if isinstance(feature, Tensor) and not feature.shape:
        name = feature.arguments()["dtype"]
        return {"int64": "int", "float64": "float", "bool": "bool"}.get(name, repr(name))
    given = (f"{key}={item!r}" for key, item in feature.arguments().items() if item is not None)
    return f"{type(feature).__name__}({', '.join(given)})"


def features_named_in(source: str) -> list[str]:
    names = {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}
    return sorted(names & _FEATURES.keys())


def type_name(feature: Feature) -> str:
    """A short name, for tables."""
    if isinstance(feature, Schema | Timestamp):
        return "dict" if isinstance(feature, Schema) else "timestamp"
    if isinstance(feature, Tensor | Sequence):
        inner: Feature = feature
        while isinstance(inner, Sequence):
            inner = inner.feature
        dtype = "text" if inner.dtype.kind == "T" else inner.dtype.name
        name = dtype if isinstance(inner, Tensor) else type_name(inner)
        sizes = ", ".join("?" if size is None else str(size) for size in feature.shape)
        return f"{name}[{sizes}]" if sizes else name
    return type(feature).__name__.lower() if type(feature) in (Text, Bytes) else repr(feature)


def plain(value: Any) -> Any:
    """Return the value as strict JSON holds it: gaps are null, and bytes are hexadecimal."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if hasattr(value, "indices") and hasattr(value, "data"):
        return {"indices": plain(value.indices), "data": plain(value.data)}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuT":
        return value.tolist()
    if isinstance(value, np.ndarray | list | tuple | feedline.schema.Ragged):
        return [plain(item) for item in value]
    if isinstance(value, np.datetime64 | np.timedelta64):
        if np.isnat(value):
            return None
        whole = value.astype("M8[s]") if value.dtype.kind == "M" else value
        return str(whole if whole == value and value.dtype != "M8[D]" else value)
    if isinstance(value, float | np.floating):
        if np.isnan(value):
            return None
        # Through text, so that a float32 keeps the few digits that identify it.
        return str(value) if np.isinf(value) else float(str(value))
    if isinstance(value, bytes):
        return value.hex()
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, int | str | None) else str(value)
