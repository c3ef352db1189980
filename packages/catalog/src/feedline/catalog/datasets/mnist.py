"""MNIST, from its four IDX files."""

# ruff: noqa: RUF012

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.catalog import DatasetBuilder, Download
from feedline.schema import ClassLabel, DataError, Image

_URL = "https://storage.googleapis.com/cvdf-datasets/mnist"
_CHECKSUMS = {
    "train-images-idx3": "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
    "train-labels-idx1": "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
    "t10k-images-idx3": "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
    "t10k-labels-idx1": "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
}


class Mnist(DatasetBuilder):
    version = "3.0.1"
    description = "Handwritten digits, as grey images of 28 by 28 pixels."
    homepage = "http://yann.lecun.com/exdb/mnist/"
    citation = "Yann LeCun, Corinna Cortes and Christopher J. C. Burges: The MNIST database"
    schema = {"image": Image((28, 28, 1)), "label": ClassLabel(map(str, range(10)))}
    supervised_keys = ("image", "label")
    splits = {"train": 60_000, "test": 10_000}
    sources = {
        name: Download(f"{_URL}/{name}-ubyte.gz", sha256, unpack=True)
        for name, sha256 in _CHECKSUMS.items()
    }

    def needs(self, split: str) -> list[str]:
        prefix = "t10k" if split == "test" else split
        return [f"{prefix}-images-idx3", f"{prefix}-labels-idx1"]

    def generate(self, split: str, files: Mapping[str, Path]) -> Iterator[dict[str, Any]]:
        image_file, label_file = (files[key] for key in self.needs(split))
        images, labels = read_idx(image_file, 3), read_idx(label_file, 1)
        if len(images) != len(labels):
            raise DataError(
                f"{image_file.name} has {len(images)} images for the {len(labels)} labels of "
                f"{label_file.name}"
            )
        for image, label in zip(images, labels, strict=True):
            yield {"image": image, "label": label}


def read_idx(path: Path, rank: int) -> NDArray[np.uint8]:
    data, start = path.read_bytes(), 4 + 4 * rank
    if data[:4] != bytes([0, 0, 8, rank]) or len(data) < start:
        raise DataError(f"{path.name} is not an IDX file of bytes in {rank} dimensions")
    shape = np.frombuffer(data, ">u4", rank, 4).tolist()
    if math.prod(shape) != len(data) - start:
        raise DataError(f"{path.name} has {len(data) - start:,} values for the shape {shape}")
    return np.frombuffer(data, np.uint8, offset=start).reshape(shape)
