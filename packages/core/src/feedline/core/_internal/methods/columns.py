"""Choosing, naming and combining columns."""

from collections.abc import Iterable, Mapping, Sequence

from numpy.typing import DTypeLike

from feedline.core._internal.methods.base import D, DatasetBase
from feedline.core._internal.stages.columns.drop import Drop
from feedline.core._internal.stages.columns.drop_missing import drop_missing
from feedline.core._internal.stages.columns.rearranging import Names, column_names
from feedline.core._internal.stages.columns.rename import Rename, spelled_as
from feedline.core._internal.stages.columns.select import Select
from feedline.core._internal.stages.columns.stack import Stack
from feedline.core._internal.stages.columns.with_label import WithLabel


class ColumnMethods(DatasetBase[D]):
    def select(self, *columns: str | Iterable[str]) -> D:
        """Keep these columns, and any label. The source reads no others.

        Args:
            columns: Names, one by one or in a list, in the order wanted.
        """
        names = column_names(*columns)
        return self._then(Select(spelled_as(self._node, names), names))

    def drop(self, *columns: str | Iterable[str]) -> D:
        """Keep all columns but these.

        Args:
            columns: Names, one by one or in a list.
        """
        names = column_names(*columns)
        return self._then(Drop(spelled_as(self._node, names), names))

    def rename(self, names: Mapping[str, str] | None = None, /, **more: str) -> D:
        """Give columns new names.

        Args:
            names: The new name of each old one.
            more: The same, as `old="new"`.
        """
        new_names = {**(names or {}), **more}
        return self._then(Rename(spelled_as(self._node, new_names), new_names))

    def stack(
        self,
        name: str,
        columns: Iterable[str],
        dtype: DTypeLike | None = None,
        shape: Sequence[int] | None = None,
    ) -> D:
        """Replace several columns by one array that has their values side by side.

        Args:
            name: The name of the array.
            columns: The columns, in the order of the array.
            dtype: Its dtype. By default it is one that holds all the values exactly.
            shape: The shape of one row, if it is not to be flat.

        Example:
            >>> from feedline.core import from_arrays
            >>> from_arrays({"a": [1, 2], "b": [3, 4]}).stack("x", ["a", "b"])[0]
            {'x': array([1, 3])}
        """
        names = column_names(columns)
        return self._then(Stack(spelled_as(self._node, names), name, names, dtype, shape))

    def with_label(self, label: str | Iterable[str]) -> D:
        """Make each element a pair of a dict of features and a label.

        Args:
            label: The name of the label's column. With a list of names, the label is a dict too.
        """
        names = column_names(label)
        node = spelled_as(self._node, names)
        return self._then(WithLabel(node, label if isinstance(label, str) else names))

    def drop_missing(self, columns: Names = None) -> D:
        """Leave out the rows that have NaN, NaT or empty text.

        Args:
            columns: Where to look. By default it is all columns.

        Example:
            >>> from feedline.core import from_arrays
            >>> from_arrays({"x": [1.0, float("nan"), 3.0]}).drop_missing().to_arrays()["x"]
            array([1., 3.])
        """
        names = None if columns is None else column_names(columns)
        return self._then(drop_missing(spelled_as(self._node, names or ()), names))
