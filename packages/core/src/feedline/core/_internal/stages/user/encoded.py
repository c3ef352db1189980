"""Letting the encoded values of a source reach a stage that decodes them itself."""

import numpy as np

from feedline.core._internal.plan.chunk import join
from feedline.core._internal.plan.node import Node, Stage, walk
from feedline.core._internal.plan.reader import ForwardingReader, Reader
from feedline.core._internal.plan.source import Source
from feedline.core._internal.plan.task import Task
from feedline.core._internal.sources.nodes import SourceNode
from feedline.core._internal.stages.cache import Cache
from feedline.core._internal.stages.cache_of_files import CacheOfFiles, Origins
from feedline.core._internal.stages.verdicts import Filter
from feedline.schema import Image
from feedline.schema.columns import Indices

_MOST_CHUNKS = 16


def encoded_sources(node: Node, name: str) -> frozenset[tuple[int, str]]:
    """Return what to add to a pass's `left_encoded`, so that `node` gives a column as `Encoded`.

    It is empty unless all the column's rows come from such sources, and nothing looks at them.
    """
    found: set[tuple[int, str]] = set()
    others: list[Node] = []
    seen, pending = set(), [(node, name)]
    while pending:
        node, name = item = pending.pop()
        if item in seen:
            continue
        seen.add(item)
        if own := [source for source in _sources_in(node) if name in source.encoded_columns]:
            found.add((id(own[0]), name))
        elif not node.parents or not only_moves(node, name):
            return frozenset()
        old_name = node.lineage.old_name(name)
        for parent in node.parents:
            if parent.traits.names is None or old_name in parent.traits.names:
                pending.append((parent, old_name))
            else:
                others.append(parent)
    # Another input of a `zip` may read the same source, and needs its columns decoded.
    shared = {id(source) for other in others for n in walk(other) for source in _sources_in(n)}
    return frozenset() if any(source in shared for source, _ in found) else frozenset(found)


def unasked_cache(node: Node) -> Cache:
    """Return a cache of a stream, in which the images that nothing has looked at stay files."""
    sources = {id(source): source for each in walk(node) for source in _sources_in(each)}
    origins: dict[str, Origins] = {}
    has_files = any(source.encoded_columns for source in sources.values())
    if has_files and node.traits.is_typed and not node.traits.batch_levels:
        for name, feature in node.schema().items():
            found = [(sources[number], own) for number, own in encoded_sources(node, name)]
            is_alike = all(source.schema[own] == feature for source, own in found)
            if found and is_alike and isinstance(feature, Image):
                origins[name] = found
    return CacheOfFiles(node, origins) if origins else Cache(node, is_asked_for=False)


def _sources_in(node: Node) -> list[Source]:
    if isinstance(node, CacheOfFiles):
        return list(node.sources.values())
    return [node.source] if isinstance(node, SourceNode) else []


def only_moves(node: Node, name: str) -> bool:
    """Whether the node hands the column's values on without a look at them."""
    if node.lineage.touches([name]) or (node.traits.batch_levels and node.name != "batch"):
        return False
    return not isinstance(node, Stage) or node.passes_rows_on or isinstance(node, Filter)


class InPieces(ForwardingReader):
    """Makes a large batch piece by piece, since its files may take far more memory than it does."""

    def __init__(self, parent: Reader, files: Reader):
        super().__init__(parent)
        self._files = files

    def plan(self, positions: Indices) -> Task:
        count = -(-len(positions) // (_MOST_CHUNKS * self._files.chunk_size()))
        if count <= 1:
            task = self.parent.plan(positions)
        else:
            task = Task.combine(list(map(self.parent.plan, np.array_split(positions, count))), join)
        # Images are worth all threads from the first batch on, before any has been timed.
        return task._replace(is_heavy=True)
