"""Categories as consecutive ids."""

import operator
from collections.abc import Iterable, Sequence

import numpy as np

from feedline.preprocess._categories import Categories, CategoryCounter
from feedline.preprocess._keys import spelled
from feedline.preprocess._steps import Step
from feedline.preprocess._transform import ColumnTransform, Learner, Use
from feedline.preprocess._vocabulary_step import VocabularyStep, checked_separator, tags_of
from feedline.schema import ClassLabel, Column, DataError, Feature, Ragged, TextColumn


class Vocabulary(ColumnTransform):
    """Ids from 1 for each column's values, in sorted order. Unknown and missing values give 0.

    As a target, it numbers the classes from 0, and an unknown or missing class raises.

    Args:
        columns: The names of columns of text, bytes or numbers, or of lists of those.
        min_count: Values that are seen fewer times are unknown.
        max_size: The most ids that a column has, 0 included. They go to its most frequent values.
        separator: The text between the tags in a value, such as "|" in "a|b|c". Each row then
            gives a list of ids. Empty tags are left out.
        shared: A name, or `True`. All columns that are given the same one get one set of ids,
            also in different outputs.

    Example:
        >>> from feedline.preprocess import Preprocessor, Vocabulary
        >>> pre = Preprocessor.fit({"city": ["Oslo", "Lima"]}, {"ids": Vocabulary("city")})
        >>> pre({"city": ["Lima", "Oslo", "Quito"]})["ids"].tolist()
        [[1], [2], [0]]
    """

    suits_targets = True

    def __init__(
        self,
        columns: str | Iterable[str],
        min_count: int = 1,
        max_size: int | None = None,
        *,
        separator: str | None = None,
        shared: str | bool = False,
    ):
        super().__init__(columns)
        self.min_count = operator.index(min_count)
        self.max_size = None if max_size is None else operator.index(max_size)
        self.separator, self.shared = checked_separator(separator), shared or False
        if self.min_count < 1:
            raise ValueError(f"min_count must be at least 1, got {min_count}")
        if self.max_size is not None and self.max_size < 2:
            raise ValueError(f"max_size counts id 0, so it must be at least 2, got {max_size}")
        if not isinstance(self.shared, str | bool):
            raise TypeError(f"shared is True or a name such as 'items', got {shared!r}")

    def _learner(self, features: list[Feature], use: Use) -> Learner:
        (feature,) = features
        if use.is_target and isinstance(feature, ClassLabel) and not self.shared:
            return _DeclaredClasses(feature)
        if self.separator is not None:
            wanted = "one text in a row to split into tags (declare the column as str)"
            if self._width_of(feature, "TO", wanted) != 1:
                raise DataError(f"Vocabulary needs {wanted}, but this is {feature!r}")
            width = None
        elif feature.shape == (None,) and feature.dtype.kind in "biufTO":
            width = None
        else:
            width = self._width_of(feature, "biufTO", "text or numbers (for times, use TimeParts)")
        counter = CategoryCounter(self.min_count, self.max_size, self.shared)
        use.cleanup.callback(counter.close)
        if self.shared:
            counter = use.shared.setdefault(self.shared, counter)
            if counter.limits != (self.min_count, self.max_size):
                raise DataError(f"give all with shared={self.shared!r} one min_count and max_size")
        is_text = feature.dtype.kind in "TO"
        counter.text |= is_text
        counter.columns += 1
        return _VocabularyLearner(counter, is_text, width, self.separator, use.is_target)


class _DeclaredClasses:
    """They keep their ids and their names, also those that training lacks."""

    def __init__(self, feature: ClassLabel):
        self._feature = feature

    def add(self, columns: Sequence[Column]) -> None:
        pass

    def finish(self) -> Step:
        ids = Categories.of_values(False, range(self._feature.num_classes))
        return VocabularyStep(ids, 1, is_target=True, names=self._feature.names)


class _VocabularyLearner:
    def __init__(
        self,
        counter: CategoryCounter,
        is_text: bool,
        width: int | None,
        separator: str | None,
        is_target: bool,
    ):
        self._counter, self._is_text, self._width = counter, is_text, width
        self._separator, self._is_target = separator, is_target

    @property
    def _spells(self) -> bool:
        return self._counter.text and not self._is_text

    def add(self, columns: Sequence[Column]) -> None:
        (column,) = columns
        if self._separator is not None:
            for tags in tags_of(column, self._separator):
                self._counter.add(tags.values)
            return
        items = column.values if isinstance(column, Ragged) else column
        if not isinstance(items, np.ndarray | TextColumn):
            raise DataError(f"Vocabulary needs an array, not {type(items).__name__}")
        if isinstance(items, np.ndarray):
            items = items.reshape(-1)
        if isinstance(column, Ragged) or len(items) != len(column) * (self._width or 0):
            self._width = None
        self._counter.add(spelled(items) if self._spells else items)

    def finish(self) -> Step:
        categories = self._counter.categories
        if self._is_target and not categories.size:
            raise DataError("the target has no classes: its values are all missing or too rare")
        return VocabularyStep(
            categories, self._width, self._separator, self._spells, self._is_target
        )
