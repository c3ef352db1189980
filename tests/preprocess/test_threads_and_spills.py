"""What a pipeline relies on: text as bytes, calls from many threads, and no files left behind."""

import gc
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from feedline.preprocess import Preprocessor, QuantileBuckets, Standardize, TimeParts, Vocabulary
from feedline.schema import DataError, Ragged, TextColumn
from feedline.schema.casting import TEXT

WORDS = np.array(["b", "", "a longer word than sixteen bytes", "é", "b"], TEXT)


def test_text_as_bytes_gives_the_same_ids():
    def block(words):
        return {"word": words, "tags": Ragged.from_lengths(words, [2, 0, 1, 2, 0])}

    transforms = {"ids": Vocabulary("word"), "tag_ids": Vocabulary("tags")}
    as_bytes = block(TextColumn.from_array(["x", *WORDS])[1:])
    pre = Preprocessor.fit(block(WORDS), transforms)
    assert Preprocessor.fit(as_bytes, transforms).to_json() == pre.to_json()
    for name, column in pre(block(WORDS)).items():
        assert pre(as_bytes)[name].tolist() == column.tolist()


@pytest.mark.parametrize("transform", [Vocabulary("a"), Standardize("a")])
def test_text_as_bytes_is_no_number(transform):
    pre = Preprocessor.fit({"a": [1, 2]}, {"out": transform})
    with pytest.raises(DataError, match="'1'"):
        pre({"a": TextColumn.from_array(["1"])})


def test_threads_may_share_a_preprocessor():
    rng = np.random.default_rng(0)
    blocks = [
        {
            "n": rng.normal(size=5000),
            "word": rng.integers(0, 3000, 5000).astype(TEXT),
            "at": rng.integers(0, 10**9, 5000).astype("M8[s]"),
        }
        for _ in range(8)
    ]
    ids = [Vocabulary("word"), QuantileBuckets("n"), TimeParts("at")]
    pre = Preprocessor.fit(blocks[0], {"x": Standardize("n"), "ids": ids})
    assert type(pre).thread_safe is True
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(pre, blocks * 8))
    for outputs, block in zip(found, blocks * 8, strict=True):
        for name, column in pre(block).items():
            np.testing.assert_array_equal(outputs[name], column)


def test_spilled_counts_are_one_file_without_a_name(monkeypatch, tmp_path):
    monkeypatch.setattr("feedline.preprocess._counts.MEMORY_LIMIT", 1 << 16)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    gc.collect()  # It would otherwise close the files of earlier tests in the middle of this one.
    before = len(os.listdir("/dev/fd"))

    def blocks():
        for start in range(0, 40_000, 2000):
            yield {"a": np.arange(start, start + 2000) % 30_000}
        assert not os.listdir(tmp_path) and len(os.listdir("/dev/fd")) == before + 1

    pre = Preprocessor.fit(blocks(), {"ids": Vocabulary("a", min_count=2)})
    assert pre.sizes == {"ids": [10_001]} and len(os.listdir("/dev/fd")) == before
