"""feedline head."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from rich.cells import cell_len

from feedline.cli._opening import open_data
from feedline.cli._terminal import GAP, line_width, print_json, print_table, shortened
from feedline.cli._values import plain, type_name
from feedline.schema import ClassLabel, Feature, Ragged, Schema
from feedline.schema.columns import rows_of

_WIDEST_CELL = 40
_MOST_ITEMS = 8
_IMAGES_PER_LINE = 5
_PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp")


def show_head(path: str, reading: dict[str, Any], count: int, as_json: bool) -> None:
    dataset = open_data(path, reading, first_rows=count).dataset
    rows = (row for block in dataset.take(count).blocks() for row in rows_of(block))
    if as_json:
        for row in rows:
            print_json(plain(row), indent=None)
        return
    schema = dataset.schema
    table = [list(schema), [type_name(feature) for feature in schema.values()]]
    table += ([_cell(row[name], feature) for name, feature in schema.items()] for row in rows)
    table = [[shortened(cell, _WIDEST_CELL) for cell in line] for line in table]
    ends = np.cumsum([max(map(cell_len, column)) + GAP for column in zip(*table, strict=True)])
    shown = max(int((ends - GAP <= line_width()).sum()), 1)
    numeric = [i for i, f in enumerate(schema.values()) if f.dtype.kind in "iuf" and not f.shape]
    print_table(table[0][:shown], [line[:shown] for line in table[1:]], right=numeric)
    if hidden := len(schema) - shown:
        print(f"and {hidden:,} more: choose with --columns, or pipe the output")


def write_contact_sheet(path: str, reading: dict[str, Any], count: int, out: str) -> None:
    from feedline.image import contact_sheet

    if not out.lower().endswith(_PICTURE_SUFFIXES):
        raise ValueError(
            f"--image takes the name of a .png, .jpg or .webp file to write, got {out!r}"
        )
    if _is_among_inputs(out, path):
        raise ValueError(f"{out} would become part of the data in {path}; write it elsewhere")
    dataset = open_data(path, reading, first_rows=count).dataset
    contact_sheet(dataset, count=count, per_line=_IMAGES_PER_LINE).save(out)


def _is_among_inputs(out: str, path: str) -> bool:
    target, source = Path(out).resolve(), Path(path).resolve()
    return target.is_relative_to(source) or target.match(str(source))


def _cell(value: Any, feature: Feature | None = None) -> str:
    if isinstance(feature, ClassLabel) and feature.names and value >= 0:
        return feature.names[int(value)]
    if isinstance(value, dict):
        fields = feature if isinstance(feature, Schema) else Schema()
        return "{" + ", ".join(f"{k}: {_cell(v, fields.get(k))}" for k, v in value.items()) + "}"
    if isinstance(value, np.ndarray) and value.ndim > 1 and math.prod(value.shape) > _MOST_ITEMS:
        return f"<{' x '.join(map(str, value.shape))}>"
    if isinstance(value, np.ndarray | Ragged):
        items = [_cell(item) for item in value[:_MOST_ITEMS]]
        if len(value) > _MOST_ITEMS:
            items.append("…")
        return f"[{', '.join(items)}]"
    if isinstance(value, bytes):
        return repr(value[:_WIDEST_CELL])
    return "" if (shown := plain(value)) is None else str(shown)
