"""A dataset as text and as HTML, without reading data or running user code."""

from itertools import islice

from feedline.core._internal.plan.node import Node

_COLUMNS_SHOWN, _INPUTS_SHOWN = 12, 12


def summary(node: Node) -> str:
    columns, more = _shown_columns(node)
    lines = [f"  {name}: {feature}" if feature else f"  {name}" for name, feature in columns]
    return "\n".join([f"Dataset {_recipe(node)}", *lines, *([f"  {more}"] if more else [])])


def summary_html(node: Node) -> str:
    from html import escape  # It loads a large table.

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
    """Return names with their features, where known, and a line about the columns left out."""
    names = node.traits.names or ()
    schema = node.schema() if node.traits.is_typed else None
    columns = [
        (name if name.isprintable() else repr(name), repr(schema[name]) if schema else "")
        for name in islice(names, _COLUMNS_SHOWN)
    ]
    hidden = len(names) - len(columns)
    return columns, f"and {hidden} more columns" if hidden else ""


def _recipe(node: Node) -> str:
    calls = []
    while len(node.parents) == 1:
        calls.append(repr(node))
        node = node.parents[0]
    if node.parents:
        inputs = [_recipe(parent) for parent in node.parents[:_INPUTS_SHOWN]]
        hidden = len(node.parents) - len(inputs)
        calls.append(f"{node.name}({', '.join(inputs)}{f' and {hidden:,} more' if hidden else ''})")
    else:
        calls.append(repr(node))
    return ".".join(filter(None, reversed(calls)))
