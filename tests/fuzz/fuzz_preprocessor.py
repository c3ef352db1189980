"""Version 2 of a preprocessor's JSON, and fitting, against plain Python.

The first byte chooses between the JSON's bytes, edits to it, and cells to fit on.
"""

import json
from pathlib import Path

import numpy as np
from fuzzing import attempt, edited

from feedline.preprocess import Cross, LogScale, Preprocessor, Standardize, Vocabulary
from feedline.schema import DataError

TEXT = (Path(__file__).parent.parent / "preprocess/preprocessor-v2.json").read_bytes()
ROWS = {
    "city": ["Lima", "Åre", "x"],
    "age": [20.0, 30.0, 40.0],
    "price": [1.0, np.nan, 10.0],
    "at": np.array(["2024-05-01", "NaT", "1900-01-01"], "M8[s]"),
}
SEEDS = [b"\0" + TEXT, b"\1", bytes([1, 90, 0, 1, 0]), bytes([1, 200, 0, 2, 7, 30, 0, 3, 4])]
SEEDS += [b"\2" + "a|b,é,,|,a|b,éabé,sixteen letters.,a key of more than sixteen bytes".encode()]


def ids_of(keys):
    return {key: number for number, key in enumerate(sorted(set(filter(None, keys))), 1)}


def check_fitting(data):
    cells = data.split(b",")
    texts, separator = [cell.decode(errors="replace") for cell in cells], "|é"[len(data) % 2]
    numbers = np.resize(np.frombuffer(data + b"1", np.uint8), (len(cells), len(data) % 9 + 1))
    rows = {"bytes": np.array(cells, object), "text": np.array(texts, "T"), "n": numbers[::-1] / 8}
    outputs = {
        "ids": Vocabulary("bytes"),
        "tags": Vocabulary("text", separator=separator),
        "crossed": Cross(["bytes", "text"], 99),
        "scaled": [Standardize("n"), LogScale("n", group="bytes")],
    }
    if (fitted := attempt(DataError, Preprocessor.fit, rows, outputs)) is None:
        assert not any(text.strip(separator) for text in texts)
        return
    found = Preprocessor.from_json(fitted.to_json())(rows)
    words = [cell.decode(errors="surrogateescape") for cell in cells]  # Bytes are sorted so.
    assert found["ids"][:, 0].tolist() == [ids_of(words).get(word, 0) for word in words]
    tags = [list(filter(None, text.split(separator))) for text in texts]
    ids = ids_of(tag for own in tags for tag in own)
    assert [row.tolist() for row in found["tags"]] == [[ids[tag] for tag in own] for own in tags]
    assert (found["crossed"][:, 0] > 0).tolist() == list(map(bool, cells))
    centred = rows["n"] - rows["n"].mean(axis=0)
    scaled = centred / np.where(centred.any(axis=0), centred.std(axis=0), 1)
    np.testing.assert_allclose(found["scaled"][:, : numbers.shape[1]], scaled, atol=1e-4)


def check(data):
    if (choice := sum(data[:1]) % 3) == 2:
        check_fitting(data[1:200])
        return
    text = json.dumps(edited(json.loads(TEXT), data[1:])) if choice else data[1:]
    if (preprocessor := attempt(DataError, Preprocessor.from_json, text)) is not None:
        assert Preprocessor.from_json(preprocessor.to_json()) == preprocessor
        if set(preprocessor.input_schema) <= set(ROWS):
            attempt(DataError, preprocessor, ROWS)
