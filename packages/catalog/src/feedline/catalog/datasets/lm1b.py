"""The One Billion Word Benchmark."""

# ruff: noqa: RUF012

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from feedline.catalog import DatasetBuilder, Download
from feedline.schema import ByteText, DataError, Feature, Text

_TOP = "1-billion-word-language-modeling-benchmark-r13output"
# The held-out folder also has news.en-00000-of-00100, which is in neither split.
_FILES = {
    "train": ("training-monolingual.tokenized.shuffled", r"news\.en-\d+-of-\d+"),
    "test": ("heldout-monolingual.tokenized.shuffled", r"news\.en\.heldout-\d+-of-\d+"),
}


class Lm1b(DatasetBuilder):
    version = "1.1.0"
    description = "Sentences of English news, for language modelling."
    homepage = "http://www.statmt.org/lm-benchmark/"
    citation = (
        "Ciprian Chelba and others: One Billion Word Benchmark for Measuring Progress in "
        "Statistical Language Modeling, 2013"
    )
    configs = ("plain_text", "bytes")
    supervised_keys = ("text", "text")
    splits = {"train": 30_301_028, "test": 306_688}
    sources = {
        "archive": Download(
            f"{homepage}{_TOP}.tar.gz",
            "01ba60381110baf7f189dfd2b8374de371e8c9a340835793f190bdae9e90a34e",
            unpack=True,
        )
    }

    @property
    def schema(self) -> dict[str, Feature]:  # type: ignore[override]
        return {"text": ByteText() if self.config == "bytes" else Text()}

    def generate(self, split: str, files: Mapping[str, Path]) -> Iterator[dict[str, Any]]:
        name, pattern = _FILES[split]
        found = (files["archive"] / _TOP / name).glob("*")
        if not (paths := sorted(path for path in found if re.fullmatch(pattern, path.name))):
            raise DataError(f"the archive has no text in {_TOP}/{name}")
        for path in paths:
            with path.open("rb") as lines:
                for line in lines:
                    yield {"text": line.strip()}
