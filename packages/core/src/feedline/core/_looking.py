"""What a dataset can say about itself, and reading it without an iterator."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np

from feedline.core._collate import elements
from feedline.core.engine.chunk import Form, collated, join
from feedline.core.engine.frameworks import refuse_dataloader_worker
from feedline.core.engine.node import ENDLESS, Node
from feedline.core.engine.run import chunks, first_elements, opened
from feedline.core.errors import PipelineError
from feedline.core.sources.nodes import SourceNode
from feedline.core.sources.protocols import Skipped
from feedline.core.stages.batch import unbatched
from feedline.schema import Block

_COLUMNS_SHOWN = 12


class NamedColumns(tuple[Any, ...]):
    """A tuple of columns that can also be indexed by their names."""

    _names: dict[str, Any]

    def __getitem__(self, key: Any) -> Any:
        return self._names[key] if isinstance(key, str) else super().__getitem__(key)

    def keys(self) -> Iterable[str]:
        return self._names.keys()

    def values(self) -> Iterable[Any]:
        return self._names.values()

    def items(self) -> Iterable[tuple[str, Any]]:
        return self._names.items()


def _in_form(columns: Block, form: Form) -> Any:
    if form.kind not in ("tuple", "pair"):
        return form.arrange(columns)
    named = NamedColumns(columns.values())
    named._names = columns
    return named


def length(node: Node) -> int:
    total = node.length()
    if total == ENDLESS:
        raise TypeError("an endless repeat has no length; give it a count, or add take()")
    if total is None:
        raise TypeError(
            "the length of a stream is not known until it has been read; cache() makes it a table"
        )
    return node.traits.share.count(int(total))


def element(node: Node, index: int) -> Any:
    refuse_dataloader_worker()
    if node.length() is None:
        raise TypeError("a stream cannot be indexed; cache() makes it a table")
    if index < 0 or not node.traits.endless:
        count = length(node)
        if not -count <= index < count:
            raise IndexError(f"index {index} is outside a dataset of {count} elements")
        index %= count
    ranks, rank = node.traits.share
    position = index * ranks + rank
    with opened(node, epoch=node.traits.epoch) as reader:
        reader.reach(position, position + 1)
        chunk = reader.plan(np.array([position])).result().whole()
    return elements(chunk.form.arrange(chunk.block), 1)[0]


def to_arrays(node: Node) -> Any:
    traits, epoch = node.traits, node.traits.epoch
    if traits.endless:
        raise PipelineError("to_arrays of an endless repeat would never end; add take()")
    with opened(node, epoch=epoch) as reader:
        parts = list(chunks(reader, traits.share))
    for _ in range(traits.batch_levels):
        parts = [unbatched(part) for part in parts]
    traits.begin_after(epoch)
    if not parts:
        # With no rows to learn from, the types of what user code returns stay unknown.
        untyped = {name: np.empty(0) for name in traits.names or ()}
        return _in_form(untyped | node.schema().collate([]), traits.form or Form())
    whole = join(parts)
    return _in_form(collated(whole.block), whole.form)


def element_spec(node: Node) -> Any:
    form = node.traits.form or first_elements(node, 1).form
    return _in_form(node.schema().spec(node.traits.leading), form)


def skipped(node: Node) -> Skipped:
    sources = dict.fromkeys(each.source for each in node.walk() if isinstance(each, SourceNode))
    reports = [source.skipped for source in sources if source.skipped]
    return Skipped(sum(r.count for r in reports), [place for r in reports for place in r.places])


def summary(node: Node) -> str:
    """The stages and the columns, without reading data or running user code."""
    columns, more = _shown_columns(node)
    lines = [f"  {name}: {feature}" if feature else f"  {name}" for name, feature in columns]
    return "\n".join([f"Dataset {_recipe(node)}", *lines, *([f"  {more}"] if more else [])])


def summary_html(node: Node) -> str:
    from html import escape

    columns, more = _shown_columns(node)
    rows = "".join(
        f"<tr><td><code>{escape(name)}</code></td><td><code>{escape(feature)}</code></td></tr>"
        for name, feature in columns
    )
    return (
        f"<p><b>Dataset</b> <code>{escape(_recipe(node))}</code></p>"
        f"<table><tr><th>column</th><th>feature</th></tr>{rows}</table><p>{more}</p>"
    )


def _shown_columns(node: Node) -> tuple[list[tuple[str, str]], str]:
    """Names with their features, where known, and a line about the columns left out."""
    names = node.traits.names or ()
    schema = node.schema() if node.traits.typed else None
    columns = [
        (name if name.isprintable() else repr(name), repr(schema[name]) if schema else "")
        for name in islice(names, _COLUMNS_SHOWN)
    ]
    hidden = len(names) - len(columns)
    return columns, f"and {hidden} more columns" if hidden else ""


def _recipe(node: Node) -> str:
    if len(node.parents) > 1:
        return f"{node.name}({', '.join(map(_recipe, node.parents))})"
    return ".".join(filter(None, [*map(_recipe, node.parents), repr(node)]))
