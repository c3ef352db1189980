"""RecordIO-protobuf: one SageMaker Record for each row, in memory or piece by piece in a file."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO, Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from feedline.encoders._arrays import exact_array
from feedline.encoders._bodies import Body, as_bytes
from feedline.encoders.errors import ClientError
from feedline.encoders.record_pieces import Features, Piece, describe, read_pieces
from feedline.parse.record_reader import RecordError, find_records, read_records
from feedline.parse.record_writer import write_records
from feedline.schema import DataError, SparseRow, SparseRows
from feedline.schema.columns import collate

File: TypeAlias = str | os.PathLike[str] | IO[bytes]

_PIECE_BYTES = 1 << 22
_STORED_AS = {"e": "f4", "f": "f4", "d": "f8"} | dict.fromkeys("?bBhHiIlLqQ", "i4")


def array_to_recordio_protobuf(array_like: Any, labels: Any = None) -> bytes:
    """Write a record for each row of a matrix.

    Args:
        array_like: A dense or sparse matrix, or a data frame of numbers. A vector is one row.
        labels: One number for each row.

    Raises:
        DataError: A record cannot hold a value unchanged, or the labels do not match the rows.

    Example:
        >>> from feedline.encoders import array_to_recordio_protobuf, recordio_protobuf_to_array
        >>> body = array_to_recordio_protobuf([[0.5, 1.5]], labels=[1])
        >>> [part.tolist() for part in recordio_protobuf_to_array(body)]
        [[[0.5, 1.5]], [1]]
    """
    return _write(*_prepare(array_like, labels))


def recordio_protobuf_to_array(body: Body) -> tuple[Any, NDArray[Any] | None]:
    """Read a body of records.

    Args:
        body: The bytes of whole records, all of one type and shape.

    Returns:
        The features, as a `scipy.sparse.csr_array` if they are sparse, and the labels or None.

    Raises:
        ClientError: A record is damaged, cut off or unlike the others.
    """
    features, labels = read_piece(body)
    return features.to_scipy() if isinstance(features, SparseRows) else features, labels


def recordio_features(body: Body) -> Any:
    return recordio_protobuf_to_array(body)[0]


def read_piece(body: Body) -> Piece:
    data = as_bytes(body)
    try:
        return read_records(data, find_records(data)[0])
    except RecordError as error:
        raise ClientError(f"RecordIO {error}") from None


class RecordIOWriter:
    """Writes records to a file, one matrix after another.

    Args:
        file: A path, or a binary file, which is left open.

    Example:
        >>> from feedline.encoders import RecordIOWriter, read_recordio
        >>> with RecordIOWriter("train.rec") as writer:
        ...     writer.write([[1.0, 2.0], [3.0, 4.0]], labels=[0, 1])
        >>> [labels.tolist() for features, labels in read_recordio("train.rec")]
        [[0, 1]]
    """

    def __init__(self, file: File):
        self._closing = ExitStack()
        self._file = _opened(file, "wb", self._closing)
        self._layout: str | None = None

    def write(self, array_like: Any, labels: Any = None) -> None:
        """Append a record for each row.

        Args:
            array_like: A dense or sparse matrix, of the same type and width as the earlier ones.
            labels: One number for each row, if the earlier rows had labels.

        Raises:
            DataError: The rows are unlike the earlier ones, or a record cannot hold a value.
        """
        features, labels = _prepare(array_like, labels)
        if not len(features):
            return
        layout = describe((features, labels))
        if self._layout not in (None, layout):
            raise DataError(f"these rows have {layout}, but earlier ones have {self._layout}")
        self._layout = layout
        step = max(_PIECE_BYTES * len(features) // max(_stored_bytes(features), 1), 1)
        for start in range(0, len(features), step):
            rows = slice(start, start + step)
            rest = memoryview(_write(features[rows], None if labels is None else labels[rows]))
            while rest:  # An unbuffered file may take only a part.
                taken = self._file.write(rest)
                rest = rest[len(rest) if taken is None else taken :]

    def close(self) -> None:
        """Close the file if this writer opened it."""
        self._closing.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def read_recordio(file: File, piece_bytes: int = _PIECE_BYTES) -> Iterator[Piece]:
    """Read a file of records piece by piece, in bounded memory.

    Args:
        file: A path or a binary file.
        piece_bytes: About how much of the file each piece holds.

    Returns:
        The features and the labels, or None, of each piece. Sparse features are `SparseRows`, so
        SciPy is not needed.

    Raises:
        ClientError: A record is damaged, cut off or unlike the others.
    """
    if piece_bytes < 1:
        raise ValueError(f"piece_bytes must be positive, got {piece_bytes}")
    name = os.fspath(file) if isinstance(file, str | os.PathLike) else "RecordIO"
    with ExitStack() as closing:
        yield from read_pieces(_opened(file, "rb", closing).read, name, piece_bytes)


def _opened(file: File, mode: str, closing: ExitStack) -> IO[bytes]:
    if isinstance(file, str | os.PathLike):
        return closing.enter_context(open(file, mode))
    return file


def _stored_bytes(features: Features) -> int:
    values = features.data if isinstance(features, SparseRows) else features
    return values.nbytes + 32 * len(features)


def _prepare(array_like: Any, labels: Any) -> Piece:
    features = _as_matrix(array_like)
    if labels is None:
        return features, None
    labels = _storable(labels.toarray() if hasattr(labels, "toarray") else labels)
    if labels.shape != (len(features),):
        raise DataError(
            f"labels must be a vector with a value for each of the {len(features)} rows, "
            f"but have shape {labels.shape}"
        )
    return features, labels


def _as_matrix(rows: Any) -> Features:
    if isinstance(rows, SparseRow):
        rows = [rows]
    if isinstance(rows, list | tuple) and rows and isinstance(rows[0], SparseRow):
        rows = collate(list(rows))
    is_sparse = hasattr(rows, "tocsr") or isinstance(rows, SparseRows)
    rows = rows if is_sparse else _storable(rows)
    if len(rows.shape) not in (1, 2):
        raise DataError(f"records are made of a vector or a matrix, not of shape {rows.shape}")
    if not is_sparse:
        return np.atleast_2d(rows)
    rows = rows if isinstance(rows, SparseRows) else SparseRows.from_scipy(rows)
    data = _storable(rows.data)
    return rows if data is rows.data else SparseRows(data, rows.indices, rows.indptr, rows.size)


def _storable(values: Any) -> NDArray[Any]:
    """Return the values in one of the three types that a Record has."""
    array = exact_array(values, merge_numbers=True)
    if array.dtype.kind == "O":
        raise DataError(
            "a record cannot hold these values unchanged, since they are not all numbers of one "
            "type. Is there a null, or an integer past 2**53 beside floats?"
        )
    if array.dtype.char not in _STORED_AS:
        raise DataError(
            f"a record cannot hold {array.dtype} values, only floats of up to 64 bits, booleans "
            "and integers within int32"
        )
    stored = np.dtype(_STORED_AS[array.dtype.char])
    if array.dtype.kind in "iu" and array.size and not np.can_cast(array.dtype, stored):
        for extreme in (int(array.min()), int(array.max())):
            if not -(2**31) <= extreme < 2**31:
                raise DataError(f"{extreme} is outside int32, a record's only integer type")
    return array.astype(stored, copy=False)


def _write(features: Features, labels: NDArray[Any] | None) -> bytes:
    labels = None if labels is None else _packed(labels)
    rows, width = features.shape
    if isinstance(features, SparseRows):
        keys = _packed(features.indices)
        return write_records(_packed(features.data), rows, width, keys, features.indptr, labels)
    return write_records(_packed(features), rows, width, labels=labels)


def _packed(array: NDArray[Any]) -> NDArray[Any]:
    return array if array.flags.c_contiguous and array.flags.aligned else array.copy()
