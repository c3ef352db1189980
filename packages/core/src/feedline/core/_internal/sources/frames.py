"""The columns of pandas, Polars and Arrow tables, none of which is imported here.

A column is what it would be in a Parquet file. feedline-arrow converts Arrow's memory in place.
Without that package, and for columns of Python objects, the values go through `coerce`.
"""

import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from feedline.core._internal.engine._recycling import recycling
from feedline.core._internal.plugins.installed import installed_plugins
from feedline.core._internal.sources.objects import column_of_objects
from feedline.schema import Column, DataError, Ragged, Tensor, TextColumn
from feedline.schema.coercion import coerce
from feedline.schema.columns import as_column, flatten_views, materialize

_MANY_NULLS = 5000


def named_columns(data: Any) -> list[tuple[str, Any]]:
    if hasattr(data, "column_names") and not hasattr(data, "columns"):
        raise TypeError(
            f"from_arrays cannot take a {type(data).__name__} of {type(data).__module__}. For the "
            "rows of a Hugging Face dataset, use GeneratorDataset(dataset)."
        )
    if hasattr(data, "column_names"):  # Arrow
        return list(zip(data.column_names, data.columns, strict=True))
    if hasattr(data, "get_columns"):  # Polars
        return [(series.name, series) for series in data.get_columns()]
    if isinstance(data, Mapping) or hasattr(data, "items"):
        return [(str(name), values) for name, values in data.items()]
    raise TypeError(
        f"from_arrays takes a dict of columns, a DataFrame or an Arrow table, not "
        f"{type(data).__name__}. Name each array, as in {{'x': x, 'y': y}}."
    )


def column_from(values: Any) -> Column:
    """Return the column of a series or an array, over the same memory where that can be had."""
    kind = type(values)  # A Polars series is slow to say what it lacks.
    if hasattr(kind, "isna"):
        return _from_pandas(values)
    if hasattr(kind, "is_null") and hasattr(kind, "to_arrow"):
        return _from_polars(values)
    if not hasattr(kind, "is_null"):
        return as_column(values)
    if convert := _arrow_converter():
        return _dense(convert(values))
    return _without_arrow(values, values.null_count, values.to_pylist)


@cache
def _arrow_converter() -> Callable[[Any], Column] | None:
    plugins = installed_plugins("feedline.frames")
    return next((each.load() for each in plugins if each.package == "feedline-arrow"), None)


def _from_polars(series: Any) -> Column:
    kind, nulls = series.dtype, series.null_count()
    name, levels = str(kind), getattr(sys.modules.get("polars"), "CompatLevel", None)
    if kind.is_object() or "Int128" in name:  # Arrow has no such types.
        return _dense(column_of_objects(series.to_list()))
    if kind.is_float() or (not nulls and (kind.is_integer() or name.startswith("Datetime"))):
        # Filling takes longer to start than NumPy's conversion, but far less for each null.
        return as_column((series.fill_null(np.nan) if nulls > _MANY_NULLS else series).to_numpy())
    if not (convert := _arrow_converter()):
        return _without_arrow(series, nulls, series.to_list)
    if levels and name == "String":
        views = series.to_arrow(compat_level=levels.newest())
        flat = recycling(lambda: flatten_views(views.buffers(), views.offset, len(views)))
        return TextColumn(*flat)
    return _dense(convert(series.to_arrow()))


def _without_arrow(series: Any, nulls: int, to_list: Callable[[], list[Any]]) -> Column:
    """NumPy's own conversion is kept where it loses nothing: for flat numbers and times."""
    with suppress(ValueError):
        array = np.asarray(series)
        is_rounded = nulls and array.dtype == np.float64
        if array.ndim == 1 and array.dtype.kind in "biufmM" and not is_rounded:
            return as_column(array)
    return _dense(column_of_objects(to_list()))


def _from_pandas(series: Any) -> Column:
    if np.ndim(series) != 1:
        return as_column(series)
    if getattr(series.dtype, "storage", None) == "pyarrow":
        return column_from(getattr(series, "array", series).__arrow_array__())
    if getattr(series.dtype, "tz", None):
        series = getattr(series, "dt", series).tz_convert(None)
    if isinstance(series.dtype, np.dtype) and series.dtype.kind != "O":
        return as_column(np.asarray(series))
    missing = np.asarray(series.isna())
    if series.dtype.kind == "O" and not missing.all():
        objects = np.asarray(series)
        if isinstance(objects[missing.argmin()], str):
            with suppress(DataError):  # What else the column holds is told below.
                return TextColumn.from_array(np.where(missing, "", objects))
    present = series[~missing] if missing.any() else series
    if hasattr(series.dtype, "categories"):
        present = present.astype(series.dtype.categories.dtype)
    if (values := np.asarray(present)).dtype.kind == "O":
        objects = np.full(len(missing), None)
        objects[~missing] = values
        return _dense(column_of_objects(objects.tolist()))
    if not missing.any():
        return as_column(values)
    cells = np.zeros(len(missing), values.dtype)
    cells[~missing] = values
    dtype = np.float64 if values.dtype.kind in "biu" else values.dtype
    return coerce(cells, Tensor((), dtype), missing, rounding=False)


def _dense(column: Column) -> Column:
    """Lists that are all equally long make an array, as they do outside a frame."""
    if isinstance(column, dict):
        return {name: _dense(part) for name, part in column.items()}
    if not isinstance(column, Ragged) or column.shapes is not None or not len(column):
        return column
    lengths, items = column.lengths, _dense(column.values)
    if lengths.min() == lengths.max() > 0 and isinstance(rows := materialize(items), np.ndarray):
        return rows.reshape(len(column), lengths[0], *rows.shape[1:])
    return Ragged(items, column.offsets)
