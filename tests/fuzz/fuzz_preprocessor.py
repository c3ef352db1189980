"""Version 2 of a preprocessor's JSON. The first byte chooses between bytes and edits."""

import json
from pathlib import Path

import numpy as np
from fuzzing import attempt, edited

from feedline.preprocess import Preprocessor
from feedline.schema import DataError

TEXT = (Path(__file__).parent.parent / "preprocess/preprocessor-v2.json").read_bytes()
ROWS = {
    "city": ["Lima", "Åre", "x"],
    "age": [20.0, 30.0, 40.0],
    "price": [1.0, np.nan, 10.0],
    "at": np.array(["2024-05-01", "NaT", "1900-01-01"], "M8[s]"),
}
SEEDS = [b"\0" + TEXT, b"\1", bytes([1, 90, 0, 1, 0]), bytes([1, 200, 0, 2, 7, 30, 0, 3, 4])]


def check(data):
    text = json.dumps(edited(json.loads(TEXT), data[1:])) if sum(data[:1]) % 2 else data[1:]
    if (preprocessor := attempt(DataError, Preprocessor.from_json, text)) is not None:
        assert Preprocessor.from_json(preprocessor.to_json()) == preprocessor
        if set(preprocessor.input_schema) <= set(ROWS):
            attempt(DataError, preprocessor, ROWS)
