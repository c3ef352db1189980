"""The settings of one `mock_data` block."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import cloudpickle

from feedline.core import UserCodeError
from feedline.core.extend import pickle_by_value
from feedline.schema import Schema


@dataclass(frozen=True)
class Mock:
    """The arguments of `mock_data`, once they are checked."""

    num_examples: int | dict[str, int]
    as_dataset_fn: Callable[..., Any] | None
    data_dir: Path | None
    schemas: Mapping[str, Schema]
    files: Mapping[str, dict[str, list[Any]]]

    def pickled(self) -> bytes:
        """Pickle it for other processes. If `as_dataset_fn` cannot go, only `load` fails there."""
        function = self.as_dataset_fn
        if function is not None:
            try:
                function = partial(_call_pickled, pickle_by_value(function))
            except Exception as error:
                function = partial(_raise_unavailable, str(error))
        return bytes(cloudpickle.dumps(replace(self, as_dataset_fn=function)))


def _call_pickled(function: bytes, *arguments: Any, **options: Any) -> Any:
    return cloudpickle.loads(function)(*arguments, **options)


def _raise_unavailable(reason: str, *arguments: Any, **options: Any) -> NoReturn:
    raise UserCodeError(f"as_dataset_fn cannot be sent to another process: {reason}")
