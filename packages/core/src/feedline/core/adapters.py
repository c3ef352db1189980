"""What is inside a dataset, for the packages that adapt, check or describe one."""

from feedline.core._dataset import Dataset
from feedline.core.engine.node import Node
from feedline.core.sources.foreign import unwrapped
from feedline.core.sources.nodes import SourceNode


def node_of(dataset: Dataset) -> Node:
    """The last stage, of which `Dataset(node)` makes a dataset again."""
    return dataset._node


def source_of(dataset: Dataset) -> object:
    """What `from_source` was given, or `None` if stages follow it."""
    return unwrapped(dataset._node.source) if isinstance(dataset._node, SourceNode) else None
