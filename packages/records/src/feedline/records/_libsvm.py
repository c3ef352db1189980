"""LibSVM text files as a table of sparse rows."""

import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from feedline.core import Dataset, from_source
from feedline.core.extend import reader
from feedline.core.files import Paths, find_files
from feedline.parse import Rows
from feedline.parse.libsvm import read_lines
from feedline.records._files import RecordFiles
from feedline.records._format import Decoder, Place, Records
from feedline.records._libsvm_lines import LineScanner, Summary, line_number
from feedline.records._other_splits import other_splits
from feedline.records._shards import find_shards
from feedline.records._sources import column_names, open_source
from feedline.schema import Block, DataError, Ragged, Schema, Sparse, SparseRows, Tensor

_SUFFIXES = (".libsvm", ".svm", ".svmlight")


@reader
def read_libsvm(
    paths: Paths,
    *,
    zero_based: bool | Literal["auto"] = "auto",
    num_features: int | None = None,
    multilabel: bool | None = None,
    dtype: DTypeLike = np.float64,
    columns: Iterable[str] | None = None,
    index: str | os.PathLike[str] | None = None,
    compression: str | None = None,
    storage_options: Mapping[str, Any] | None = None,
    threads: int | None = None,
) -> Dataset:
    """Read LibSVM files as the sparse column `features`, `label`, and `qid` if the lines have one.

    The defaults of `zero_based` and `num_features` also count the other splits of local files,
    such as the `train.libsvm` beside a `test.libsvm`, so that all give the same columns.

    Args:
        paths: A path, pattern, folder, URL or open file, or a list of them.
        zero_based: Whether the first feature has the index 0. With "auto", it has if that index
            occurs in any of the files, or if scikit-learn's header comment says so.
        num_features: The width of `features`. By default it ends with the highest index of all
            the files. With this and `zero_based`, opening them needs no pass over the data.
        multilabel: Whether `label` is a list. By default it is if any line has several.
        dtype: float64 or float32, for `features`. Labels are float64.
        columns: The columns to read.
        index: A folder that keeps where the lines lie, for later runs and other ranks.
        compression: A codec's name or "none". By default each file's first bytes tell.
        storage_options: Passed to fsspec for URLs.
        threads: How many threads read at once. By default one for each CPU.

    Raises:
        DataError: A line is malformed, or its indices are out of order or out of range.

    Example:
        >>> from pathlib import Path
        >>> from feedline.records import read_libsvm
        >>> _ = Path("a.libsvm").write_text("1 1:0.5 4:2\\n-1 2:1\\n")
        >>> rows = read_libsvm("a.libsvm").to_arrays()
        >>> rows["features"].shape, rows["features"].indices.tolist(), rows["label"].tolist()
        ((2, 4), [0, 3, 1], [1.0, -1.0])
    """
    if zero_based not in (True, False, "auto"):
        raise ValueError(f"zero_based must be True, False or 'auto', got {zero_based!r}")
    if num_features is not None and not 0 < operator.index(num_features) < 2**59:
        raise ValueError(f"num_features must be between 1 and 2**59 - 1, got {num_features}")
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, got {np.dtype(dtype)}")
    inputs = find_shards(paths, _SUFFIXES, compression, storage_options)
    files = RecordFiles(inputs, LineScanner, threads, index)
    if zero_based == "auto" or num_features is None:
        summary = Summary.of_files(files)
        shared = Summary.joined([summary, _of_other_splits(files)])
    else:
        summary = shared = Summary.of_first_lines(files)
    base = 0 if (shared.is_zero_based if zero_based == "auto" else zero_based) else 1
    width = num_features or max(shared.highest_index + 1 - base, 1)
    is_multilabel = bool(summary.has_commas) if multilabel is None else multilabel
    decoder = _Lines(Sparse(width, dtype), base, is_multilabel, bool(summary.has_qid))
    return from_source(open_source("read_libsvm", files, decoder, column_names(columns)))


def _of_other_splits(files: RecordFiles) -> Summary:
    """A test file may lack the lowest and the highest index, which its training file has."""
    if not (paths := other_splits(files.inputs)):
        return Summary()
    try:
        inputs = find_files(paths, _SUFFIXES)
        return Summary.of_files(RecordFiles(inputs, LineScanner, files.threads, files.index))
    except (DataError, OSError) as error:
        raise DataError(
            f"{files.inputs[0].name} shares its indices with the other splits beside it, which "
            f"cannot be read: {error}. Pass zero_based= and num_features= to read it alone."
        ) from error


class _Lines(Decoder):
    def __init__(self, features: Sparse, base: int, is_multilabel: bool, has_qid: bool):
        self._features, self._is_multilabel, self._has_qid = features, is_multilabel, has_qid
        self.settings = self._base = base
        label = Tensor((None,) if is_multilabel else (), np.float64)
        qid = {"qid": Tensor((), np.int64)} if has_qid else {}
        self.schema = Schema({"features": features, "label": label, **qid})

    def read(self, records: Records, columns: Sequence[str]) -> Block:
        rows = Rows(records.buffers, records.starts, records.stops, records.which)
        width = self._features.size
        lines = read_lines(rows, self._base, width, self._features.dtype)
        if (lines.has_qid != self._has_qid).any():
            raise DataError("either all lines have a qid or none, but this one is unlike the rest")
        label: Any = Ragged.unchecked(lines.labels, lines.label_offsets)
        if not self._is_multilabel:
            if len(wrong := label.lengths[label.lengths != 1]):
                raise DataError(
                    f"it has {wrong[0] or 'no'} labels. If a line may have none or several, pass "
                    "multilabel=True."
                )
            label = lines.labels
        features = SparseRows.unchecked(lines.values, lines.indices, lines.indptr, width)
        return {"features": features, "label": label, "qid": lines.qids}

    def describe(self, place: Place) -> str:
        return f"{place.file.name}, line {line_number(place.file, place.offset)}"
