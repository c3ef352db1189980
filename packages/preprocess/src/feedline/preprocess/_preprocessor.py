"""Fitted transforms as one function on blocks."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

from feedline.preprocess import _fitting, _saving
from feedline.preprocess._arguments import Transforms, checked_lookups, checked_transforms
from feedline.preprocess._fitted import Fitted
from feedline.preprocess._inputs import as_block
from feedline.preprocess._lookup import Lookup
from feedline.schema import Schema
from feedline.schema.errors import excerpt


class Preprocessor:
    """Replaces the columns that it was fitted on by one matrix for each output.

    Make one with `fit` or `from_json`. It never changes afterwards, so threads may share it.

    Args:
        fitted: What `fit` has learnt.

    Example:
        >>> from feedline.preprocess import Preprocessor, Standardize
        >>> pre = Preprocessor.fit({"age": [20, 40]}, {"x": Standardize("age")})
        >>> Preprocessor.from_json(pre.to_json())({"age": 40})["x"].tolist()
        [1.0]
    """

    thread_safe = True
    """Tells a pipeline that it may call this on its thread pool."""
    is_built_in = True
    """Tells it that text may stay a `TextColumn`, and that results need no check and no copy."""

    def __init__(self, fitted: Fitted):
        self._fitted = fitted

    @classmethod
    def fit(
        cls,
        dataset: Any,
        transforms: Transforms,
        *,
        lookups: Lookup | Sequence[Lookup] = (),
        targets: Transforms | None = None,
    ) -> Self:
        """Learn what the transforms need, in one pass over the training data.

        Args:
            dataset: A dataset, a dict of columns, a data frame, an Arrow table, a structured
                array, or an iterable of those.
            transforms: The transform of each output, by its name. The results of a list of
                transforms stand side by side.
            lookups: Joins to make first, in this order. The transforms may read their columns,
                and those that they do read are saved with the preprocessor.
            targets: Transforms by name, as above, for what the model is to predict. Requests need
                not have their columns, and `inverse` turns predictions back.

        Raises:
            DataError: There are no rows, or a column does not suit its transform.
        """
        outputs, answers = checked_transforms(transforms, targets)
        return cls(_fitting.fit(dataset, outputs, answers, checked_lookups(lookups)))

    def __call__(self, block: Any, *label: Any) -> Any:
        """Transform a block of rows, or a single row.

        Args:
            block: A dict of columns, a data frame, or a dict that holds one row's values.
            *label: A label, which is handed back as `map_batches` expects after `with_label`.

        Returns:
            A dict of the outputs, the targets whose columns the block has, and then the block's
            other columns; or that and the label.

        Raises:
            DataError: A column is unlike the one that was fitted.
        """
        if (block := as_block(block)) is None or len(label) > 1:
            raise TypeError(
                "a preprocessor takes a dict of columns or a DataFrame; for a dataset, use "
                "ds.map_batches(preprocessor)"
            )
        outputs = self._fitted.transform(block, needs_targets=bool(label))
        return (outputs, *label) if label else outputs

    def inverse(self, name: str, values: Any, rows: Any = None) -> Any:
        """Turn scaled numbers back into their units as float64, or ids into the values they name.

        Args:
            name: The name of a target, or of an output of scaled numbers or a vocabulary's ids.
            values: Predictions. If the target is one value they may have any shape; otherwise
                their last axes are those of its rows.
            rows: Where the scaling is by group, a block with the groups' columns and a row for
                each of `values`, such as the batch or the request.

        Returns:
            An array of the shape of `values`. The id of unknown values gives `None`.

        Example:
            >>> from feedline.preprocess import Preprocessor, Standardize, Vocabulary
            >>> rows = {"kg": [4, 30], "pet": ["cat", "dog"]}
            >>> targets = {"y": Vocabulary("pet")}
            >>> pre = Preprocessor.fit(rows, {"x": Standardize("kg")}, targets=targets)
            >>> pre.inverse("y", [1, 0]).tolist()
            ['dog', 'cat']
        """
        return self._fitted.inverse(name, values, None if rows is None else as_block(rows))

    def vocabulary(self, column: str) -> list[Any]:
        """Return a column's known values, each at the index that is its id.

        Id 0 is `None` where it stands for unknown values, which is everywhere but in classes.

        Args:
            column: A column that a `Vocabulary` or a `OneHot` reads, or the name of an output or
                a target that has one vocabulary.
        """
        return self._fitted.vocabulary(column)

    @property
    def input_schema(self) -> Schema:
        """The columns that a request needs, in the dataset's order, for decoding it.

        Integers are float64 wherever that changes no result, so that a request may leave them out.
        The features carry the source's `na_values` and `defaults`, which `decode` applies.
        """
        return Schema(self._fitted.inputs)

    @property
    def sizes(self) -> dict[str, list[int]]:
        """For each output or target of ids, how many ids each of its columns has."""
        return {name: sizes for name, own in self._fitted.by_name.items() if (sizes := own.sizes)}

    @property
    def widths(self) -> dict[str, int]:
        """The number of columns of each output and target."""
        return {name: output.width for name, output in self._fitted.by_name.items()}

    def to_json(self) -> str:
        """Return versioned JSON that `from_json` reads, in this and every later release."""
        return _saving.to_json(self._fitted)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Load what `to_json` saved, in this or any earlier release.

        Args:
            text: The JSON.

        Raises:
            DataError: It is not a preprocessor's JSON, or is from a later release.
        """
        return cls(_saving.from_json(text))

    def fingerprint(self) -> str:
        """Return a digest of all that was learnt, which a pipeline keeps in its states."""
        return self._digest

    @cached_property
    def _digest(self) -> str:
        return _saving.digest_of(self.to_json())

    def __reduce__(self) -> tuple[Any, tuple[str]]:
        return type(self).from_json, (self.to_json(),)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Preprocessor) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)

    def __repr__(self) -> str:
        reads = {name: output.columns for name, output in self._fitted.by_name.items()}
        return f"Preprocessor({excerpt(reads, 400)})"
