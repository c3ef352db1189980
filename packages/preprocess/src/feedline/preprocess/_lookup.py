"""A join to a table in memory, as a function on blocks."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from feedline.preprocess._frames import column_of, is_one_row
from feedline.preprocess._inputs import as_block, column_names, find_name
from feedline.preprocess._saving import digest_of
from feedline.preprocess._side_columns import read_side_columns, with_defaults
from feedline.preprocess._side_table import SideTable
from feedline.schema import Schema, feature_of
from feedline.schema.columns import materialize
from feedline.schema.errors import listing


class Lookup:
    """Adds to each row the columns of the row with the same key in a side table.

    It is a function on blocks, for `map_batches`. In the `lookups` of `Preprocessor.fit`, it is
    saved with the preprocessor. It holds a copy of the table and never changes.

    Args:
        table: A dataset, a dict of columns, a data frame or an Arrow table.
        on: The key's columns, of text, numbers or times. Where the table has other names for them,
            it is a dict such as `{"dest": "airport"}`, with the table's names as its values.
        columns: The table's columns to add. By default it is all but the key's.
        prefix: Text to put before the name of each added column.
        defaults: What a row gets if its key is missing or is not in the table: one value, or a
            dict by the table's names. NaN, or a column that the dict leaves out, gives a gap, for
            which integers become float64. Without `defaults`, such a row raises.

    Raises:
        DataError: The table has no rows, or has a key twice.

    Example:
        >>> from feedline.preprocess import Lookup
        >>> planes = Lookup({"tail": ["N1", "N2"], "seats": [55, 182]}, "tail", defaults=0)
        >>> planes({"tail": ["N2", "N9"]})["seats"].tolist()
        [182, 0]
    """

    thread_safe = True
    """Tells a pipeline that it may call this on its thread pool."""
    is_built_in = True
    """Tells it that text may stay a `TextColumn`, and that results need no check and no copy."""

    def __init__(
        self,
        table: Any,
        on: str | Iterable[str] | Mapping[str, str],
        *,
        columns: str | Iterable[str] | None = None,
        prefix: str = "",
        defaults: Any = None,
    ):
        names = column_names(on, "Lookup's on=")
        own_names = column_names(on.values(), "Lookup's on=") if isinstance(on, Mapping) else names
        wanted = None if columns is None else column_names(columns, "Lookup's columns=")
        keys, values, rows = read_side_columns(table, own_names, wanted)
        if len(keys) != len(names) or len(set(names)) != len(names):
            raise ValueError(f"on= names a column twice: {listing(own_names)}")
        if defaults is not None:
            values = with_defaults(values, defaults)
        self.side_table = SideTable(
            dict(zip(names, keys.values(), strict=True)),
            {prefix + name: column for name, column in values.items()},
            has_defaults=defaults is not None,
            rows=rows,
        )

    def __call__(self, block: Any, *label: Any) -> Any:
        """Join a block of rows, or a single row.

        Args:
            block: A dict of columns, a data frame, or a dict that holds one row's values.
            *label: A label, which is handed back as `map_batches` expects after `with_label`.

        Returns:
            A dict of the block's columns and then the added ones, or that and the label.

        Raises:
            DataError: A key is not in the table and there are no defaults, or the block already
                has a column that would be added.
        """
        if (block := as_block(block)) is None or len(label) > 1:
            raise TypeError(
                "a Lookup takes a dict of columns or a DataFrame; for a dataset, use "
                "ds.map_batches(lookup)"
            )
        table = self.side_table
        table.refuse_clashes(block)
        keys = [block[find_name(name, block, "Lookup")] for name in table.keys]
        if is_one_row(keys[0], 0):
            columns = table.find([column_of([key]) for key in keys])
            added = {name: column[0] for name, column in columns.items()}
        else:
            added = materialize(table.find([column_of(key) for key in keys]))
        joined = {**block, **added}
        return (joined, *label) if label else joined

    @property
    def input_schema(self) -> Schema:
        """The key's columns, by their names in the rows and with their features in the table."""
        return Schema({name: feature_of(key) for name, key in self.side_table.keys.items()})

    def fingerprint(self) -> str:
        """Return a digest of the table and the options, which a pipeline keeps in its states."""
        return self._digest

    @cached_property
    def _digest(self) -> str:
        import json

        return digest_of(json.dumps(self.side_table.saved()))

    def __getstate__(self) -> dict[str, Any]:
        """The keys of caches are made from this, so it leaves out what is computed on demand."""
        return {"side_table": self.side_table}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Lookup) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)

    def __repr__(self) -> str:
        table = self.side_table
        return f"Lookup({len(table):,} rows, on={[*table.keys]}, adds {listing(table.values)})"
