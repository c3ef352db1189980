"""Images that are written as the files that they came from, which are far smaller than pixels."""

from dataclasses import dataclass

import numpy as np

from feedline.core._internal.plan.encoded import Encoded
from feedline.core._internal.plan.node import Node, walk
from feedline.core._internal.sources.nodes import SourceNode
from feedline.core._internal.stages.user.apply import applied
from feedline.core._internal.stages.user.encoded import encoded_sources
from feedline.core._internal.stages.user.transform import Transform
from feedline.schema import Block, Image, LabeledImage
from feedline.schema.columns import rows_of


def untouched_images(node: Node) -> dict[str, Image]:
    """Return the columns of images that a source holds as files, and that no stage looks at."""
    sources = (each.source for each in walk(node) if isinstance(each, SourceNode))
    if not any(source.encoded_columns for source in sources):
        return {}
    if node.traits.batch_levels or not node.traits.is_typed:
        return {}
    return {
        name: feature
        for name, feature in node.schema().items()
        if isinstance(feature, Image)
        and type(feature) in (Image, LabeledImage)
        and encoded_sources(node, name)
    }


def as_files(node: Node, images: dict[str, Image]) -> Node:
    """Return the same rows, with the bytes of a file for each of these images."""
    for name, feature in images.items():
        node = applied(node, _AsFiles(name, feature))
    return node


@dataclass
class _AsFiles(Transform):
    name: str
    feature: Image

    def __post_init__(self) -> None:
        self.input_columns = self.output_columns = self.encoded_columns = [self.name]

    def apply(self, block: Block, *keys: object) -> Block:
        return {self.name: np.fromiter(map(self._file, rows_of(block[self.name])), object)}

    def _file(self, image: object) -> bytes:
        if not isinstance(image, Encoded):
            return self.feature.encode_example(image)
        if image.feature == self.feature:
            return bytes(image.data)
        # Joined sources may decode their files in different ways, such as upright or not.
        return self.feature.encode_example(image.feature.decode_example(image.data))
