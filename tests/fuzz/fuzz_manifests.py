"""The JSON of caches, schemas, preprocessors and TFDS folders. The first byte chooses which."""

import json
from pathlib import Path

import numpy as np
from fuzz_tfrecord import EXAMPLE, TFDS_FILES, read_folder
from fuzzing import FOLDER, attempt, edited, file_of

from feedline.core import from_arrays, read
from feedline.core.errors import FormatError
from feedline.preprocess import Preprocessor
from feedline.schema import DataError, Ragged, Schema, SparseRows

TESTS = Path(__file__).parent.parent
COLUMNS = {
    "v": np.arange(6).reshape(3, 2),
    "text": ["a", "", "é"],
    "raw": [b"\0", b"", b"\xff"],
    "ragged": Ragged.from_lengths(np.arange(3.0), [1, 0, 2]),
    "sparse": SparseRows([0.5, 2.0], [0, 4], [0, 1, 1, 2], 5),
}
REQUEST = {
    "city": ["Lima", "x"],
    "age": [20.0, np.nan],
    "price": [1.0, 10.0],
    "at": np.array(["2024-05-01", "NaT"], "M8[s]"),
}


def rows_of_cache():
    return repr(list(read(FOLDER / "cache")))


from_arrays(COLUMNS).cache(FOLDER / "cache").to_arrays()
CACHED_ROWS = rows_of_cache()


def check_cache(text):
    file_of(text, "cache/manifest.json")
    assert attempt((DataError, FormatError), rows_of_cache) in (CACHED_ROWS, None)


def check_schema(text):
    if (schema := attempt(DataError, Schema.from_json, text)) is not None:
        assert Schema.from_json(schema.to_json()) == schema


def check_preprocessor(text):
    if (preprocessor := attempt(DataError, Preprocessor.from_json, text)) is not None:
        assert Preprocessor.from_json(preprocessor.to_json()) == preprocessor
        if set(preprocessor.input_schema) <= set(REQUEST):
            attempt(DataError, preprocessor, REQUEST)


def check_tfds(text):
    files = attempt((ValueError, RecursionError), json.loads, text)
    if isinstance(files, dict) and files.keys() == TFDS_FILES.keys():
        attempt(DataError, read_folder, EXAMPLE, files)


DOCUMENTS = [
    (check_cache, (FOLDER / "cache/manifest.json").read_bytes()),
    (check_schema, (TESTS / "formats/fixtures/schema_v1.json").read_bytes()),
    (check_preprocessor, (TESTS / "preprocess/preprocessor-v1.json").read_bytes()),
    (check_tfds, json.dumps(TFDS_FILES).encode()),
]
SEEDS = [bytes([kind, *edit]) for kind in range(4) for edit in ([], [9, 0, 0, 0])]
SEEDS += [bytes([4 + kind]) + text for kind, (_, text) in enumerate(DOCUMENTS) if kind]


def check(data):
    options, rest = sum(data[:1]), data[1:]
    check_text, text = DOCUMENTS[options % 4]
    check_text(rest if options & 4 else json.dumps(edited(json.loads(text), rest)).encode())
