"""mock_data."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from feedline.schema import FeatureLike


@contextmanager
def mock_data(
    num_examples: int | Mapping[str, int] = 1,
    as_dataset_fn: Callable[..., Any] | None = None,
    data_dir: str | os.PathLike[str] | None = None,
    schemas: Mapping[Any, Mapping[str, FeatureLike]] | None = None,
) -> Iterator[None]:
    """Within this context or decorated function, datasets have fake rows and nothing is fetched.

    It holds in all threads and in the processes that this one starts. The innermost mock wins.

    Args:
        num_examples: The number of rows, which are the same for every split. With a dict by split,
            or by pattern of `schemas`, each has its own number and its own rows.
        as_dataset_fn: Called as `(builder, split=, decoders=)`, it returns the rows to use in the
            place of random ones: dicts that fit `builder.info.features`, or a `Dataset`.
        data_dir: The metadata of datasets that have no builder. It overrides that of `load`.
        schemas: Schemas by file pattern. Readers give fake rows for the paths that match.
    """
    from feedline.core import standins
    from feedline.mocking._mock import Mock

    mock = Mock(num_examples, as_dataset_fn, data_dir, schemas or {})
    with standins.installed(mock, mock.pickled()):
        yield
