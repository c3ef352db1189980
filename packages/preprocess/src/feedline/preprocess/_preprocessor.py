"""Fitted transforms as one function on blocks, and that function as JSON."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from feedline.preprocess import _fitting
from feedline.preprocess._fitting import Output
from feedline.preprocess._inputs import (
    as_block,
    by_gap_rules,
    column_of,
    find_name,
    naming_column,
)
from feedline.preprocess._steps import ColumnTransform, Step, as_floats
from feedline.schema import Block, Column, DataError, Ragged, Schema, TextColumn
from feedline.schema.columns import row_count
from feedline.schema.errors import excerpt

JSON_VERSION = 1


class Preprocessor:
    """Replaces the columns that it was fitted on by one matrix for each output.

    Make one with `fit` or `from_json`. It never changes afterwards, so threads may share it.

    Args:
        outputs: For each output, the fitted steps that fill it, each with the column it reads.
        input_schema: The features of the columns that the steps read.

    Example:
        >>> from feedline.preprocess import Preprocessor, Standardize
        >>> pre = Preprocessor.fit({"age": [20, 40]}, {"x": Standardize("age")})
        >>> Preprocessor.from_json(pre.to_json())({"age": 40})["x"].tolist()
        [1.0]
    """

    thread_safe = True
    """Tells a pipeline that it may call this on its thread pool."""

    def __init__(self, outputs: Mapping[str, Output], input_schema: Schema):
        self._outputs, self._schema = dict(outputs), input_schema
        for name, steps in outputs.items():
            if not isinstance(name, str):
                raise DataError(f"output names are strings, not {excerpt(name)}")
            if len({step.sizes is None for _, step in steps}) != 1:
                raise DataError(f"output {name!r} must hold either scaled numbers or ids")
            for column, step in steps:
                if column not in input_schema:
                    raise DataError(f"output {name!r} reads {column!r}, which is no input")
                if step.keeps_shape and len(steps) > 1:
                    raise DataError(f"{column!r} holds lists, so it needs an output of its own")
        self._widths = {n: sum(step.width for _, step in steps) for n, steps in outputs.items()}
        self._lowest_rank = min(input_schema.items(), key=lambda item: len(item[1].shape))
        self._with_gap_rules = {
            name: feature for name, feature in input_schema.items() if feature.gaps
        }
        self._short_floats = {
            name: feature.dtype
            for name, feature in input_schema.items()
            if feature.dtype.kind == "f" and feature.dtype.itemsize < 8
        }

    @classmethod
    def fit(
        cls, dataset: Any, transforms: Mapping[str, ColumnTransform | Sequence[ColumnTransform]]
    ) -> Self:
        """Learn what the transforms need, in one pass over the training data.

        Args:
            dataset: A dataset, a dict of columns, a data frame, an Arrow table, a structured
                array, or an iterable of those.
            transforms: The transform of each output, by its name. The results of a list of
                transforms stand side by side.

        Raises:
            DataError: There are no rows, or a column does not suit its transform.
        """
        if not isinstance(transforms, Mapping) or not transforms:
            raise TypeError("transforms is a dict such as {'x': Standardize(['age', 'price'])}")
        listed = {n: list(t) if isinstance(t, list | tuple) else [t] for n, t in transforms.items()}
        for name, own in listed.items():
            if not (
                isinstance(name, str) and own and all(isinstance(t, ColumnTransform) for t in own)
            ):
                raise TypeError(f"output {name!r} needs a transform or a list of them, got {own}")
            if len({transform.dtype for transform in own}) > 1:  # type: ignore[union-attr]
                raise DataError(f"output {name!r} must hold either scaled numbers or ids")
        return cls(*_fitting.fit(dataset, listed))  # type: ignore[arg-type]

    def __call__(self, block: Any, *label: Any) -> Any:
        """Transform a block of rows, or a single row.

        Args:
            block: A dict of columns, a data frame, or a dict that holds one row's values.
            *label: A label, which is handed back as `map_batches` expects after `with_label`.

        Returns:
            A dict of the outputs and then the block's other columns, or that and the label.

        Raises:
            DataError: A column is unlike the one that was fitted.
        """
        if (block := as_block(block)) is None or len(label) > 1:
            raise TypeError(
                "a preprocessor takes a dict of columns or a DataFrame; for a dataset, use "
                "ds.map_batches(preprocessor)"
            )
        own_names = {name: find_name(name, block) for name in self._schema}
        given = {name: block[own] for name, own in own_names.items()}
        if self._is_row(given):
            columns = self._apply({name: [value] for name, value in given.items()})
            outputs = {name: column[0] for name, column in columns.items()}
        else:
            outputs = self._apply(given)
        used = set(own_names.values())
        for name in block.keys():  # noqa: SIM118  Not every table iterates over its names.
            if name not in used and name not in outputs:
                outputs[name] = block[name]
        return (outputs, *label) if label else outputs

    def _is_row(self, given: dict[str, Any]) -> bool:
        name, feature = self._lowest_rank
        value = given[name]
        if isinstance(value, list | tuple):
            value = column_of(value)
        return len(np.shape(value)) == len(feature.shape)

    def _apply(self, given: dict[str, Any]) -> dict[str, Any]:
        columns = {}
        for name, values in given.items():
            with naming_column(name):
                columns[name] = self._as_in_training(name, values)
        rows = row_count(columns)
        return {name: self._output(name, columns, rows) for name in self._outputs}

    def _as_in_training(self, name: str, values: Any) -> Column:
        column = values if type(values) is np.ndarray and values.ndim else column_of(values)
        if name in self._with_gap_rules:
            column = by_gap_rules(column, self._with_gap_rules[name])
        dtype = self._short_floats.get(name)
        if dtype is None or not isinstance(column, np.ndarray) or column.dtype == dtype:
            return column
        # Training saw 0.1 rounded to this dtype, and so must a request.
        with np.errstate(over="ignore"):
            return as_floats(column.reshape(-1), 1).astype(dtype).reshape(column.shape)

    def _output(self, name: str, columns: Block, rows: int) -> Column:
        steps = self._outputs[name]
        column, step = steps[0]
        try:
            if step.keeps_shape:
                return _item_by_item(step, columns[column])
            out = np.empty((rows, self._widths[name]), np.int64 if step.sizes else np.float32)
            start = 0
            for column, step in steps:
                step.write(columns[column], out[:, start : start + step.width])
                start += step.width
        except DataError as error:
            raise DataError(f"column {column!r}: {error}") from None
        return out

    @property
    def input_schema(self) -> Schema:
        """The columns that it reads, in the dataset's order, for decoding requests.

        Integers are float64 wherever that changes no result, so that a request may leave them out.
        The features carry the source's `na_values` and `defaults`, which `decode` applies.
        """
        return Schema(self._schema)

    @property
    def sizes(self) -> dict[str, list[int]]:
        """For each output of ids, how many rows an embedding of each of its columns needs."""
        return {
            name: [size for _, step in steps for size in step.sizes or ()]
            for name, steps in self._outputs.items()
            if steps[0][1].sizes
        }

    @property
    def widths(self) -> dict[str, int]:
        """The number of columns of each output."""
        return dict(self._widths)

    def to_json(self) -> str:
        """Return versioned JSON that `from_json` reads, in this and every later release."""
        import json

        # Lists, since tools that rewrite JSON may reorder an object's keys.
        outputs = [
            [name, [{"column": c, "type": step.kind, **step.arguments()} for c, step in steps]]
            for name, steps in self._outputs.items()
        ]
        saved = {"version": JSON_VERSION, "inputs": self._schema.arguments(), "outputs": outputs}
        return json.dumps(saved, allow_nan=False)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Load what `to_json` saved, in this or any earlier release.

        Args:
            text: The JSON.

        Raises:
            DataError: It is not a preprocessor's JSON, or is from a later release.
        """
        import json

        try:
            saved = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
            if (version := saved["version"]) == JSON_VERSION:
                outputs = {name: list(map(_loaded, steps)) for name, steps in saved["outputs"]}
                if not outputs:
                    raise ValueError("it has no outputs")
                loaded = cls(outputs, Schema.from_arguments(saved["inputs"]))
                loaded.fingerprint()  # Raises for values that could not be saved again.
                return loaded
        except (KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
            cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
            raise DataError(f"this is not a preprocessor's JSON: {cause}") from error
        raise DataError(f"the preprocessor has format version {excerpt(version)}; upgrade feedline")

    def fingerprint(self) -> str:
        """Return a digest of all that was learnt, which a pipeline keeps in its states."""
        return self._digest

    @cached_property
    def _digest(self) -> str:
        from hashlib import blake2b

        return blake2b(self.to_json().encode(), digest_size=16, usedforsecurity=False).hexdigest()

    def __reduce__(self) -> tuple[Any, tuple[str]]:
        return type(self).from_json, (self.to_json(),)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Preprocessor) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)

    def __repr__(self) -> str:
        reads = {n: list(dict(steps)) for n, steps in self._outputs.items()}
        return f"Preprocessor({excerpt(reads, 400)})"


def _loaded(saved: dict[str, Any]) -> tuple[str, Step]:
    arguments = dict(saved)
    column, kind = arguments.pop("column"), Step.kinds[arguments.pop("type")]
    return column, kind(**arguments)


def _item_by_item(step: Step, column: Column) -> Ragged | NDArray[np.int64]:
    if isinstance(column, Ragged):
        return Ragged(_item_by_item(step, column.values), column.offsets.copy(), column.shapes)
    if not isinstance(column, np.ndarray | TextColumn):
        raise DataError(f"it must hold lists, not {type(column).__name__}")
    items = column.reshape(-1) if isinstance(column, np.ndarray) else column
    out = np.empty((len(items), 1), np.int64)
    step.write(items, out)
    return out.reshape(column.shape)
