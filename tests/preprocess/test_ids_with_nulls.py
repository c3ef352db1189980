"""An id, or its absence, gives the same input in training and in serving, whatever the formats."""

import json

import pytest

from feedline.core import read
from feedline.encoders import decode, encode
from feedline.encoders.content_types import CSV, JSON, NPY, RECORDIO_PROTOBUF
from feedline.encoders.errors import ClientError
from feedline.preprocess import Preprocessor, Vocabulary
from feedline.schema import Hashed

pa, pd, pl = map(pytest.importorskip, ("pyarrow", "pandas", "polars"))

SMALL, LARGE = [7, None, 10**15, -3], [7, None, 2**60 + 1, 2**60 + 2]
IDS = pytest.mark.parametrize("ids", [SMALL, LARGE], ids=["small", "large"])
FILES = pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "arrow"])
HASHED = Hashed(10**9)


def frames(ids):
    columns = {"id": ids, "x": [0.5] * len(ids)}
    return pl.DataFrame(columns), pd.DataFrame(columns | {"id": pd.array(ids)}), pa.table(columns)


def saved(ids, suffix, folder):
    path, writers = folder / f"a.{suffix}", {"jsonl": "ndjson", "arrow": "ipc"}
    getattr(frames(ids)[0], f"write_{writers.get(suffix, suffix)}")(path)
    return path


def requests(ids):
    """The bodies that a client makes of these ids, each beside a float."""
    yield json.dumps([{"id": value, "x": 0.5} for value in ids]), JSON
    for rows in ([[value, 0.5] for value in ids], *frames(ids)):
        for content_type in (CSV, JSON, NPY):
            yield encode(rows, content_type), content_type
    if ids is SMALL:  # A record has no type for the large ones.
        yield encode(frames(ids)[0], RECORDIO_PROTOBUF), RECORDIO_PROTOBUF


def buckets(ids):
    return [HASHED.encode_example("" if value is None else str(value)) for value in ids]


@IDS
@FILES
def test_hashed_in_training(tmp_path, ids, suffix):
    rows = read(saved(ids, suffix, tmp_path), types={"id": HASHED})
    assert rows.to_arrays()["id"].tolist() == buckets(ids)


@pytest.mark.parametrize("suffix", ["jsonl", "parquet", "arrow"])
def test_hashed_where_the_gaps_made_floats_of_the_ids(tmp_path, suffix):
    floats = [float("nan") if value is None else float(value) for value in SMALL]
    if suffix == "jsonl":
        path = tmp_path / "a.jsonl"
        path.write_text("".join(json.dumps({"id": value}) + "\n" for value in floats))
    else:
        path = saved(floats, suffix, tmp_path)
    assert read(path, types={"id": HASHED}).to_arrays()["id"].tolist() == buckets(SMALL)


@IDS
def test_hashed_in_serving(ids):
    for body, content_type in requests(ids):
        assert decode(body, content_type, {"id": HASHED, "x": float})["id"].tolist() == buckets(ids)


@IDS
@FILES
def test_vocabulary_from_a_file(tmp_path, ids, suffix):
    # Only text holds both the large ids and a gap.
    rows = read(saved(ids, suffix, tmp_path), types={"id": str} if ids is LARGE else None)
    sent = ids if ids is SMALL else [None if value is None else str(value) for value in ids]
    check_vocabulary(rows, rows.to_arrays(), sent)


@IDS
def test_vocabulary_from_a_frame(ids):
    categorical = pd.DataFrame({"id": pd.Categorical(ids)})
    for frame in (*frames(ids), categorical, {"id": ids}):
        pre = Preprocessor.fit(frame, {"ids": Vocabulary("id")})
        assert pre(frame)["ids"].tolist() == pre({"id": ids})["ids"].tolist()
        if ids is SMALL:
            check_vocabulary(frame, frame, ids)
        else:  # Only integers hold these ids, and they have no place for a gap.
            with pytest.raises(ClientError, match="no place for a gap"):
                check_vocabulary(frame, frame, ids)


def check_vocabulary(training, block, ids):
    pre = Preprocessor.from_json(Preprocessor.fit(training, {"ids": Vocabulary("id")}).to_json())
    expected = pre(block)["ids"][:, 0].tolist()
    assert expected[1] == 0 and sorted(expected) == [0, 1, 2, 3]
    for body, content_type in requests(ids):
        request = decode(body, content_type, dict(pre.input_schema) | {"x": float})
        assert pre(request)["ids"][:, 0].tolist() == expected
