"""Writing a dataset as LibSVM text."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from feedline.core.extend import available_cpus, map_in_order
from feedline.parse.libsvm_writer import write_lines
from feedline.records._libsvm_lines import ZERO_BASED_COMMENT
from feedline.records._matrices import feature_names, stack_features
from feedline.schema import Block, DataError, Ragged, Schema, Sparse, SparseRows
from feedline.schema.errors import unknown_column


def write_libsvm(
    dataset: Any,
    path: str,
    *,
    label: str = "label",
    qid: str | None = None,
    zero_based: bool = False,
    dtype: DTypeLike | None = None,
) -> None:
    """Write a line for each row. All columns but `label` and `qid` are stacked into its features.

    Indices start at 1 by default. If they start at 0 and the first rows do not show it, a comment
    says so.
    """
    schema = dataset.schema
    if qid is None and "qid" in schema and label != "qid":
        qid = "qid"
    _check_column(schema, label, "label", "biuf", 1, "one number or a list of numbers")
    if qid is not None:
        _check_column(schema, qid, "qid", "iu", 0, "one integer")
    names = feature_names(schema, label, qid)

    def lines(block: Block) -> bytes:
        features = stack_features({name: block[name] for name in names}, dtype)
        qids = None if qid is None else np.asarray(block[qid])
        return _lines(_sorted_sparse(features), _as_lists(block[label]), qids, zero_based)

    with open(path, "wb") as file:
        for text in map_in_order(lines, dataset.blocks(), available_cpus()):
            if zero_based and not file.tell() and b" 0:" not in text:
                file.write(ZERO_BASED_COMMENT + b"\n")
            file.write(text)


vars(write_libsvm).update(writes_one_file=True)


def _check_column(
    schema: Schema, name: str, option: str, kinds: str, most_dimensions: int, wanted: str
) -> None:
    if name not in schema:
        raise unknown_column(name, schema, f"{option}=")
    feature = schema[name]
    is_sparse = isinstance(feature, Sparse)
    if is_sparse or feature.dtype.kind not in kinds or len(feature.shape) > most_dimensions:
        raise DataError(
            f"column {name!r} is {feature!r}, but a line's {option} is {wanted}. Convert it, or "
            f"choose another with {option}=."
        )


def _lines(
    features: SparseRows, labels: Ragged, qids: NDArray[Any] | None, zero_based: bool
) -> bytes:
    values, indices, indptr = features.data, features.indices, features.indptr
    # A row with no label and no feature would be a blank line, which readers pass over.
    is_blank = (labels.lengths == 0) & (np.diff(indptr) == 0)
    if is_blank.any():
        places = indptr[:-1][is_blank]
        values, indices = np.insert(values, places, 0), np.insert(indices, places, 0)
        indptr = indptr + np.append(0, np.cumsum(is_blank))
    indices = indices if zero_based else indices + 1
    return write_lines(
        _as_numbers(labels.values), labels.offsets, qids, indices, _as_numbers(values), indptr
    )


def _as_numbers(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind == "b":
        return array.astype(np.uint8)
    return array.astype(np.float32) if array.dtype == np.float16 else array


def _as_lists(labels: Any) -> Ragged:
    if isinstance(labels, Ragged):
        return labels
    each = labels.shape[1] if labels.ndim > 1 else 1
    return Ragged.unchecked(labels.reshape(-1), np.arange(len(labels) + 1) * each)


def _sorted_sparse(features: NDArray[Any] | SparseRows) -> SparseRows:
    """Return rows whose indices rise. Values with one index are added, as SciPy adds them."""
    if isinstance(features, np.ndarray):
        rows, indices = np.nonzero(features)
        values, size = features[rows, indices], features.shape[1]
    else:
        rows = np.arange(len(features)).repeat(np.diff(features.indptr))
        values, indices, size = features.data, features.indices, features.size
        if ((np.diff(indices) > 0) | (np.diff(rows) > 0)).all():
            return features
        order = np.lexsort((indices, rows))
        rows, indices = rows[order], indices[order]
        firsts = np.flatnonzero(np.diff(rows, prepend=-1) | np.diff(indices, prepend=-1))
        rows, indices = rows[firsts], indices[firsts]
        values = np.add.reduceat(values[order], firsts)
    indptr = rows.searchsorted(np.arange(len(features) + 1))
    return SparseRows.unchecked(values, indices, indptr, size)
