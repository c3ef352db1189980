"""A column of JSON values that no Arrow type holds, such as numbers among text."""

import json
from typing import Any

import pyarrow as pa

JSON_VALUES = pa.opaque(pa.large_string(), "json_values", "feedline")
"""Each value is stored as its JSON text. Only a declared feature can say what it means."""


def stored_values(values: list[Any]) -> Any:
    texts = [None if value is None else json.dumps(value) for value in values]
    return pa.ExtensionArray.from_storage(JSON_VALUES, pa.array(texts, pa.large_string()))


def loaded_values(texts: Any) -> list[Any]:
    values: list[Any] = json.loads(f"[{','.join(texts.fill_null('null').to_pylist())}]")
    return values
