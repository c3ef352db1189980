"""mock_data."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from feedline.catalog.folders import local_path
from feedline.mocking._fake import checked_count
from feedline.mocking._mock import Mock
from feedline.mocking._own_files import as_cells
from feedline.mocking._registry import installed
from feedline.schema import FeatureLike, Schema


@contextmanager
def mock_data(
    num_examples: int | Mapping[str, int] = 1,
    as_dataset_fn: Callable[..., Any] | None = None,
    data_dir: str | os.PathLike[str] | None = None,
    schemas: Mapping[Any, Mapping[str, FeatureLike]] | None = None,
    files: Mapping[Any, Any] | None = None,
) -> Iterator[None]:
    """Within this context or decorated function, datasets have fake rows and nothing is fetched.

    It holds in all threads and in the processes that this one starts. The innermost mock wins.

    Args:
        num_examples: The number of rows, which are the same for every split. With a dict by split,
            or by pattern of `schemas`, each has its own number and its own rows, and the
            `info.splits` of `load` has those numbers.
        as_dataset_fn: Called as `(builder, split=, decoders=)`, it returns the rows that `load`
            gives in the place of random ones: dicts that fit `builder.info.features`, or a
            `Dataset`. For the rows of files, use `files`.
        data_dir: The metadata of datasets that have no builder. It overrides that of `load`.
        schemas: Schemas by file pattern. Readers give fake rows for the paths that match.
        files: Your own rows by path or pattern: a list of dicts, a dict of columns, a data frame
            or a `Dataset`. Their types are inferred, unless `schemas` matches the path too.

    Example:
        >>> from feedline.catalog import load
        >>> from feedline.mocking import mock_data
        >>> with mock_data(num_examples=5):
        ...     load("mnist", split="train").to_arrays()["label"].tolist()
        [1, 9, 2, 5, 3]
    """
    folder = local_path(data_dir) if data_dir else None
    own = {os.fspath(path): as_cells(rows, os.fspath(path)) for path, rows in (files or {}).items()}
    mock = Mock(_checked_counts(num_examples), as_dataset_fn, folder, _checked(schemas or {}), own)
    with installed(mock):
        yield


def _checked_counts(counts: int | Mapping[str, int]) -> int | dict[str, int]:
    if isinstance(counts, Mapping):
        return {os.fspath(key): checked_count(count) for key, count in counts.items()}
    return checked_count(counts)


def _checked(schemas: Mapping[Any, Mapping[str, FeatureLike]]) -> dict[str, Schema]:
    if not all(isinstance(schema, Mapping) for schema in schemas.values()):
        raise TypeError("schemas is a dict of schemas by pattern: {'*.csv': {'age': np.int64}}")
    return {os.fspath(pattern): Schema(schema) for pattern, schema in schemas.items()}
