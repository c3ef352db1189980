"""The contract of a `Transform`, as checks that call it directly."""

import inspect
import pickle
import random
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from typing import Any

import cloudpickle
import numpy as np

from feedline.core.extend import Transform
from feedline.mocking._block_checks import arrays_in, copied, require_same
from feedline.mocking._checks import CheckFailure, Checks
from feedline.schema import Block, Column
from feedline.schema.columns import Indices, as_column, gather, row_count
from feedline.schema.errors import excerpt, listing

_THREADS = 4


class StageChecks:
    """Holds every result of a stage to its first, which was for all rows in one block."""

    reference: Block

    def __init__(
        self, stage: Transform, make_stage: Callable[[], Transform], rows: Block, tolerance: float
    ):
        self.stage, self.make_stage, self.rows, self.tolerance = stage, make_stage, rows, tolerance
        self.count, self.takes_keys = row_count(rows), _takes_keys(stage)
        self._all = np.arange(self.count)
        self._random = np.random.default_rng(0)
        self._keys = self._random.integers(0, 2**64, self.count, np.uint64)
        self._fields = _pickled_fields(stage)
        sizes = sorted({1, 2, 7, (self.count + 1) // 2})
        self._cuts = [
            self._all[start : start + size]
            for size in sizes
            for start in range(0, self.count, size)
        ]

    def apply_to_all(self) -> None:
        result = self._call(self._all)
        _require_row_count(result, self.count)
        self.reference = copied(result)

    def checks(self) -> Checks:
        orders = [
            self._all[::-1],
            self._random.permutation(self.count),
            self._random.integers(0, self.count, self.count),
        ]
        return {
            "called again": partial(self._require_reference, [self._all]),
            "global random state": self._leaves_global_randomness,
            "row counts": self._keeps_row_counts,
            "names, kinds and dtypes": self._keeps_types,
            "in smaller blocks": partial(self._require_reference, self._cuts),
            "in another order": partial(self._require_reference, orders),
            "made again": self._a_new_stage_agrees,
            "keeping its results": self._results_are_fresh,
            "on several threads at once": self._on_threads,
            "its fields afterwards": self._keeps_its_fields,
        }

    def _call(self, indices: Indices, stage: Transform | None = None) -> Block:
        """Apply the stage to a copy of these rows, as a pipeline would."""
        stage = self.stage if stage is None else stage
        names = self.rows if stage.input_columns is None else stage.input_columns
        block = gather({name: self.rows[name] for name in names}, indices)
        keys = [self._keys[indices]] if self.takes_keys else []
        result: object = stage.apply(block, *keys)
        if not isinstance(result, Mapping) or not result:
            raise CheckFailure(f"it gave {excerpt(result)} in place of a dict of columns")
        return {name: as_column(column) for name, column in result.items()}

    def _require_reference(self, blocks: Iterable[Indices], stage: Transform | None = None) -> None:
        for indices in blocks:
            result = self._call(indices, stage)
            # A wrong number of rows and wrong types have checks of their own.
            if row_count(result) == len(indices) and _types(result) == _types(self.reference):
                require_same(result, gather(self.reference, indices), self.tolerance, indices)

    def _leaves_global_randomness(self) -> None:
        # After a draw, a stage that seeds a generator cannot leave it as it was.
        random.random()
        np.random.random()  # noqa: NPY002
        before = _global_random_states()
        self._call(self._all)
        for module, state in _global_random_states().items():
            if state != before[module]:
                raise CheckFailure(
                    f"it uses that of {module}. Give the stage a seed, and draw from its keys."
                )

    def _keeps_row_counts(self) -> None:
        for indices in [*self._cuts, self._all.repeat(2)]:
            _require_row_count(self._call(indices), len(indices))

    def _keeps_types(self) -> None:
        wanted = _types(self.reference)
        for indices in self._cuts:
            found = _types(self._call(indices))
            block = f"for rows {indices[0]} to {indices[-1]}"
            if found.keys() != wanted.keys():
                raise CheckFailure(
                    f"it gave the columns {listing(found)} {block}, but {listing(wanted)} for all"
                )
            for name in wanted:
                if found[name] != wanted[name]:
                    raise CheckFailure(
                        f"column {name!r} is {found[name]} {block}, but {wanted[name]} for all"
                    )

    def _a_new_stage_agrees(self) -> None:
        # A stage that learns from its first block is shown another one first.
        self._require_reference([self._all[self.count // 2 :], self._all], self.make_stage())

    def _results_are_fresh(self) -> None:
        first, second = self._call(self._all), self._call(self._all)
        for name in first:
            pairs = product(arrays_in(first[name]), arrays_in(second[name]))
            if any(np.shares_memory(one, other) for one, other in pairs):
                raise CheckFailure(f"two calls gave the same memory for {name!r}. Return a copy.")

    def _on_threads(self) -> None:
        orders = [[self._random.permutation(self.count)] for _ in range(8 * _THREADS)]
        with ThreadPoolExecutor(_THREADS) as pool:
            list(pool.map(self._require_reference, orders))

    def _keeps_its_fields(self) -> None:
        before, now = self._fields, _pickled_fields(self.stage)
        if changed := [name for name in before | now if before.get(name) != now.get(name)]:
            raise CheckFailure(
                f"apply changed {listing(changed)}. Fields identify the stage in states and caches."
            )


def _takes_keys(stage: Transform) -> bool:
    """Whether a pipeline passes keys. A field may be called `seed` for reasons of its own."""
    return stage.seed is not None and len(inspect.signature(stage.apply).parameters) > 1


def _require_row_count(result: Block, count: int) -> None:
    if row_count(result) != count:
        raise CheckFailure(f"it gave {row_count(result)} rows for a block of {count}")


def _types(block: Block) -> dict[str, str]:
    return {name: _type_of(column) for name, column in block.items()}


def _type_of(column: Column) -> str:
    if isinstance(column, dict):
        return str(_types(column))
    if isinstance(column, list):
        return "a list"
    kind = "an array" if isinstance(column, np.ndarray) else f"a {type(column).__name__}"
    shape = f" with rows of shape {column.shape[1:]}" if column.shape[1:] else ""
    return f"{kind} of {column.dtype}{shape}"


def _global_random_states() -> dict[str, bytes]:
    numpy_state = np.random.get_state(legacy=False)  # noqa: NPY002
    return {"random": pickle.dumps(random.getstate()), "numpy.random": pickle.dumps(numpy_state)}


def _pickled_fields(stage: Transform) -> dict[str, object]:
    return {name: _pickled(value) for name, value in vars(stage).items()}


def _pickled(value: Any) -> object:
    """Return something that changes with `value`; its id, if it cannot be pickled."""
    try:
        cloudpickle.dumps(value)  # The first time may leave notes in a class that is pickled too.
        return cloudpickle.dumps(value)
    except Exception:
        return id(value)
